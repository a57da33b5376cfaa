"""QOperator models, where an operator takes its operands' scales and zero points as inputs.

ONNX defines two such operators. The rest are ONNX Runtime's, which its quantizer writes.
"""

from collections.abc import Callable, Iterable

import numpy as np

from crossnn.importers.algebra import binary, scaled
from crossnn.importers.idioms import cast
from crossnn.importers.onnx import convolution, integers
from crossnn.importers.onnx.codes import Coded, Coding
from crossnn.importers.onnx.table import OPERATORS, opset
from crossnn.importers.operators import ConverterT
from crossnn.importers.site import Site, unsupported
from crossnn.tensors import Tensor

_PREFIX = "com.microsoft.QLinear"


def _converts(*kinds: str, passed_on: Iterable[str] = ()) -> Callable[[ConverterT], ConverterT]:
    """`passed_on` are attributes that go to the float operator's converter as they are."""
    OPERATORS.keeping_labels.update(kinds)
    return OPERATORS.converts(*kinds, ignored=passed_on)


def _coded(site: Site, first: int, axis: int = 1) -> Coded:
    return Coded.of(site.input(first), site.input(first + 1), site.optional(first + 2), axis)


def _coding(site: Site, first: int, like: Coded) -> Coding:
    zero_point = site.optional(first + 1)
    return Coding((zero_point or like.codes).dtype, site.input(first), zero_point)


def _bias(site: Site, index: int, x: Coded, weights: Coded) -> Coded | None:
    if (bias := site.optional(index)) is None:
        return None
    scale = binary(site, "multiply", *(cast(site, each.coding.scale, np.float32) for each in (x, weights)))
    return Coded.of(bias, scale, None, -1)


@_converts("QLinearConv", passed_on=convolution.ATTRIBUTES)
def quantized_convolution(site: Site) -> Tensor:
    x, weights = _coded(site, 0), _coded(site, 3, axis=0)
    operands = [x, weights, _bias(site, 8, x, weights)]
    return integers.run(site, "Conv", operands, site.operation.attributes, _coding(site, 6, x))


@_converts("QLinearMatMul")
def quantized_matmul(site: Site) -> Tensor:
    left, right = _coded(site, 0, axis=-2), _coded(site, 3, axis=-1)
    return integers.run(site, "MatMul", [left, right], {}, _coding(site, 6, left))


@_converts("com.microsoft.QGemm")
def quantized_gemm(site: Site, *, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:
    x = Coded.of(site.input(0), scaled(site, site.input(1), alpha), site.optional(2))
    weights = _coded(site, 3, axis=0 if transB else 1)
    coding = _coding(site, 7, x) if site.optional(7) else None
    operands = [x, weights, _bias(site, 6, x, weights)]
    return integers.run(site, "Gemm", operands, {"transA": transA, "transB": transB}, coding)


@_converts(f"{_PREFIX}Add", f"{_PREFIX}Mul")
def quantized_binary(site: Site) -> Tensor:
    left, right = _coded(site, 0), _coded(site, 3)
    return integers.run(site, site.kind.removeprefix(_PREFIX), [left, right], {}, _coding(site, 6, left))


@_converts(
    *(f"{_PREFIX}{kind}" for kind in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")),
    passed_on=["alpha", "auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"],
)
def quantized_unary(site: Site, *, channels_last: int = 0) -> Tensor:
    if channels_last:
        raise unsupported("channels_last")
    x, attributes = _coded(site, 0), {k: v for k, v in site.operation.attributes.items() if k != "channels_last"}
    return integers.run(site, site.kind.removeprefix(_PREFIX), [x], attributes, _coding(site, 3, x))


@_converts(f"{_PREFIX}Softmax", passed_on=["opset"])
def quantized_softmax(site: Site, *, axis: int = -1) -> Tensor:
    if (site.operation.attributes["opset"] >= 13) != (opset(site) >= 13):
        raise unsupported("an opset other than the model's")
    x = _coded(site, 0)
    return integers.run(site, "Softmax", [x], {"axis": axis}, _coding(site, 3, x))


@_converts(f"{_PREFIX}Concat")
def quantized_concat(site: Site, *, axis: int) -> Tensor:
    parts = [_coded(site, first) for first in range(2, len(site.operation.inputs), 3)]
    return integers.run(site, "Concat", parts, {"axis": axis}, _coding(site, 0, parts[0]))


@_converts(f"{_PREFIX}Where")
def quantized_where(site: Site) -> Tensor:
    if_true, if_false = _coded(site, 1), _coded(site, 4)
    return integers.run(site, "Where", [site.input(0), if_true, if_false], {}, _coding(site, 7, if_true))
