"""Whole graphs, optimized and compiled, against the reference on the graph as it was written."""

import pytest

from device_tests.harness import check
from device_tests.random_graphs import random_graph

SEEDS = [range(4), pytest.param(range(4, 30), marks=pytest.mark.slow)]


def graphs(seeds):
    return {f"{dtype} {seed}": random_graph(seed, dtype) for seed in seeds for dtype in ("float32", "int8", "uint8")}


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_random_graphs(device, seeds):
    # The errors of a dozen float layers add up.
    check(device, graphs(seeds), tolerance=1e-4)
