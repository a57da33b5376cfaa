"""Operators that work along axes, and matrix products."""

from typing import Any

from crossnn import layers
from crossnn.importers import idioms
from crossnn.importers.algebra import matmul
from crossnn.importers.einsum import einsum
from crossnn.importers.site import Site
from crossnn.importers.tensorflow.graph import dtype_of
from crossnn.importers.tensorflow.table import OPERATORS
from crossnn.tensors import Tensor

OPERATORS.converts("Einsum")(einsum)


@OPERATORS.converts("Sum", "Mean", "Prod", "Max", "Min", "Any", "All")
def reduce(site: Site, *, keep_dims: bool = False) -> Tensor:
    x, operator = site.input(0), site.kind.lower().replace("prod", "product")
    axes = idioms.distinct_axes(site.integers(1, "the axes"), x)
    return site.add(layers.Reduce(operator, axes, keep_dims), x) if axes else x  # type: ignore[arg-type]


@OPERATORS.converts("L2Loss")
def l2_loss(site: Site) -> Tensor:
    x = site.input(0)
    total = site.add(layers.Reduce("sum"), site.add(layers.Multiplication(), x, x))
    return site.add(layers.Multiplication(), total, site.constant(0.5, x.dtype))


@OPERATORS.converts("ArgMax", "ArgMin")
def arg_extreme(site: Site, *, output_type: Any = "int64") -> Tensor:
    layer = layers.ArgMinMax("max" if site.kind == "ArgMax" else "min", site.integer(1, "the axis"), dtype=output_type)
    return site.add(layer, site.input(0))


@OPERATORS.converts("TopK", "TopKV2", ignored=["sorted"])  # Sorted is one of the orders that unsorted allows.
def top_k(site: Site, *, k: int | None = None, index_type: str = "int32") -> list[Tensor]:
    values, indices = site.add_many(layers.TopK(site.integer(1, "k") if k is None else k), site.input(0))
    return [values, idioms.cast(site, indices, dtype_of(index_type))]


@OPERATORS.converts("Cumsum")
def cumulative_sum(site: Site, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return site.add(layers.CumulativeSum(site.integer(1, "the axis"), exclusive, reverse), site.input(0))


@OPERATORS.converts("Softmax", "LogSoftmax")
def softmax(site: Site) -> Tensor:
    return site.add(layers.Softmax() if site.kind == "Softmax" else layers.LogSoftmax(), site.input(0))


@OPERATORS.converts("MatMul")
def matrix_product(site: Site, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    left, right = site.inputs
    return matmul(site, left, right, transpose_a, transpose_b)


@OPERATORS.converts("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(site: Site, *, adj_x: bool = False, adj_y: bool = False, Tout: str | None = None) -> Tensor:
    left, right = (idioms.cast(site, x, dtype_of(Tout)) if Tout else x for x in site.inputs)
    return matmul(site, left, right, adj_x, adj_y)
