import numpy as np
import pytest

from tests.importers.onnx import onnx_models


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    onnx_models.rng = np.random.default_rng(4)
