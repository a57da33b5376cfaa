"""Running, verifying and benchmarking a build on a device."""

from crossnn.measure.runner import run

__all__ = ["run"]
