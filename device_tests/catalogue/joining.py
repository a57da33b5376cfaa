"""Joining, splitting, blocks, branches, and layers whose code or result comes from elsewhere."""

import numpy as np

from crossnn import layers
from device_tests.catalogue.sample import ALL_TYPES, QUANTIZED, fed, info, rescaled, sample

_SUM_AND_DIFFERENCE = """
void sum_and_difference(const void *const *inputs, void *const *outputs) {
    const float *a = inputs[0], *b = inputs[1];
    float *sum = outputs[0], *difference = outputs[1];
    for (int i = 0; i < 6; i++) sum[i] = a[i] + b[i], difference[i] = a[i] - b[i];
}
"""


def joins():
    for kind in ALL_TYPES:
        yield sample(layers.Concat(1), info((2, 3, 4), kind), info((2, 0, 4), kind), info((2, 5, 4), kind))
        yield sample(layers.Stack(-2), info((2, 3), kind), info((2, 3), kind))
        yield sample(layers.Splitter(1, (1, -1, 2)), info((2, 6, 3), kind))
    for kind in QUANTIZED:
        yield sample(layers.Concat(), info((3, 7), kind, 0.5), info((3, 20), kind, 1.7), out=rescaled(kind, 1.3))
        yield sample(layers.Stack(rounding="even"), info((9,), kind, 0.5), info((9,), kind))
    yield sample(layers.Concat(origins=((0, 0), (2, 0), (0, 3))), info((2, 3)), info((1, 3)), info((3, 2)))
    yield sample(layers.Concat(0), info((4, 4)), info((8, 4)))
    yield sample(layers.Stack(), info(()), info(()))
    yield sample(layers.Splitter(views=(((0, 1), (2, 2)), ((1, 0), (2, 4)), ((0, 0), (0, 4)))), info((3, 4)))
    yield sample(layers.Splitter(0, 2), info((8, 4)))


def blocks():
    for kind in ALL_TYPES:
        yield sample(layers.SpaceToDepth(2), info((2, 4, 6, 3), kind))
        yield sample(layers.DepthToSpace(2, "CRD"), info((1, 2, 3, 8), kind))
        yield sample(layers.SpaceToBatchNd((2, 3), ((1, 0), (0, 2))), info((2, 3, 4, 2), kind))
        yield sample(layers.BatchToSpaceNd((2, 2), ((1, 0), (0, 2))), info((4, 2, 3, 2), kind))
    yield sample(layers.SpaceToDepth(3, layout="NCHW"), info((1, 2, 3, 6)))
    yield sample(layers.DepthToSpace(2, layout="NCHW"), info((2, 8, 2, 3)))
    yield sample(layers.SpaceToBatchNd((2, 2), layout="NCHW"), info((1, 3, 4, 2)))
    yield sample(layers.BatchToSpaceNd((2,)), info((4, 3, 2)))


def branches():
    for kind in ALL_TYPES:
        for taken in (False, True):
            yield sample(layers.Switch(), info((3, 5), kind), fed([taken], "bool"))
            yield sample(layers.Merge(), info((3, 5), kind), info((3, 5), kind), fed(taken, "bool"))


def known():
    for kind in ALL_TYPES:
        out = info((), kind)
        yield sample(layers.Fill((2, 9), 1, out.dtype.name), out=out)
        yield sample(layers.Shape(), info((2, 3, 1), kind))
        yield sample(layers.Rank(), info((2, 3, 1), kind))


def external():
    x = info((2, 3))
    code = ((x, x), _SUM_AND_DIFFERENCE, "sum_and_difference", lambda a, b: (np.add(a, b), np.subtract(a, b)))
    yield sample(layers.StandIn(*code), x, x)
    yield sample(layers.PreCompiled(*code, backend="example"), x, x)


FAMILIES = [joins, blocks, branches, known, external]
