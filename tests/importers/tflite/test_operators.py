"""Each operator in each type, against LiteRT's reference kernels."""

import random

import pytest

from crossnn import InputError, importers, reference
from tests.importers.tflite.checking import assert_same
from tests.importers.tflite.operator_cases import CASES
from tests.support.tflite_models import run_litert


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    model, inputs = CASES[name]()
    network = importers.load(model.save(tmp_path / "model.tflite"))
    assert_same(reference.evaluate(network, inputs), run_litert(model.bytes(), inputs))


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
