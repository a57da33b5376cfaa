"""Running, verifying and benchmarking a build on a device."""

from crossnn.measure.benchmark import bench
from crossnn.measure.results import Benchmark, Verification
from crossnn.measure.runner import run
from crossnn.measure.verification import verify

__all__ = ["Benchmark", "Verification", "bench", "run", "verify"]
