"""Backends: they claim workloads and return steps."""
