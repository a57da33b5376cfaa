"""Constants, shapes, and operators that rearrange elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from crossnn import layers
from crossnn.errors import InputError
from crossnn.importers import algebra, idioms, parts
from crossnn.importers.algebra import broadcast
from crossnn.importers.idioms import reshape, transpose
from crossnn.importers.onnx import values
from crossnn.importers.onnx.table import OPERATORS, opset, scope_of
from crossnn.importers.parts import part
from crossnn.importers.site import Site, unsupported
from crossnn.layers import checks
from crossnn.tensors import Tensor

Numbers = Sequence[int] | None


def listed(site: Site, attribute: Numbers, index: int, meaning: str) -> Numbers:
    """Integers that older opsets give as an attribute, and newer ones as an optional input."""
    return site.integers(index, meaning) if site.optional(index) else attribute


@OPERATORS.converts("Constant")
def constant(
    site: Site,
    *,
    value: onnx.TensorProto | None = None,
    sparse_value: onnx.SparseTensorProto | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Numbers = None,
) -> Tensor:
    folder = scope_of(site).model.folder
    if value is not None:
        return site.constant(values.stored_array(value, folder))
    if sparse_value is not None:
        site.reserve(values.sparse_bytes(sparse_value))
        return site.constant(values.sparse_array(sparse_value, folder))
    choices = [(value_float, "float32"), (value_floats, "float32"), (value_int, "int64"), (value_ints, "int64")]
    for given, dtype in choices:
        if given is not None:
            return site.constant(given, dtype)
    raise InputError("it has no value")


@OPERATORS.converts("ConstantOfShape")
def constant_of_shape(site: Site, *, value: onnx.TensorProto | None = None) -> Tensor:
    filler = np.float32(0) if value is None else values.stored_array(value, scope_of(site).model.folder).reshape(())
    return broadcast(site, site.constant(filler), site.integers(0, "the shape"))


@OPERATORS.converts("Range", ignored=["stash_type"])
def number_range(site: Site) -> Tensor:
    return idioms.arange(site, *site.inputs)


@OPERATORS.converts("EyeLike")
def eye_like(site: Site, *, dtype: int | None = None, k: int = 0) -> Tensor:
    rows, columns = site.input(0).shape
    element = site.input(0).dtype if dtype is None else values.numpy_type(dtype)
    site.reserve(rows * columns * element.itemsize)
    return site.constant(np.eye(rows, columns, k, element))


@OPERATORS.converts("Shape")
def shape_of(site: Site, *, start: int = 0, end: int | None = None) -> Tensor:
    return site.constant(site.input(0).shape[start:end], np.int64)


@OPERATORS.converts("Size")
def size_of(site: Site) -> Tensor:
    return site.constant(site.input(0).info.size, np.int64)


@OPERATORS.converts("Identity")
def identity(site: Site) -> Tensor:
    return site.input(0)


@OPERATORS.converts("Dropout", ignored=["ratio", "seed"])
def dropout(site: Site) -> list[Tensor]:
    x = site.input(0)
    if site.optional(2) and site.scalar(2, "the training mode"):
        raise InputError("it is in training mode", "Export the model for inference.")
    return [x, site.constant(np.broadcast_to(np.ones((), bool if opset(site) >= 10 else x.dtype), x.shape))]


@OPERATORS.converts("Reshape")
def reshape_to(site: Site, *, allowzero: int = 0) -> Tensor:
    x, shape = site.input(0), site.integers(1, "the shape")
    return reshape(site, x, (x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)))


@OPERATORS.converts("Flatten")
def flatten(site: Site, *, axis: int = 1) -> Tensor:
    shape = site.input(0).shape
    checks.expect(abs(axis) <= len(shape), f"an axis from {-len(shape)} to {len(shape)}", axis)
    return reshape(site, site.input(0), (math.prod(shape[:axis]), math.prod(shape[axis:])))


@OPERATORS.converts("Squeeze")
def squeeze(site: Site, *, axes: Numbers = None) -> Tensor:
    return idioms.squeeze(site, site.input(0), listed(site, axes, 1, "the axes") or None)


@OPERATORS.converts("Unsqueeze")
def unsqueeze(site: Site, *, axes: Numbers = None) -> Tensor:
    return idioms.expand_dims(site, site.input(0), listed(site, axes, 1, "the axes") or ())


@OPERATORS.converts("Transpose")
def permute(site: Site, *, perm: Numbers = None) -> Tensor:
    return transpose(site, site.input(0), reversed(range(site.input(0).info.rank)) if perm is None else perm)


@OPERATORS.converts("Expand")
def expand(site: Site) -> Tensor:
    return broadcast(site, site.input(0), checks.broadcast(site.input(0).shape, site.integers(1, "the shape")))


@OPERATORS.converts("Tile")
def tile(site: Site) -> Tensor:
    return site.add(layers.Tile(site.integers(1, "the repeats")), site.input(0))


@OPERATORS.converts("Concat")
def concat(site: Site, *, axis: int) -> Tensor:
    # Exporters join empty tensors of any rank, and runtimes accept them.
    return parts.concat(site, [x for x in site.inputs if x.info.size] or site.inputs, axis)


@OPERATORS.converts("Split")
def split(site: Site, *, axis: int = 0, split: Numbers = None, num_outputs: int | None = None) -> list[Tensor]:
    x = site.input(0)
    axis, count = checks.axis(axis, x.info.rank), len(site.operation.detail.node.output)
    checks.expect(num_outputs in (None, count), f"num_outputs to be {count}", num_outputs)
    sizes = listed(site, split, 1, "the sizes") or equal_parts(x.shape[axis], -(-x.shape[axis] // count), count)
    return parts.split(site, x, axis, sizes)


def equal_parts(total: int, size: int, count: int) -> list[int]:
    return [size] * (count - 1) + [total - size * (count - 1)]


@OPERATORS.converts("Slice")
def sliced(site: Site, *, starts: Numbers = None, ends: Numbers = None, axes: Numbers = None) -> Tensor:
    x = site.input(0)
    starts, ends = listed(site, starts, 1, "the start") or (), listed(site, ends, 2, "the end") or ()
    axes = checks.axes(listed(site, axes, 3, "the axes") or range(len(starts)), x.info.rank)
    steps = listed(site, None, 4, "the step") or [1] * len(starts)
    kept = [range(size) for size in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX starts on it where Python takes nothing.
        kept[axis] = kept[axis][max(start, -x.shape[axis]) : end : step]
    # A step that is never taken may be any 64-bit number.
    kept = [indices if len(indices) > 1 else _unit_steps(indices) for indices in kept]
    if kept == [range(size) for size in x.shape]:
        return x
    begin, stop, strides = zip(*((indices.start, indices.stop, indices.step) for indices in kept), strict=True)
    if set(strides) == {1}:
        return site.add(layers.Slice(begin, tuple(map(len, kept))), x)
    to_the_front = sum(1 << axis for axis, end in enumerate(stop) if end < 0)
    return site.add(layers.StridedSlice(begin, stop, strides, end_mask=to_the_front), x)


def _unit_steps(indices: range) -> range:
    return range(indices[0], indices[0] + 1) if indices else range(0)


@OPERATORS.converts("Pad")
def pad(site: Site, *, mode: Any = "constant", pads: Numbers = None, value: float = 0.0) -> Tensor:
    x, pads = site.input(0), listed(site, pads, 1, "the padding") or ()
    axes = checks.axes(listed(site, None, 3, "the axes"), x.info.rank)
    checks.expect(len(pads) == 2 * len(axes), f"{2 * len(axes)} amounts of padding", list(pads))
    padding = [(0, 0)] * x.info.rank
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        # What a negative amount cannot cut from the input, it cuts from the padding at the other end.
        excess = min(x.shape[axis] + min(before, 0) + min(after, 0), 0)
        before, after = (before + excess, after) if before > 0 else (before, after + excess)
        kept = max(x.shape[axis] + min(before, 0) + min(after, 0), 0)
        x = part(site, x, axis, min(max(-before, 0), x.shape[axis]), kept)
        padding[axis] = (max(before, 0), max(after, 0))
    if mode == "constant":
        filler = site.optional(2)
        return algebra.padded(site, x, padding, filler if filler and filler.info.size else value)
    if mode not in ("reflect", "edge", "wrap"):
        raise unsupported(f"the mode {mode!r}")
    return site.add(layers.Pad(tuple(padding), mode), x)


@OPERATORS.converts("DepthToSpace", "SpaceToDepth")
def blocks(site: Site, *, blocksize: int, mode: Any = "DCR") -> Tensor:
    layer = layers.DepthToSpace if site.kind == "DepthToSpace" else layers.SpaceToDepth
    return site.add(layer(blocksize, layout="NCHW", order=mode), site.input(0))
