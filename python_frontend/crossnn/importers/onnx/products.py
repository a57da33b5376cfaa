"""Matrix products."""

from crossnn import layers
from crossnn.importers.algebra import binary, matmul, scaled, swap_last_axes
from crossnn.importers.einsum import einsum
from crossnn.importers.idioms import reshape
from crossnn.importers.onnx.table import OPERATORS
from crossnn.importers.site import Site
from crossnn.tensors import Tensor

OPERATORS.converts("Einsum")(einsum)


@OPERATORS.converts("MatMul")
def matrix_product(site: Site) -> Tensor:
    return matmul(site, site.input(0), site.input(1))


@OPERATORS.converts("Gemm")
def gemm(site: Site, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:
    x = swap_last_axes(site, site.input(0)) if transA else site.input(0)
    weights = scaled(site, site.input(1) if transB else swap_last_axes(site, site.input(1)), alpha)
    addend = site.optional(2)
    if addend is None or beta == 0:
        return site.add(layers.FullyConnected(), x, weights)
    addend, units = scaled(site, addend, beta), weights.shape[0]
    if addend.shape[-1:] == (units,) and addend.info.size == units:
        return site.add(layers.FullyConnected(), x, weights, reshape(site, addend, (units,)))
    return binary(site, "add", site.add(layers.FullyConnected(), x, weights), addend)
