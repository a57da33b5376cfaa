"""Layers that rearrange elements."""

from crossnn import layers
from device_tests.catalogue.sample import ALL_TYPES, info, sample


def rearrangements():
    for layer in (
        layers.Reshape((4, -1)),
        layers.Transpose((2, 0, 1)),
        layers.Pad(((0, 1), (2, 0), (1, 1)), value=1),
        layers.Slice((1, 0, 2), (1, -1, 3)),
        layers.StridedSlice((0, -1, 1), (2, 0, 6), (1, -2, 2)),
        layers.ReverseV2((0, -1)),
        layers.Tile((2, 1, 3)),
        layers.BroadcastTo((3, 2, 4, 6)),
        layers.ChannelShuffle(3),
    ):
        for kind in ALL_TYPES:
            yield sample(layer, info((2, 4, 6), kind))
    yield sample(layers.Reshape(()), info((1, 1)))
    yield sample(layers.Transpose((5, 3, 1, 0, 2, 4)), info((2, 3, 2, 3, 2, 3)))
    yield sample(layers.Transpose((1, 0)), info((70, 45), "qint8"))
    yield sample(layers.BroadcastTo((8, 16)), info(()))
    yield sample(layers.Slice((1,), (30000,)), info((30001,)))
    masks = {"begin_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4, "shrink_axis_mask": 8}
    yield sample(layers.StridedSlice((9, 0, 0, -2), (2, 0, 0, 0), **masks), info((3, 2, 2, 4)))


def padding():
    for mode in ("reflect", "symmetric", "edge", "wrap"):
        yield sample(layers.Pad(((0, 0), (2, 1), (0, 3)), mode), info((2, 3, 4)))
        yield sample(layers.Pad(((5, 1), (1, 7)), mode), info((2, 3), "qint8"))
    yield sample(layers.Pad(((1, 1),), value=2), info((0,)))


FAMILIES = [rearrangements, padding]
