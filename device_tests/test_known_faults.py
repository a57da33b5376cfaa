"""Faults that users of other engines have met. The answers are worked out by hand, or by plain loops here."""

import itertools

import numpy as np
import pytest

import crossnn
from crossnn import Quantization, layers, reference
from crossnn.tensors import constant
from device_tests.catalogue.sample import fed, sample
from device_tests.harness import check

rng = np.random.default_rng(0)


def row(*values):
    return fed(np.reshape(values, (1, 1, -1, 1)))


def correlated(x, weights, stride=(1, 1), before=(0, 0), size=None, dilation=1):
    """Of one image, with weights [O, H, W, I]."""
    result = np.zeros((1, *size, len(weights)))
    for y, column, tap_y, tap_x in np.ndindex(*size, *weights.shape[1:3]):
        at = (y * stride[0] - before[0] + tap_y * dilation, column * stride[1] - before[1] + tap_x * dilation)
        if all(0 <= position < length for position, length in zip(at, x.shape[1:3], strict=True)):
            result[0, y, column] += weights[:, tap_y, tap_x] @ x[0, at[0], at[1]]
    return result


def uneven_padding():
    x, weights = rng.normal(size=(1, 8, 8, 3)), rng.normal(size=(2, 5, 5, 3))
    for stride, before, size in (((2, 2), (1, 1), (4, 4)), ((3, 4), (1, 0), (3, 2))):
        yield (
            sample(layers.Convolution2d(stride=stride, padding="same"), fed(x), weights),
            correlated(x, weights, stride, before, size),
        )
    whole = np.zeros((19, 19, 2))
    for y, column in np.ndindex(8, 8):
        whole[2 * y : 2 * y + 5, 2 * column : 2 * column + 5] += (weights @ x[0, y, column]).transpose(1, 2, 0)
    yield sample(layers.TransposeConvolution2d(stride=2, padding=((1, 2), (1, 2))), fed(x), weights), whole[1:-2, 1:-2]


def depthwise():
    x, taps = rng.normal(size=(1, 5, 5, 4)), rng.normal(size=(1, 3, 3, 4))
    expected = correlated(x, np.eye(4)[:, None, None] * taps, before=(2, 2), size=(5, 5), dilation=2)
    yield sample(layers.DepthwiseConvolution2d(dilation=2, padding=2), fed(x), taps), expected
    yield sample(layers.DepthwiseConvolution2d(), fed([[[[10, 100]]]]), [[[[1.0, 3, 2, 4]]]]), [10, 30, 200, 400]
    yield sample(layers.DepthwiseConvolution2d(), row(3), np.arange(32.0).reshape(1, 1, 1, 32)), 3 * np.arange(32)


def scales_for_each_channel():
    scales, x = [0.001, 0.01, 0.1, 1], fed([[[[2, 2, 2, 2]]]], "int8", Quantization(1))
    out = crossnn.TensorInfo((), "int8", Quantization(0.2))
    codes = np.int8([100, 100, 100, 10])
    yield (
        sample(
            layers.Convolution2d(),
            x,
            constant(np.diag(codes).reshape(4, 1, 1, 4), Quantization(scales, axis=0)),
            out=out,
        ),
        [1, 10, 100, 100],
    )
    yield (
        sample(
            layers.DepthwiseConvolution2d(),
            x,
            constant(codes.reshape(1, 1, 1, 4), Quantization(scales, axis=3)),
            out=out,
        ),
        [1, 10, 100, 100],
    )


def broadcasting():
    column = rng.normal(size=(8, 1))
    yield sample(layers.BroadcastTo((8, 16)), fed(column)), column.repeat(16, 1)
    for left, right in itertools.permutations([rng.normal(size=shape) for shape in ((2, 1, 5), (3, 1), ())], 2):
        yield sample(layers.Subtraction(), fed(left), fed(right)), left - right


def resizing():
    for coordinates, expected in {
        "half_pixel": [0, 0.25, 0.75, 1],
        "align_corners": [0, 1 / 3, 2 / 3, 1],
        "asymmetric": [0, 0.5, 1, 1],
    }.items():
        yield sample(layers.Resize((1, 4), coordinates=coordinates), row(0, 1)), expected
        yield sample(layers.Resize((2, 2), coordinates=coordinates), row(7)), [7] * 4
    yield sample(layers.Resize((1, 2), "nearest"), row(1, 2, 3)), [1, 3]
    yield sample(layers.Resize((1, 2), "nearest", "asymmetric"), row(1, 2, 3)), [1, 2]


def negative_axes():
    x = rng.normal(size=(2, 3, 5))
    for axis in (-1, -2, -3):
        yield sample(layers.Concat(axis=axis), fed(x), fed(-x)), np.concatenate([x, -x], axis)
        yield sample(layers.Softmax(axis), fed(x)), np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        yield sample(layers.Splitter(axis, (1, -1)), fed(x)), x.take([0], axis)


def overhanging_windows():
    for counted in (False, True):
        layer = layers.Pooling2d("average", (1, 2), ceil_mode=True, count_padding=counted)
        yield sample(layer, row(1, 2, 3, 4, 5)), [1.5, 3.5, 5]
    yield sample(layers.Pooling2d("average", (1, 2), padding=(0, 1), ceil_mode=True), row(1, 2, 3, 4, 5)), [1, 2.5, 4.5]


def padding_before_a_window():
    margins = ((0, 0), (0, 0), (1, 1), (0, 0))
    case = sample(layers.Pad(margins), row(-1, -2))
    network = case.network
    network.outputs["y0"] = network.add(layers.Pooling2d("max", (1, 2), stride=1), network.outputs["y0"])
    yield case, [0, -1, 0]
    scheme = Quantization(1, 128)
    for value, expected in ((0, [130, 133, 131]), (-128, [2, 133, 3])):
        case = sample(layers.Pad(margins, value=value), fed([[[[130], [131]]]], "uint8", scheme))
        ones = constant(np.full((1, 1, 2, 1), 129, np.uint8), scheme)
        case.network.outputs["y0"] = case.network.add(
            layers.Convolution2d(), case.network.outputs["y0"], ones, quantization=scheme
        )
        yield case, expected


def long_sums_of_halves():
    yield sample(layers.Mean((1, 2)), fed(np.full((1, 32, 32, 4), 100), "float16")), [100] * 4
    yield sample(layers.Pooling2d("average"), fed(np.full((1, 32, 32, 4), 100), "float16")), [100] * 4


FAMILIES = [uneven_padding, depthwise, scales_for_each_channel, broadcasting, resizing, negative_axes]
FAMILIES += [overhanging_windows, padding_before_a_window, long_sums_of_halves]
CASES = {f"{family.__name__} {number}": case for family in FAMILIES for number, case in enumerate(family())}


def check_known_faults(device, backends=()):
    networks, inputs = (
        {label: getattr(case, part) for label, (case, _) in CASES.items()} for part in ("network", "inputs")
    )
    check(device, networks, backends, inputs=inputs)


@pytest.mark.parametrize("label", CASES)
def test_the_reference_gives_the_known_answer(label):
    case, expected = CASES[label]
    np.testing.assert_allclose(
        reference.evaluate(case.network, case.inputs)["y0"].ravel(), np.ravel(expected), 1e-5, 1e-5
    )


def test_a_device_agrees(device):
    check_known_faults(device)


def test_axes_and_scales_that_cannot_be_right_are_refused():
    with pytest.raises(crossnn.InputError, match="-4"):
        sample(layers.Softmax(-4), fed(np.ones((2, 3, 5))))
    by_input = constant(np.ones((2, 1, 1, 2), np.int8), Quantization([1, 2], axis=3))
    with pytest.raises(crossnn.InputError, match="axis"):
        sample(layers.Convolution2d(), fed([[[[1, 1]]]], "int8", Quantization(1)), by_input)
