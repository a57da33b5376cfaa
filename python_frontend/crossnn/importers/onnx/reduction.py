"""Operators that work along axes: reductions, softmax, running sums and rankings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crossnn import layers
from crossnn.importers.algebra import binary, unary, widened
from crossnn.importers.idioms import cast, reshape
from crossnn.importers.onnx.movement import listed
from crossnn.importers.onnx.table import OPERATORS, opset
from crossnn.importers.site import Site
from crossnn.layers import checks
from crossnn.tensors import Shape, Tensor

_PLAIN: dict[str, Any] = {
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "product",
    "ReduceSum": "sum",
}
_ON_BOOLEANS = {"max": "any", "min": "all"}
_OF_SUMS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")


@OPERATORS.converts(*_PLAIN, *_OF_SUMS)
def reduce(
    site: Site, *, axes: Sequence[int] | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    x = site.input(0)
    given = listed(site, axes, 1, "the axes") or (() if noop_with_empty_axes else None)
    reduced = checks.axes(given, x.info.rank)
    if site.kind in _OF_SUMS:
        return cast(site, function_of_sum(site, site.kind, widened(site, x), reduced, bool(keepdims)), x.dtype)
    operator: Any = _ON_BOOLEANS[_PLAIN[site.kind]] if x.dtype == bool else _PLAIN[site.kind]
    return site.add(layers.Reduce(operator, reduced, bool(keepdims)), x) if reduced else x


def function_of_sum(site: Site, kind: str, x: Tensor, axes: Shape, keep_dims: bool) -> Tensor:
    def total(terms: Tensor) -> Tensor:
        return site.add(layers.Reduce("sum", axes, keep_dims), terms) if axes else terms

    if kind == "ReduceL1":
        return total(unary(site, "abs", x))
    if kind == "ReduceSumSquare":
        return total(binary(site, "multiply", x, x))
    x = x if x.info.is_float else cast(site, x, "float64")
    if kind == "ReduceL2":
        return unary(site, "sqrt", total(binary(site, "multiply", x, x)))
    if kind == "ReduceLogSum":
        return unary(site, "log", total(x))
    # A finite shift keeps an infinite maximum from turning into NaN.
    largest = float(np.finfo(x.dtype).max)
    shift = site.add(layers.Activation("clip", -largest, largest), site.add(layers.Reduce("max", axes, True), x))
    logarithm = unary(site, "log", total(unary(site, "exp", binary(site, "subtract", x, shift))))
    return binary(site, "add", logarithm, reshape(site, shift, logarithm.shape))


@OPERATORS.converts("ArgMax", "ArgMin")
def extreme_index(site: Site, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    operator: Any = "max" if site.kind == "ArgMax" else "min"
    return site.add(layers.ArgMinMax(operator, axis, bool(keepdims), bool(select_last_index), "int64"), site.input(0))


# Sorted results satisfy a node that does not ask for them.
@OPERATORS.converts("TopK", ignored=["sorted"])
def top_k(site: Site, *, axis: int = -1, k: int | None = None, largest: int = 1) -> Sequence[Tensor]:
    count = site.integer(1, "k") if k is None else k
    return site.add_many(layers.TopK(count, axis, bool(largest), "int64"), site.input(0))


@OPERATORS.converts("CumSum")
def running_sum(site: Site, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return site.add(layers.CumulativeSum(site.integer(1, "the axis"), bool(exclusive), bool(reverse)), site.input(0))


@OPERATORS.converts("Softmax", "LogSoftmax")
def softmax(site: Site, *, axis: int | None = None) -> Tensor:
    x, layer = site.input(0), layers.Softmax if site.kind == "Softmax" else layers.LogSoftmax
    if opset(site) >= 13:
        return site.add(layer(-1 if axis is None else axis), x)
    return over_trailing_axes(site, layer, x, 1 if axis is None else axis)


def over_trailing_axes(site: Site, layer: type[layers.Softmax | layers.LogSoftmax], x: Tensor, axis: int) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = checks.axis(axis, x.info.rank)
    if math.prod(x.shape[axis + 1 :]) == 1:
        return site.add(layer(axis), x)
    return reshape(site, site.add(layer(), reshape(site, x, (*x.shape[:axis], math.prod(x.shape[axis:])))), x.shape)
