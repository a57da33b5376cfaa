"""TensorFlow's spelling of a dilated convolution: a plain one between SpaceToBatch and BatchToSpace."""

from dataclasses import replace
from typing import Any

from crossnn import layers
from crossnn.importers.joining import Chains, join
from crossnn.network.graph import Network, Node
from crossnn.tensors import Shape, Tensor

_FILTERS = (layers.Convolution2d, layers.Convolution3d, layers.DepthwiseConvolution2d)


def restore_dilation(network: Network) -> Network:
    return join(network, _dilated)


def _dilated(chains: Chains, last: Node) -> list[Node] | None:
    """Over one axis, the convolution also lies between two reshapes, which add and drop an axis of size 1."""
    if not isinstance(last.layer, layers.BatchToSpaceNd):
        return None
    squeeze = chains.before(last.inputs[0], layers.Reshape)
    middle = chains.before((squeeze or last).inputs[0], *_FILTERS)
    expand = middle and chains.before(middle.inputs[0], layers.Reshape)
    first = middle and chains.before((expand or middle).inputs[0], layers.SpaceToBatchNd)
    if not (first and middle) or (squeeze is None) != (expand is None):
        return None
    spreading: Any = first.layer
    convolution: Any = middle.layer
    (x,), (y,) = first.inputs, last.outputs
    if spreading.block != last.layer.block or not _keeps_quantization(first, expand, squeeze, last):
        return None
    block = [1, *spreading.block, *[1] * (x.info.rank - 1 - len(spreading.block))]
    margins = zip(spreading.pads(x.info.rank), last.layer.pads(x.info.rank), strict=True)
    padding = [(before - cut_before, after - cut_after) for (before, after), (cut_before, cut_after) in margins]
    shapes = [x.shape, y.shape]
    if expand and squeeze:
        axis = _added_axis(expand, squeeze, convolution.layout)
        if axis is None:
            return None
        block.insert(axis, 1)
        padding.insert(axis, (0, 0))
        shapes = [_with_one(shape, axis) for shape in shapes]
    channels, window = convolution.layout.index("C"), convolution.window(middle.input_infos)
    is_plain = {*window.stride, *window.dilation} == {1} and not any(map(any, window.padding))
    if not is_plain or (block.pop(channels), padding.pop(channels)) != (1, (0, 0)) or min(map(min, padding)) < 0:
        return None

    layer = replace(convolution, dilation=tuple(block[1:]), padding=tuple(padding[1:]))
    joined = replace(middle, layer=layer, absorbed=(first.name, last.name))
    if not (expand and squeeze):
        return [replace(joined, inputs=(x, *middle.inputs[1:]), outputs=(y,))]
    image = Tensor(f"{x.name}/image", x.info.with_shape(shapes[0]))
    result = Tensor(f"{y.name}/image", y.info.with_shape(shapes[1]))
    return [
        replace(expand, layer=layers.Reshape(image.shape), inputs=(x,), outputs=(image,)),
        replace(joined, inputs=(image, *middle.inputs[1:]), outputs=(result,)),
        replace(last, layer=layers.Reshape(y.shape), inputs=(result,)),
    ]


def _keeps_quantization(*nodes: Node | None) -> bool:
    return all(node.inputs[0].info.quantization == node.outputs[0].info.quantization for node in nodes if node)


def _with_one(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 1, *shape[axis:])


def _added_axis(expand: Node, squeeze: Node, layout: str) -> int | None:
    """None unless it is certain: beside another axis of size 1, two places would fit."""
    pairs = [(expand.inputs[0], expand.outputs[0]), (squeeze.outputs[0], squeeze.inputs[0])]
    spatial = (axis for axis, letter in enumerate(layout) if letter in "DHW")
    fitting = [axis for axis in spatial if all(_with_one(low.shape, axis) == high.shape for low, high in pairs)]
    return fitting[0] if len(fitting) == 1 else None
