"""Resizing and normalization."""

from crossnn import layers
from crossnn.layers import Activation, Resize
from crossnn.tensors import constant
from device_tests.catalogue.sample import ALL_TYPES, REALS, fixed, info, positive, rescaled, sample


def resizing():
    for kind in ALL_TYPES:
        yield sample(Resize((7, 3), "nearest"), info((2, 3, 5, 5), kind))
    for kind in REALS:
        yield sample(Resize((7, 9)), info((2, 3, 5, 19), kind))
        yield sample(Resize((3, 11), coordinates="align_corners"), info((1, 8, 4, 3), kind))
    for kind in ("float32", "qint8"):
        yield sample(Resize((6, 6), "nearest", "asymmetric", layout="NCHW"), info((1, 4, 3, 2), kind))
        yield sample(Resize((4, 5), coordinates="asymmetric", layout="NCHW"), info((1, 16, 3, 2), kind))
        yield sample(Resize((5, 4), "bicubic", exclude_outside=True), info((1, 3, 6, 2), kind))
        yield sample(Resize((2, 3), antialias=True), info((1, 9, 8, 2), kind), out=rescaled(kind, 0.7))
        region = ((-0.2, 0.7), (0.3, 1.2))
        crop = Resize((4, 4), coordinates="tf_crop_and_resize", region=region, extrapolation_value=2)
        yield sample(crop, info((1, 5, 5, 2), kind))
    yield sample(Resize((4, 4), "nearest"), info((1, 2, 3, 2), "quint8"), out=rescaled("quint8", 2))
    yield sample(Resize((5, 3)), info((1, 2, 2, 3), "int32"))


def _statistics(channels):
    return [*(fixed(info((channels,)), seed) for seed in range(3)), constant(positive(info((channels,))).value)]


def normalizations():
    scale, shift = fixed(info((6,)), 1), fixed(info((6,)), 2)
    for kind in REALS:
        x = info((2, 3, 4, 6), kind)
        yield sample(layers.BatchNormalization(activation=Activation("relu")), x, *_statistics(6))
        yield sample(layers.LayerNormalization(), x, scale, shift)
        yield sample(layers.InstanceNormalization(), x, scale, shift)
        yield sample(layers.L2Normalization(), x)
        yield sample(layers.Normalization(3, 0.2, 0.75, 1.5), x, out=rescaled(kind, 0.5))
    for kind in ("float32", "qint8"):
        x = info((2, 6, 3, 4), kind)
        yield sample(layers.BatchNormalization(1), x, *[info((6,))] * 3, positive(info((6,))))
        yield sample(layers.LayerNormalization(2, centred=False), x, fixed(info((4,))))
        yield sample(layers.InstanceNormalization(groups=2, layout="NCHW"), x, scale, fixed(info(())))
        yield sample(layers.InstanceNormalization(groups=2), x)
        yield sample(layers.L2Normalization(1, rounding="even"), x)
        yield sample(layers.Normalization(4, beta=0.6, region="within", layout="NCHW"), x)
        yield sample(layers.Normalization(15, layout="NCHW"), x)
    for length in (1, 2, 700):
        yield sample(layers.L2Normalization(), info((40, length), "quint8"))


FAMILIES = [resizing, normalizations]
