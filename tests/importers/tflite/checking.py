import numpy as np

from crossnn import reference
from tests.support.tflite_models import run_litert


def assert_same(actual, expected, steps=0):
    """Integers are exact unless `steps` is given. Floats may differ by rounding: 1e-5 of the largest value."""
    assert list(actual) == list(expected)
    for name, want in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (want.shape, want.dtype)
        assert want.size, "an empty result proves nothing"
        bound = 1e-5 * np.abs(want).max() if want.dtype.kind == "f" else steps
        np.testing.assert_allclose(actual[name].astype(np.float64), want.astype(np.float64), 0, bound, err_msg=name)


def assert_matches_litert(network, model, runs=1, **options):
    """On random inputs, with any state kept from run to run."""
    inputs = [model.random_inputs(seed) for seed in range(runs)]
    interpreter = reference.Interpreter(network)
    for values, expected in zip(inputs, run_litert(model.bytes(), inputs, **options), strict=True):
        assert_same(interpreter.run(values), expected)
