"""A short notation for networks of one layer."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from crossnn.network import Network
from crossnn.tensors import Quantization, TensorInfo, constant
from device_tests.harness import random_array

QUANTIZED = {"qint8": ("int8", 0.047, -11), "quint8": ("uint8", 0.031, 121), "qint16": ("int16", 0.00019, 0)}
FLOATS = ("float32", "float16")
REALS = (*FLOATS, *QUANTIZED)
NUMBERS = (*REALS, "int32", "int64")
ALL_TYPES = (*NUMBERS, "bool")


def info(shape, kind="float32", stretch=1.0):
    """`kind` is a NumPy type or a key of QUANTIZED, whose scale is then multiplied by `stretch`."""
    if kind not in QUANTIZED:
        return TensorInfo(shape, kind)
    dtype, scale, zero_point = QUANTIZED[kind]
    return TensorInfo(shape, dtype, Quantization(scale * stretch, zero_point))


def kind_of(tensor_info):
    return "q" * bool(tensor_info.quantization) + tensor_info.dtype.name


def values(tensor_info, seed=0):
    return random_array(tensor_info, np.random.default_rng([seed, zlib.crc32(str(tensor_info).encode())]))


def fixed(tensor_info, seed=0):
    """A constant of random values."""
    return constant(values(tensor_info, seed), tensor_info.quantization)


@dataclass(frozen=True)
class Fed:
    """An input that needs particular values."""

    info: TensorInfo
    value: np.ndarray


def fed(value, dtype="float32", quantization=None):
    array = np.asarray(value, dtype)
    return Fed(TensorInfo(array.shape, dtype, quantization), array)


def positive(tensor_info):
    return Fed(tensor_info, np.abs(values(tensor_info)) + 0.25) if tensor_info.is_float else tensor_info


@dataclass(frozen=True)
class Sample:
    network: Network
    inputs: dict
    kind: str
    """The type that it stands for in the support table."""

    @property
    def layer(self):
        return self.network.nodes[-1].layer

    def as_kind(self, kind):
        return replace(self, kind=kind)


def sample(layer, *inputs, out=None, outs=None):
    """Inputs are TensorInfos, which get random values, `Fed`s or constants. `out` gives the output's type."""
    network, tensors, feed = Network(), [], {}
    for position, given in enumerate(inputs):
        if isinstance(given, TensorInfo):
            given = Fed(given, values(given, position))
        if isinstance(given, Fed):
            feed[f"x{position}"] = given.value
            given = network.add_input(f"x{position}", given.info.shape, given.info.dtype, given.info.quantization)
        tensors.append(given)
    outs = outs or ([out] if out else [])
    results = network.add_many(
        layer, *tensors, dtypes=[each.dtype for each in outs], quantizations=[each.quantization for each in outs]
    )
    for position, result in enumerate(results):
        network.add_output(f"y{position}", result)
    return Sample(network, feed, kind_of((tensors[0] if tensors else results[0]).info))


def rescaled(kind, stretch):
    """An `out` with another scale, for the types that have one."""
    return info((), kind, stretch) if kind in QUANTIZED else None
