"""Layers that move elements."""

from typing import Any

from crossnn import layers
from crossnn.importers.armnn.elementwise import operator
from crossnn.importers.armnn.graph import OPERATORS, add_rescaled, operands, stated_output
from crossnn.importers.site import Site, unsupported
from crossnn.tensors import Shape, Tensor


def _pairs(margins: Shape) -> tuple[tuple[int, int], ...]:
    return tuple(zip(margins[::2], margins[1::2], strict=True))


@OPERATORS.converts("Reshape", "BroadcastTo")
def reshape(site: Site, *, shape: Shape) -> Tensor:
    return site.add(getattr(layers, site.kind)(shape), *operands(site))


@OPERATORS.converts("Permute", "Transpose")
def transpose(site: Site, *, mapping: Shape) -> Tensor:
    return site.add(getattr(layers, site.kind)(mapping), *operands(site))


@OPERATORS.converts("Pad")
def pad(site: Site, *, margins: Shape, value: float, mode: Any = "constant") -> Tensor:
    """For a quantized tensor the value is a code."""
    [x] = operands(site)
    real = (int(value) - x.info.zero_point) * x.info.scale if x.info.quantization else value
    return site.add(layers.Pad(_pairs(margins), mode, real if mode == "constant" else 0), x)


@OPERATORS.converts("Slice")
def slice_(site: Site, *, begin: Shape, size: Shape) -> Tensor:
    return site.add(layers.Slice(begin, size), *operands(site))


@OPERATORS.converts("StridedSlice", ignored=["layout"])
def strided_slice(
    site: Site,
    *,
    begin: Shape,
    end: Shape,
    stride: Shape,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    layer = layers.StridedSlice(
        begin, end, stride, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return site.add(layer, *operands(site))


@OPERATORS.converts("Concat", "Merger", ignored=["axis", "count", "rank"])
def concat(site: Site, *, origins: tuple[Shape, ...]) -> Tensor:
    return add_rescaled(site, layers.Concat(origins=origins), *operands(site))


@OPERATORS.converts("Splitter")
def splitter(site: Site, *, starts: dict[str, Any], sizes: tuple[Shape, ...]) -> tuple[Tensor, ...]:
    return site.add_many(layers.Splitter(views=tuple(zip(starts["origins"], sizes, strict=True))), *operands(site))


@OPERATORS.converts("Stack")
def stack(site: Site, *, axis: int) -> Tensor:
    return add_rescaled(site, layers.Stack(axis=axis), *operands(site))


@OPERATORS.converts("SpaceToDepth", "DepthToSpace")
def blocks(site: Site, *, block: int, layout: str) -> Tensor:
    return site.add(getattr(layers, site.kind)(block, layout=layout), *operands(site))


@OPERATORS.converts("SpaceToBatchNd", "BatchToSpaceNd")
def batches(site: Site, *, block: Shape, margins: Shape, layout: str) -> Tensor:
    return site.add(getattr(layers, site.kind)(block, _pairs(margins), layout), *operands(site))


@OPERATORS.converts("ChannelShuffle")
def channel_shuffle(site: Site, *, groups: int, axis: int) -> Tensor:
    return site.add(layers.ChannelShuffle(groups, axis), *operands(site))


@OPERATORS.converts("Tile")
def tile(site: Site, *, multiples: Shape) -> Tensor:
    return site.add(layers.Tile(multiples), *operands(site))


@OPERATORS.converts("ReverseV2")
def reverse(site: Site) -> Tensor:
    return site.add(layers.ReverseV2(site.integers(1, "the axes")), operands(site)[0])


@OPERATORS.converts("Gather")
def gather(site: Site, *, axis: int = 0) -> Tensor:
    return site.add(layers.Gather(axis), *operands(site))


@OPERATORS.converts("GatherNd", "Shape", "Rank")
def plain(site: Site) -> Tensor:
    return site.add(getattr(layers, site.kind)(), *operands(site))


@OPERATORS.converts("Fill")
def fill(site: Site, *, value: float) -> Tensor:
    """Its slot states the shape that its input would give."""
    stated = stated_output(site)
    return add_rescaled(site, layers.Fill(stated.shape, value, stated.dtype.name))


@OPERATORS.converts("ScatterNd", ignored=["axis"])
def scatter(site: Site, *, function: str, has_input: bool, has_axis: bool) -> Tensor:
    """Without an input, the first operand is the shape of a tensor of zeros."""
    if has_axis:
        raise unsupported("an axis, which Arm NN does not run either,")
    data, indices, updates = operands(site)
    if not has_input:
        zeros = layers.Fill(site.integers(data, "the shape"), 0, updates.dtype.name)
        data = site.add(zeros, quantization=updates.info.quantization)
    return site.add(layers.ScatterNd(operator=operator(function)), data, indices, updates)
