"""Operators that make, reshape, slice, pad, join, split or rearrange tensors."""

from crossnn import arithmetic, layers
from crossnn.importers import idioms, parts
from crossnn.importers.site import Site
from crossnn.importers.tflite.table import OPERATORS, emit, output, then_fused
from crossnn.tensors import Shape, Tensor


@OPERATORS.converts("RESHAPE")
def reshape(site: Site, *, new_shape: Shape | None = None) -> Tensor:
    given = site.optional(1)
    if given is not None and given.info.rank == 1:
        return idioms.reshape(site, site.input(0), site.integers(1, "the shape"))
    # The first converter wrote a scalar's shape as [0].
    return idioms.reshape(site, site.input(0), () if new_shape in (None, (0,)) else new_shape or ())


@OPERATORS.converts("SQUEEZE")
def squeeze(site: Site, *, squeeze_dims: Shape | None = None) -> Tensor:
    return idioms.squeeze(site, site.input(0), squeeze_dims or None)


@OPERATORS.converts("EXPAND_DIMS")
def expand_dims(site: Site) -> Tensor:
    return idioms.expand_dims(site, site.input(0), site.integers(1, "the axis"))


@OPERATORS.converts("TRANSPOSE")
def transpose(site: Site) -> Tensor:
    return idioms.transpose(site, site.input(0), site.integers(1, "the permutation"))


@OPERATORS.converts("PAD", "PADV2")
def pad(site: Site) -> Tensor:
    x, value = site.input(0), 0.0
    if (given := site.optional(2)) is not None:
        value = arithmetic.dequantize(site.value(given, "the padding value"), given.info).item()
    return site.add(layers.Pad(idioms.pairs(site.integers(1, "the padding")), value=value), x)


@OPERATORS.converts("MIRROR_PAD")
def mirror_pad(site: Site, *, mode: int = 0) -> Tensor:
    padding = idioms.pairs(site.integers(1, "the padding"))
    return site.add(layers.Pad(padding, "symmetric" if mode else "reflect"), site.input(0))


@OPERATORS.converts("SLICE")
def slice_(site: Site) -> Tensor:
    return site.add(layers.Slice(site.integers(1, "the start"), site.integers(2, "the size")), site.input(0))


@OPERATORS.converts("STRIDED_SLICE")
def strided_slice(
    site: Site,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Tensor:
    begin, end, strides = site.integers(1, "the start"), site.integers(2, "the end"), site.integers(3, "the stride")
    if offset:
        end = tuple(start + length for start, length in zip(begin, end, strict=True))
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return site.add(layers.StridedSlice(begin, end, strides, *masks), site.input(0))


@OPERATORS.converts("REVERSE_V2")
def reverse(site: Site) -> Tensor:
    return site.add(layers.ReverseV2(site.integers(1, "the axes")), site.input(0))


@OPERATORS.converts("TILE")
def tile(site: Site) -> Tensor:
    return site.add(layers.Tile(site.integers(1, "the number of repeats")), site.input(0))


@OPERATORS.converts("BROADCAST_TO")
def broadcast_to(site: Site) -> Tensor:
    return site.add(layers.BroadcastTo(site.integers(1, "the shape")), site.input(0))


@OPERATORS.converts("BROADCAST_ARGS")
def broadcast_args(site: Site) -> Tensor:
    return idioms.broadcast_shape(site, site.input(0), site.input(1))


@OPERATORS.converts("FILL")
def fill(site: Site) -> Tensor:
    return site.add(layers.BroadcastTo(site.integers(0, "the shape")), site.input(1))


@OPERATORS.converts("ZEROS_LIKE")
def zeros_like(site: Site) -> Tensor:
    return idioms.full(site, site.input(0).shape, 0, site.input(0).dtype)


@OPERATORS.converts("RANGE")
def range_(site: Site) -> Tensor:
    return idioms.arange(site, *site.inputs)


@OPERATORS.converts("SHAPE", ignored=["out_type"])
def shape(site: Site) -> Tensor:
    return site.constant(site.input(0).shape, output(site).dtype)


@OPERATORS.converts("RANK")
def rank(site: Site) -> Tensor:
    return site.constant(site.input(0).info.rank, "int32")


@OPERATORS.converts("CONCATENATION")
def concatenation(site: Site, *, axis: int = 0, fused_activation_function: int = 0) -> Tensor:
    return then_fused(site, emit(site, layers.Concat(axis), *site.inputs), fused_activation_function)


@OPERATORS.converts("PACK", ignored=["values_count"])
def pack(site: Site, *, axis: int = 0) -> Tensor:
    return emit(site, layers.Stack(axis), *site.inputs)


@OPERATORS.converts("UNPACK", ignored=["num"])
def unpack(site: Site, *, axis: int = 0) -> list[Tensor]:
    return parts.unstack(site, site.input(0), axis)


@OPERATORS.converts("SPLIT")
def split(site: Site, *, num_splits: int) -> list[Tensor]:
    return parts.split_evenly(site, site.input(1), site.integer(0, "the axis"), num_splits)


@OPERATORS.converts("SPLIT_V", ignored=["num_splits"])
def split_by_sizes(site: Site) -> list[Tensor]:
    return parts.split(site, site.input(0), site.integer(2, "the axis"), site.integers(1, "the size of each part"))
