"""Backends: they claim workloads and return steps."""

from crossnn.backends.assignment import Assignment, assign, context_for
from crossnn.backends.base import Backend, Context, Kernel, KernelBackend
from crossnn.backends.registry import backend_names, find_backend, preference

__all__ = [
    "Assignment",
    "Backend",
    "Context",
    "Kernel",
    "KernelBackend",
    "assign",
    "backend_names",
    "context_for",
    "find_backend",
    "preference",
]
