"""Each operator in each type, against LiteRT's reference kernels."""

import random

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from crossnn import InputError, importers, reference
from tests.importers.tflite.checking import assert_same
from tests.importers.tflite.operator_cases import CASES
from tests.support.tflite_models import run_litert

# These go through real values, where LiteRT has fixed-point arithmetic of its own. docs/models.md lists them.
STEPS_FROM_LITERT = {"SOFTMAX int16": 3} | dict.fromkeys(
    ["DIV int8", "DIV uint8", "REDUCE_PROD int8", "REDUCE_PROD int16", "SOFTMAX to int16 int8", "MUL broadcast int16"],
    1,
)


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    model, inputs = CASES[name]()
    network = importers.load(model.save(tmp_path / "model.tflite"))
    # LiteRT's reference kernel for this one stops a channel short, unlike TensorFlow and its own default kernel.
    resolver = OpResolverType.BUILTIN if name.startswith("LOCAL_RESPONSE") else OpResolverType.BUILTIN_REF
    actual, expected = reference.evaluate(network, inputs), run_litert(model.bytes(), inputs, resolver)
    if name.startswith("GREATER at two scales") and "float" not in name:
        assert np.mean(*(actual[key] != expected[key] for key in expected)) < 0.001
    else:
        assert_same(actual, expected, STEPS_FROM_LITERT.get(name, 0))


def test_mutated_files_are_imported_or_refused(tmp_path):
    rng, refused = random.Random(0), 0
    originals = [CASES[name]()[0].bytes() for name in list(CASES)[::3]]
    for _ in range(800):
        content = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 4)):
            content[rng.randrange(len(content))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        (tmp_path / "mutated.tflite").write_bytes(content)
        try:
            importers.load(tmp_path / "mutated.tflite")
        except InputError:
            refused += 1
    assert 100 < refused < 800
