"""Layers that work on elements, or along axes."""

from typing import Any

from crossnn import layers
from crossnn.importers.armnn.graph import OPERATORS, add_rescaled, operands, stated_output
from crossnn.importers.site import Site, unsupported
from crossnn.network.branches import merge_inputs
from crossnn.tensors import Tensor

_OPERATORS = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negate", "not": "logical_not", "prod": "product"},
    **{"Addition": "add", "Subtraction": "subtract", "Multiplication": "multiply", "Division": "divide"},
}


def operator(name: str) -> Any:
    return _OPERATORS.get(name, name.lower())


@OPERATORS.converts("Activation")
def activation(site: Site, *, function: Any, a: float, b: float) -> Tensor:
    parameters = {"tanh": (a, b), "linear": (a, b), "bounded_relu": (min(a, b), a), "leaky_relu": (a,), "elu": (a,)}
    alpha, beta = (*parameters.get(function, ()), None, None)[:2]
    name = {"bounded_relu": "clip", "soft_relu": "softplus"}.get(function, function)
    return add_rescaled(site, layers.Activation(name, alpha, beta), *operands(site))  # type: ignore[arg-type]


@OPERATORS.converts("ElementwiseBinary", "Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum")
def binary(site: Site, *, operation: str = "") -> Tensor:
    return add_rescaled(site, layers.ElementwiseBinary(operator(operation or site.kind)), *operands(site))


@OPERATORS.converts("ElementwiseUnary", "Abs", "Rsqrt", "Floor")
def unary(site: Site, *, operation: str = "") -> Tensor:
    return add_rescaled(site, layers.ElementwiseUnary(operator(operation or site.kind)), *operands(site))


@OPERATORS.converts("Comparison", "Equal", "Greater")
def comparison(site: Site, *, operation: str = "") -> Tensor:
    return site.add(layers.Comparison(operator(operation or site.kind)), *operands(site))


@OPERATORS.converts("LogicalBinary")
def logical(site: Site, *, operation: Any) -> Tensor:
    return site.add(layers.LogicalBinary(operation), *operands(site))


@OPERATORS.converts("Prelu")
def prelu(site: Site) -> Tensor:
    return add_rescaled(site, layers.Prelu(), *operands(site))


@OPERATORS.converts("Quantize")
def quantize(site: Site) -> Tensor:
    stated = stated_output(site)
    return site.add(layers.Quantize(), *operands(site), dtype=stated.dtype, quantization=stated.quantization)


@OPERATORS.converts("Dequantize")
def dequantize(site: Site) -> Tensor:
    return site.add(layers.Dequantize(), *operands(site), dtype=stated_output(site).dtype)


@OPERATORS.converts("Cast", "ConvertFp16ToFp32", "ConvertFp32ToFp16")
def cast(site: Site) -> Tensor:
    return add_rescaled(site, layers.Cast(stated_output(site).dtype.name), *operands(site))


@OPERATORS.converts("FakeQuantization")
def fake_quantization(site: Site, *, minimum: float, maximum: float) -> Tensor:
    return site.add(layers.FakeQuantization(minimum, maximum, result="codes"), *operands(site))


@OPERATORS.converts("Softmax", "LogSoftmax")
def softmax(site: Site, *, beta: float, axis: int) -> Tensor:
    return add_rescaled(site, getattr(layers, site.kind)(axis, beta), *operands(site))


@OPERATORS.converts("Reduce", "Mean")
def reduce(site: Site, *, axes: tuple[int, ...], keep_dims: bool, operation: str = "mean") -> Tensor:
    return add_rescaled(site, layers.Reduce(operator(operation), axes or None, keep_dims), *operands(site))


@OPERATORS.converts("ArgMinMax")
def arg_min_max(site: Site, *, function: Any, axis: int) -> Tensor:
    return site.add(layers.ArgMinMax(function, axis), *operands(site))


@OPERATORS.converts("BatchNormalization")
def batch_normalization(
    site: Site, *, epsilon: float, layout: str, mean: Tensor, variance: Tensor, beta: Tensor, gamma: Tensor
) -> Tensor:
    layer = layers.BatchNormalization(axis=1 if layout == "NCHW" else -1, epsilon=epsilon)
    return add_rescaled(site, layer, *operands(site), gamma, beta, mean, variance)


@OPERATORS.converts("InstanceNormalization")
def instance_normalization(site: Site, *, gamma: float, beta: float, epsilon: float, layout: Any) -> Tensor:
    [x] = operands(site)
    parameters = (site.constant([value], x.dtype if x.info.is_float else "float32") for value in (gamma, beta))
    return add_rescaled(site, layers.InstanceNormalization(epsilon, layout=layout), x, *parameters)


@OPERATORS.converts("L2Normalization")
def l2_normalization(site: Site, *, epsilon: float, layout: str) -> Tensor:
    """A tensor of lower rank counts as the last axes of an image."""
    [x] = operands(site)
    image = site.add(layers.Reshape((1,) * (4 - x.info.rank) + x.shape), x)
    return add_rescaled(site, layers.L2Normalization(1 if layout == "NCHW" else -1, epsilon), image)


@OPERATORS.converts("Normalization")
def normalization(
    site: Site, *, channel: Any, method: str, size: int, alpha: float, beta: float, k: float, layout: Any
) -> Tensor:
    if method != "brightness":
        raise unsupported("LocalContrast, which Arm NN does not run either,")
    # Arm NN reaches size // 2 to each side.
    return add_rescaled(site, layers.Normalization(size | 1, alpha, beta, k, channel, layout), *operands(site))


@OPERATORS.converts("Switch")
def switch(site: Site) -> tuple[Tensor, ...]:
    return site.add_many(layers.Switch(), *operands(site))


@OPERATORS.converts("Merge")
def merge(site: Site) -> Tensor:
    return site.add(layers.Merge(), *merge_inputs(site.conversion.nodes, *site.inputs))


@OPERATORS.converts("StandIn")
def stand_in(site: Site) -> tuple[Tensor, ...]:
    infos = tuple(stated_output(site, slot) for slot in range(len(site.operation.outputs)))
    return site.add_many(layers.StandIn(infos), *operands(site))
