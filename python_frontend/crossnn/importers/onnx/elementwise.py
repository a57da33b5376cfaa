"""Arithmetic, comparisons, activations and casts."""

import functools
import math
from typing import Any

import numpy as np

from crossnn import layers
from crossnn.importers.algebra import binary, like, unary
from crossnn.importers.idioms import cast, reshape
from crossnn.importers.onnx import values
from crossnn.importers.onnx.table import OPERATORS, scope_of
from crossnn.importers.site import Site, unsupported
from crossnn.tensors import Tensor

_LAYERS: dict[str, layers.Layer] = {
    "Abs": layers.ElementwiseUnary("abs"),
    "Add": layers.ElementwiseBinary("add"),
    "And": layers.LogicalBinary("and"),
    "Ceil": layers.ElementwiseUnary("ceil"),
    "Cos": layers.ElementwiseUnary("cos"),
    "Div": layers.ElementwiseBinary("divide"),
    "Equal": layers.Comparison("equal"),
    "Erf": layers.ElementwiseUnary("erf"),
    "Exp": layers.ElementwiseUnary("exp"),
    "Floor": layers.ElementwiseUnary("floor"),
    "Greater": layers.Comparison("greater"),
    "GreaterOrEqual": layers.Comparison("greater_equal"),
    "HardSwish": layers.Activation("hard_swish"),
    "Less": layers.Comparison("less"),
    "LessOrEqual": layers.Comparison("less_equal"),
    "Log": layers.ElementwiseUnary("log"),
    "Mish": layers.Activation("mish"),
    "Mul": layers.ElementwiseBinary("multiply"),
    "Neg": layers.ElementwiseUnary("negate"),
    "Not": layers.ElementwiseUnary("logical_not"),
    "Or": layers.LogicalBinary("or"),
    "PRelu": layers.Prelu(),
    "Reciprocal": layers.ElementwiseUnary("reciprocal"),
    "Relu": layers.Activation("relu"),
    "Round": layers.ElementwiseUnary("round"),
    "Sigmoid": layers.Activation("sigmoid"),
    "Sign": layers.ElementwiseUnary("sign"),
    "Sin": layers.ElementwiseUnary("sin"),
    "Softplus": layers.Activation("softplus"),
    "Softsign": layers.Activation("softsign"),
    "Sqrt": layers.ElementwiseUnary("sqrt"),
    "Sub": layers.ElementwiseBinary("subtract"),
    "Tanh": layers.Activation("tanh"),
    "Where": layers.Select(),
    "Xor": layers.LogicalBinary("xor"),
}

# ONNX and crossnn have the same defaults for these functions' parameters.
_ACTIVATIONS: dict[str, Any] = {
    "Celu": "celu",
    "Elu": "elu",
    "HardSigmoid": "hard_sigmoid",
    "LeakyRelu": "leaky_relu",
    "ThresholdedRelu": "thresholded_relu",
}

_FOLDS: dict[str, Any] = {"Sum": "add", "Mean": "add", "Max": "maximum", "Min": "minimum"}


@OPERATORS.converts(*_LAYERS)
def one_layer(site: Site) -> Tensor:
    return site.add(_LAYERS[site.kind], *site.inputs)


@OPERATORS.converts(*_ACTIVATIONS)
def activation(site: Site, *, alpha: float | None = None, beta: float | None = None) -> Tensor:
    return site.add(layers.Activation(_ACTIVATIONS[site.kind], alpha, beta), site.input(0))


@OPERATORS.converts("Selu")
def selu(site: Site, *, alpha: float | None = None, gamma: float | None = None) -> Tensor:
    return site.add(layers.Activation("selu", alpha, gamma), site.input(0))


@OPERATORS.converts("Gelu")
def gelu(site: Site, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise unsupported(f"the approximation {approximate!r}")
    return site.add(layers.Activation("gelu" if approximate == "none" else "gelu_tanh"), site.input(0))


@OPERATORS.converts("Clip")
def clip(site: Site, *, min: float = -math.inf, max: float = math.inf) -> Tensor:
    x, low, high = site.input(0), site.optional(1), site.optional(2)
    # The layer's bounds are floats, which do not hold every 64-bit integer.
    if x.dtype.name not in ("int64", "uint64") and all(bound.value is not None for bound in (low, high) if bound):
        bounds = (site.scalar(low, "the minimum") if low else min, site.scalar(high, "the maximum") if high else max)
        return site.add(layers.Activation("relu6") if bounds == (0, 6) else layers.Activation("clip", *bounds), x)
    x = binary(site, "maximum", x, reshape(site, low, ())) if low else x
    return binary(site, "minimum", x, reshape(site, high, ())) if high else x


@OPERATORS.converts(*_FOLDS)
def fold(site: Site) -> Tensor:
    result = functools.reduce(functools.partial(binary, site, _FOLDS[site.kind]), site.inputs)
    return binary(site, "divide", result, len(site.inputs)) if site.kind == "Mean" else result


@OPERATORS.converts("Pow")
def power(site: Site) -> Tensor:
    base, exponent = site.inputs
    if exponent.info.size == 1 and exponent.info.rank <= base.info.rank and exponent.value == 2:
        return binary(site, "multiply", base, base)
    working = np.float64 if exponent.info.is_float and not base.info.is_float else base.dtype
    return cast(site, binary(site, "power", cast(site, base, working), cast(site, exponent, working)), base.dtype)


@OPERATORS.converts("Mod")
def modulo(site: Site, *, fmod: int = 0) -> Tensor:
    return binary(site, "truncate_mod" if fmod else "floor_mod", *site.inputs)


@OPERATORS.converts("Tan")
def tangent(site: Site) -> Tensor:
    return binary(site, "divide", unary(site, "sin", site.input(0)), unary(site, "cos", site.input(0)))


@OPERATORS.converts("IsNaN")
def is_nan(site: Site) -> Tensor:
    return site.add(layers.Comparison("not_equal"), site.input(0), site.input(0))


@OPERATORS.converts("IsInf")
def is_infinite(site: Site, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    x = site.input(0)
    sought = (-math.inf if detect_negative else math.nan, math.inf if detect_positive else math.nan)
    matches = (site.add(layers.Comparison("equal"), x, like(site, value, x)) for value in sought)
    return site.add(layers.LogicalBinary("or"), *matches)


# These attributes concern only 8-bit floats, which are refused.
@OPERATORS.converts("Cast", ignored=["saturate", "round_mode"])
def cast_to(site: Site, *, to: int) -> Tensor:
    return cast(site, site.input(0), values.numpy_type(to))


@OPERATORS.converts("CastLike", ignored=["saturate", "round_mode"])
def cast_like(site: Site) -> Tensor:
    # A constant of a type that NumPy lacks is held in a wider one.
    stored_type = scope_of(site).model.stored_types.get(site.operation.inputs[1])
    return cast(site, site.input(0), values.numpy_type(stored_type) if stored_type else site.input(1).dtype)
