"""LSTMs."""

import numpy as np

from crossnn import layers
from crossnn.layers.recurrent import stack_gates
from crossnn.tensors import Quantization, TensorInfo, constant
from device_tests.catalogue.sample import FLOATS, info, sample, values

FEATURES, UNITS, PROJECTED = 7, 20, 6
FLAGS = [
    {},
    {"cifg": True, "peephole": True, "cell_clip": 0.8},
    {"peephole": True, "layer_norm": True, "projection": True, "projection_bias": True, "projection_clip": 0.4},
    {"cifg": True, "layer_norm": True, "projection": True},
]


def _shapes(cell):
    """For each input after the state: the shape of one gate's part, and how many parts it has."""
    width = PROJECTED if "projection weights" in cell.roles else UNITS
    shapes = {"input weights": (UNITS, FEATURES), "recurrent weights": (UNITS, width)}
    shapes |= {"projection weights": (width, UNITS), "projection bias": (width,)}
    counts = {role: 1 if role.startswith("projection") else len(cell.gates_of(role)) for role in cell.roles[3:]}
    return width, {role: (shapes.get(role, (UNITS,)), count) for role, count in counts.items()}


def float_inputs(cell, kind="float32", leading=(3,), batch=3):
    width, parts = _shapes(cell)
    weights = [
        constant(values(info((shape[0] * count, *shape[1:]), kind), seed) / 3)
        for seed, (shape, count) in enumerate(parts.values())
    ]
    return [info((*leading, FEATURES), kind), info((batch, width), kind), info((batch, UNITS), kind), *weights]


def _codes(shape, dtype, scale, zero_point=0):
    return TensorInfo(shape, dtype, Quantization(scale, zero_point))


def qlstm(**flags):
    scales = (0.0007, 0.0009, 0.0006, 0.0008)[flags.get("cifg", 0) :] if flags.get("layer_norm") else ()
    inner = {"hidden_scale": 0.007, "hidden_zero_point": -4} if flags.get("projection") else {}
    return layers.QLstm(**flags, gate_scales=scales, **inner)


def qlstm_inputs(cell, leading=(3,), batch=3):
    width, parts = _shapes(cell)
    rng, weights = np.random.default_rng(1), []
    for role, (shape, count) in parts.items():
        dtype = "int32" if role.endswith("bias") else "int8" if len(shape) == 2 else "int16"
        limit, scale = (127, 0.003) if dtype == "int8" else (9000, 5e-5)
        gates = [rng.integers(-limit, limit, shape, dtype) for _ in range(count)]
        weights.append(stack_gates([constant(g, Quantization(scale * (1 + i / 5))) for i, g in enumerate(gates)]))
    state = [_codes((batch, width), "int8", 0.008, 5), _codes((batch, UNITS), "int16", 2**-12)]
    return [_codes((*leading, FEATURES), "int8", 0.02, -9), *state, *weights]


def quantized_inputs(leading=(3,), batch=3):
    weights = [_codes((4 * UNITS, depth), "uint8", 0.006, 131) for depth in (FEATURES, UNITS)]
    return [
        _codes((*leading, FEATURES), "uint8", 2**-7, 128),
        _codes((batch, UNITS), "uint8", 2**-7, 128),
        _codes((batch, UNITS), "int16", 2**-11),
        *(constant(values(each), each.quantization) for each in weights),
        constant(values(info((4 * UNITS,), "int32")), Quantization(0.006 / 128)),
    ]


def cells():
    for flags in FLAGS:
        yield sample(layers.Lstm(**flags), *float_inputs(layers.Lstm(**flags)))
        yield sample(qlstm(**flags), *qlstm_inputs(qlstm(**flags)))
    relu = layers.Lstm(cell_activation=layers.Activation("relu"), output_activation=layers.Activation("relu6"))
    yield sample(relu, *float_inputs(relu, "float16"))
    yield sample(layers.QuantizedLstm(), *quantized_inputs())


def sequences():
    over_time, plain = layers.UnidirectionalSequenceLstm, layers.Lstm()
    for kind in FLOATS:
        yield sample(over_time(plain), *float_inputs(plain, kind, (1, 3), 1))
    cell = layers.Lstm(**FLAGS[2])
    yield sample(over_time(cell, time_major=True, reverse=True), *float_inputs(cell, leading=(2, 3)))
    yield sample(over_time(qlstm()), *qlstm_inputs(qlstm(), (3, 2)))
    yield sample(over_time(layers.QuantizedLstm(), time_major=True), *quantized_inputs((2, 3)))


FAMILIES = [cells, sequences]
