"""Float operators that ONNX Runtime's optimizer writes into the models that it saves."""

from crossnn import layers
from crossnn.importers.algebra import binary, matmul, scaled
from crossnn.importers.onnx.table import OPERATORS, apply
from crossnn.importers.site import Site, unsupported
from crossnn.tensors import Tensor


def _biased(site: Site, x: Tensor, index: int) -> Tensor:
    return binary(site, "add", x, bias) if (bias := site.optional(index)) else x


@OPERATORS.converts("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(site: Site) -> Tensor:
    layer = layers.Activation("gelu_tanh" if site.kind.endswith("FastGelu") else "gelu")
    return site.add(layer, _biased(site, site.input(0), 1))


@OPERATORS.converts("com.microsoft.QuickGelu")
def quick_gelu(site: Site, *, alpha: float = 1.702) -> Tensor:
    x = site.input(0)
    return binary(site, "multiply", x, site.add(layers.Activation("sigmoid"), scaled(site, x, alpha)))


@OPERATORS.converts("com.microsoft.FusedMatMul")
def fused_matmul(
    site: Site, *, alpha: float = 1.0, transA: int = 0, transB: int = 0, transBatchA: int = 0, transBatchB: int = 0
) -> Tensor:
    if transBatchA or transBatchB:
        raise unsupported("transposing the batch")
    return scaled(site, matmul(site, site.input(0), site.input(1), bool(transA), bool(transB)), alpha)


@OPERATORS.converts("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(site: Site, *, epsilon: float = 1e-12) -> list[Tensor | None]:
    total = _biased(site, binary(site, "add", site.input(0), site.input(1)), 4)
    return [
        apply(site, "LayerNormalization", total, site.input(2), site.optional(3), epsilon=epsilon),
        None,
        None,
        total,
    ]
