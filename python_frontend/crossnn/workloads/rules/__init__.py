"""How each layer is lowered, by family."""

from crossnn.workloads.rules import convolution, dense, elementwise, movement, pooling, reduction  # noqa: F401
from crossnn.workloads.rules.registry import rule_for

__all__ = ["rule_for"]
