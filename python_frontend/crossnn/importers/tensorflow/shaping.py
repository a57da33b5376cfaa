"""Operators that make, reshape, slice, pad, join or split tensors."""

from collections.abc import Sequence

from crossnn import layers
from crossnn.importers import algebra, idioms, parts
from crossnn.importers.site import Site, unsupported
from crossnn.importers.tensorflow.graph import dtype_of
from crossnn.importers.tensorflow.table import OPERATORS
from crossnn.tensors import Shape, Tensor


@OPERATORS.converts("Reshape")
def reshape(site: Site) -> Tensor:
    return idioms.reshape(site, site.input(0), site.integers(1, "the shape"))


@OPERATORS.converts("Squeeze")
def squeeze(site: Site, *, squeeze_dims: Shape = ()) -> Tensor:
    return idioms.squeeze(site, site.input(0), squeeze_dims or None)


@OPERATORS.converts("ExpandDims")
def expand_dims(site: Site) -> Tensor:
    return idioms.expand_dims(site, site.input(0), [site.integer(1, "the axis")])


@OPERATORS.converts("Transpose", "ConjugateTranspose")
def transpose(site: Site) -> Tensor:
    return idioms.transpose(site, site.input(0), site.integers(1, "the permutation"))


@OPERATORS.converts("Pad", "PadV2")
def pad(site: Site) -> Tensor:
    padding = idioms.pairs(site.integers(1, "the padding"))
    return algebra.padded(site, site.input(0), padding, site.optional(2) or 0)


@OPERATORS.converts("MirrorPad")
def mirror_pad(site: Site, *, mode: str) -> Tensor:
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise unsupported(f"the mode {mode!r}")
    padding = idioms.pairs(site.integers(1, "the padding"))
    return site.add(layers.Pad(padding, "reflect" if mode == "REFLECT" else "symmetric"), site.input(0))


@OPERATORS.converts("Slice")
def slice_(site: Site) -> Tensor:
    return site.add(layers.Slice(site.integers(1, "the start"), site.integers(2, "the size")), site.input(0))


@OPERATORS.converts("StridedSlice")
def strided_slice(
    site: Site,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    begin, end, strides = site.integers(1, "the start"), site.integers(2, "the end"), site.integers(3, "the stride")
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return site.add(layers.StridedSlice(begin, end, strides, *masks), site.input(0))


@OPERATORS.converts("ReverseV2")
def reverse(site: Site) -> Tensor:
    return site.add(layers.ReverseV2(site.integers(1, "the axes")), site.input(0))


@OPERATORS.converts("Tile")
def tile(site: Site) -> Tensor:
    return site.add(layers.Tile(site.integers(1, "the number of repeats")), site.input(0))


@OPERATORS.converts("BroadcastTo")
def broadcast_to(site: Site) -> Tensor:
    return site.add(layers.BroadcastTo(site.integers(1, "the shape")), site.input(0))


@OPERATORS.converts("BroadcastArgs")
def broadcast_args(site: Site) -> Tensor:
    return idioms.broadcast_shape(site, site.input(0), site.input(1))


@OPERATORS.converts("Fill", ignored=["index_type"])
def fill(site: Site) -> Tensor:
    return site.add(layers.BroadcastTo(site.integers(0, "the shape")), site.input(1))


@OPERATORS.converts("ZerosLike", "OnesLike")
def fill_like(site: Site) -> Tensor:
    return idioms.full(site, site.input(0).shape, site.kind == "OnesLike", site.input(0).dtype)


@OPERATORS.converts("Range")
def range_(site: Site) -> Tensor:
    return idioms.arange(site, *site.inputs)


@OPERATORS.converts("Shape", "ShapeN")
def shape(site: Site, *, out_type: str = "int32") -> list[Tensor]:
    return [site.constant(x.shape, dtype_of(out_type)) for x in site.inputs]


@OPERATORS.converts("Size")
def size(site: Site, *, out_type: str = "int32") -> Tensor:
    return site.constant(site.input(0).info.size, dtype_of(out_type))


@OPERATORS.converts("Rank")
def rank(site: Site) -> Tensor:
    return site.constant(site.input(0).info.rank, "int32")


@OPERATORS.converts("ConcatV2")
def concat(site: Site) -> Tensor:
    *pieces, axis = site.inputs
    return parts.concat(site, pieces, site.integer(axis, "the axis"))


@OPERATORS.converts("Concat")
def concat_axis_first(site: Site) -> Tensor:
    return parts.concat(site, site.inputs[1:], site.integer(0, "the axis"))


@OPERATORS.converts("Pack")
def pack(site: Site, *, axis: int = 0) -> Tensor:
    return site.add(layers.Stack(axis), *site.inputs)


@OPERATORS.converts("Unpack", ignored=["num"])
def unpack(site: Site, *, axis: int = 0) -> Sequence[Tensor]:
    return parts.unstack(site, site.input(0), axis)


@OPERATORS.converts("Split")
def split(site: Site, *, num_split: int) -> Sequence[Tensor]:
    return parts.split_evenly(site, site.input(1), site.integer(0, "the axis"), num_split)


@OPERATORS.converts("SplitV", ignored=["num_split"])
def split_by_sizes(site: Site) -> Sequence[Tensor]:
    return parts.split(site, site.input(0), site.integer(2, "the axis"), site.integers(1, "the size of each part"))
