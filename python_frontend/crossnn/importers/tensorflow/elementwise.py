"""Activations, arithmetic, comparisons and conversions."""

import math
from functools import reduce

from crossnn import layers
from crossnn.importers import idioms, parts
from crossnn.importers.site import Site, unsupported
from crossnn.importers.tensorflow.graph import dtype_of
from crossnn.importers.tensorflow.table import OPERATORS
from crossnn.tensors import Tensor

_PLAIN: dict[str, layers.Layer] = {
    "Relu": layers.Activation("relu"),
    "Relu6": layers.Activation("relu6"),
    "Elu": layers.Activation("elu"),
    "Selu": layers.Activation("selu"),
    "Sigmoid": layers.Activation("sigmoid"),
    "Tanh": layers.Activation("tanh"),
    "Softplus": layers.Activation("softplus"),
    "Softsign": layers.Activation("softsign"),
    "Abs": layers.ElementwiseUnary("abs"),
    "Neg": layers.ElementwiseUnary("negate"),
    "Sign": layers.ElementwiseUnary("sign"),
    "Floor": layers.ElementwiseUnary("floor"),
    "Ceil": layers.ElementwiseUnary("ceil"),
    "Round": layers.ElementwiseUnary("round"),
    "Rint": layers.ElementwiseUnary("round"),
    "Exp": layers.ElementwiseUnary("exp"),
    "Log": layers.ElementwiseUnary("log"),
    "Sqrt": layers.ElementwiseUnary("sqrt"),
    "Rsqrt": layers.ElementwiseUnary("rsqrt"),
    "Reciprocal": layers.ElementwiseUnary("reciprocal"),
    "Inv": layers.ElementwiseUnary("reciprocal"),
    "Sin": layers.ElementwiseUnary("sin"),
    "Cos": layers.ElementwiseUnary("cos"),
    "Erf": layers.ElementwiseUnary("erf"),
    "LogicalNot": layers.ElementwiseUnary("logical_not"),
    "Add": layers.ElementwiseBinary("add"),
    "AddV2": layers.ElementwiseBinary("add"),
    "Sub": layers.ElementwiseBinary("subtract"),
    "Mul": layers.ElementwiseBinary("multiply"),
    "Div": layers.ElementwiseBinary("divide"),
    "RealDiv": layers.ElementwiseBinary("divide"),
    "FloorDiv": layers.ElementwiseBinary("floor_div"),
    "FloorMod": layers.ElementwiseBinary("floor_mod"),
    "Mod": layers.ElementwiseBinary("truncate_mod"),
    "TruncateMod": layers.ElementwiseBinary("truncate_mod"),
    "Maximum": layers.ElementwiseBinary("maximum"),
    "Minimum": layers.ElementwiseBinary("minimum"),
    "Pow": layers.ElementwiseBinary("power"),
    "SquaredDifference": layers.ElementwiseBinary("squared_difference"),
    "Equal": layers.Comparison("equal"),
    "NotEqual": layers.Comparison("not_equal"),
    "Greater": layers.Comparison("greater"),
    "GreaterEqual": layers.Comparison("greater_equal"),
    "Less": layers.Comparison("less"),
    "LessEqual": layers.Comparison("less_equal"),
    "LogicalAnd": layers.LogicalBinary("and"),
    "LogicalOr": layers.LogicalBinary("or"),
}


# Shapes that do not broadcast are an error here, whatever incompatible_shape_error asks.
@OPERATORS.converts(*_PLAIN, ignored=["incompatible_shape_error"])
def plain(site: Site) -> Tensor:
    return site.add(_PLAIN[site.kind], *site.inputs)


@OPERATORS.converts("LeakyRelu")
def leaky_relu(site: Site, *, alpha: float = 0.2) -> Tensor:
    return site.add(layers.Activation("leaky_relu", alpha), site.input(0))


@OPERATORS.converts("AddN")
def add_n(site: Site) -> Tensor:
    return reduce(lambda total, term: site.add(layers.Addition(), total, term), site.inputs)


@OPERATORS.converts("Square")
def square(site: Site) -> Tensor:
    return site.add(layers.Multiplication(), site.input(0), site.input(0))


@OPERATORS.converts("Erfc")
def erfc(site: Site) -> Tensor:
    erf = site.add(layers.ElementwiseUnary("erf"), site.input(0))
    return site.add(layers.Subtraction(), site.constant(1, erf.dtype), erf)


@OPERATORS.converts("Tan")
def tan(site: Site) -> Tensor:
    return site.add(layers.Division(), site.add(_PLAIN["Sin"], site.input(0)), site.add(_PLAIN["Cos"], site.input(0)))


@OPERATORS.converts("DivNoNan")
def divide_or_zero(site: Site) -> Tensor:
    x, divisor = site.inputs
    zero = site.constant(0, x.dtype)
    is_zero = site.add(layers.Equal(), divisor, zero)
    return site.add(layers.Select(), is_zero, zero, site.add(layers.Division(), x, divisor))


@OPERATORS.converts("ClipByValue")
def clip(site: Site) -> Tensor:
    x, low, high = site.inputs
    return site.add(layers.Maximum(), site.add(layers.Minimum(), x, high), low)


@OPERATORS.converts("IsNan")
def is_nan(site: Site) -> Tensor:
    return site.add(layers.Comparison("not_equal"), site.input(0), site.input(0))


@OPERATORS.converts("IsInf", "IsFinite")
def compare_with_infinity(site: Site) -> Tensor:
    size = site.add(layers.Abs(), site.input(0))
    comparison = layers.Comparison("equal" if site.kind == "IsInf" else "less")
    return site.add(comparison, size, site.constant(math.inf, size.dtype))


@OPERATORS.converts("Select", "SelectV2")
def select(site: Site) -> Tensor:
    condition, if_true, if_false = site.inputs
    return idioms.select(site, condition, if_true, if_false, by_rows=site.kind == "Select")


@OPERATORS.converts("Cast")
def cast(site: Site, *, DstT: str, Truncate: bool = False) -> Tensor:
    x, dtype = site.input(0), dtype_of(DstT)
    if Truncate and x.info.is_float and dtype.kind == "f" and dtype.itemsize < x.dtype.itemsize:
        raise unsupported("truncating to a narrower float")
    return idioms.cast(site, x, dtype)


@OPERATORS.converts("FakeQuantWithMinMaxArgs")
def fake_quant(site: Site, *, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False) -> Tensor:
    return _fake_quantized(site, site.input(0), min, max, num_bits, narrow_range)


@OPERATORS.converts("FakeQuantWithMinMaxVars")
def fake_quant_by_inputs(site: Site, *, num_bits: int = 8, narrow_range: bool = False) -> Tensor:
    low, high = site.scalar(1, "the minimum"), site.scalar(2, "the maximum")
    return _fake_quantized(site, site.input(0), low, high, num_bits, narrow_range)


@OPERATORS.converts("FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_per_channel(site: Site, *, num_bits: int = 8, narrow_range: bool = False) -> Tensor:
    lows, highs = site.value(1, "the minimum").tolist(), site.value(2, "the maximum").tolist()
    channels = parts.split(site, site.input(0), -1, [1] * len(lows))
    ranges = zip(channels, lows, highs, strict=True)
    return parts.concat(site, [_fake_quantized(site, *each, num_bits, narrow_range) for each in ranges], -1)


def _fake_quantized(site: Site, x: Tensor, low: float, high: float, bits: int, narrow_range: bool) -> Tensor:
    if low == high == 0:
        return idioms.full(site, x.shape, 0, x.dtype)
    return site.add(layers.FakeQuantization(low, high, bits, narrow_range), x)
