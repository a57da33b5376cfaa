"""Gathers, scatters, and other operators on positions."""

from typing import Any

import numpy as np

from crossnn import layers
from crossnn.importers import indexing, parts
from crossnn.importers.algebra import binary, like, select
from crossnn.importers.idioms import cast
from crossnn.importers.onnx.table import OPERATORS, opset
from crossnn.importers.site import Site, unsupported
from crossnn.tensors import Tensor

_REDUCTIONS: dict[str, Any] = {"none": "update", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


@OPERATORS.converts("Gather")
def gather(site: Site, *, axis: int = 0) -> Tensor:
    x, indices = site.inputs
    if indices.value is not None and indices.info.rank == 0 and x.value is None:
        # Exporters write x[:, i] so, and a slice can be a view.
        return parts.item(site, x, axis, range(x.shape[axis])[indices.value.item()])
    return site.add(layers.Gather(axis), x, indices)


@OPERATORS.converts("GatherElements")
def gather_elements(site: Site, *, axis: int = 0) -> Tensor:
    return site.add(layers.GatherElements(axis), *site.inputs)


@OPERATORS.converts("GatherND")
def gather_nd(site: Site, *, batch_dims: int = 0) -> Tensor:
    return site.add(layers.GatherNd(batch_dims), *site.inputs)


def _operator(reduction: str) -> Any:
    if reduction not in _REDUCTIONS:
        raise unsupported(f"the reduction {reduction!r}")
    return _REDUCTIONS[reduction]


@OPERATORS.converts("Scatter", "ScatterElements")
def scatter_elements(site: Site, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return site.add(layers.ScatterElements(axis, operator=_operator(reduction)), *site.inputs)


@OPERATORS.converts("ScatterND")
def scatter_nd(site: Site, *, reduction: str = "none") -> Tensor:
    return site.add(layers.ScatterNd(_operator(reduction)), *site.inputs)


@OPERATORS.converts("OneHot")
def one_hot(site: Site, *, axis: int = -1) -> Tensor:
    indices, depth = cast(site, site.input(0), np.int64), site.integer(1, "the depth")
    if opset(site) >= 11:
        is_negative = site.add(layers.Comparison("less"), indices, like(site, 0, indices))
        indices = select(site, is_negative, binary(site, "add", indices, depth), indices)
    off, on = parts.split_evenly(site, site.input(2), 0, 2)
    return indexing.one_hot(site, indices, depth, on, off, axis)


@OPERATORS.converts("Trilu")
def triangle(site: Site, *, upper: int = 1) -> Tensor:
    diagonal = site.optional(1) or site.constant(0)
    return indexing.band(site, site.input(0), diagonal if upper else None, None if upper else diagonal)


@OPERATORS.converts("ReverseSequence")
def reverse_sequence(site: Site, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    return indexing.reversed_sequences(site, site.input(0), site.input(1), batch_axis, time_axis)
