"""Sequences of tensors whose length is known at import, as PyTorch writes for `unbind` and lists.

A sequence stands in the graph as a constant of a special class, so nothing of it is left when the model runs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crossnn.errors import InputError
from crossnn.importers import parts
from crossnn.importers.idioms import expand_dims, squeeze
from crossnn.importers.onnx.movement import equal_parts
from crossnn.importers.onnx.table import OPERATORS
from crossnn.importers.site import Site
from crossnn.layers import checks
from crossnn.tensors import Tensor, TensorInfo

MAX_LENGTH = 65536


@dataclass(frozen=True, eq=False)
class SequenceOfTensors(Tensor):
    items: tuple[Tensor, ...] = ()


def _sequence(site: Site, items: Iterable[Tensor]) -> Tensor:
    return SequenceOfTensors(site.operation.name, TensorInfo([0]), np.zeros(0, np.float32), tuple(items))


def _items(site: Site) -> list[Tensor]:
    if not isinstance(sequence := site.input(0), SequenceOfTensors):
        raise InputError("its input is not a sequence")
    return list(sequence.items)


@OPERATORS.converts("SequenceConstruct", "SequenceEmpty", ignored=["dtype"])
def construct(site: Site) -> Tensor:
    return _sequence(site, site.inputs)


@OPERATORS.converts("SplitToSequence")
def split(site: Site, *, axis: int = 0, keepdims: int = 1) -> Tensor:
    x, given = site.input(0), site.optional(1)
    axis = checks.axis(axis, x.info.rank)
    if given and given.info.rank:
        return _sequence(site, parts.split(site, x, axis, site.integers(1, "the sizes")))
    size = site.integer(1, "the size") if given else 1
    checks.expect(0 < x.shape[axis] <= size * MAX_LENGTH, f"1 to {MAX_LENGTH} parts", f"parts of {size} from {x.info}")
    pieces = parts.split(site, x, axis, equal_parts(x.shape[axis], size, -(-x.shape[axis] // size)))
    return _sequence(site, pieces if given or keepdims else (squeeze(site, piece, [axis]) for piece in pieces))


@OPERATORS.converts("SequenceInsert")
def insert(site: Site) -> Tensor:
    items = _items(site)
    items.insert(site.integer(2, "the position") if site.optional(2) else len(items), site.input(1))
    return _sequence(site, items)


@OPERATORS.converts("SequenceAt")
def item(site: Site) -> Tensor:
    return _items(site)[site.integer(1, "the position")]


@OPERATORS.converts("SequenceLength")
def length(site: Site) -> Tensor:
    return site.constant(len(_items(site)), np.int64)


@OPERATORS.converts("ConcatFromSequence")
def join(site: Site, *, axis: int, new_axis: int = 0) -> Tensor:
    return parts.concat(site, [expand_dims(site, x, [axis]) if new_axis else x for x in _items(site)], axis)
