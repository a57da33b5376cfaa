"""Workloads, and the lowering of layers to them."""
