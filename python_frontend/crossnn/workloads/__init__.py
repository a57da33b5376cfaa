"""Workloads, and the lowering of layers to them."""

from crossnn.workloads.kinds import copy_whole
from crossnn.workloads.lowering import lower

__all__ = ["copy_whole", "lower"]
