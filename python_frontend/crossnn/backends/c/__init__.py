"""The portable backend: plain C for every workload, in every type."""

from crossnn.backends.base import KernelBackend
from crossnn.backends.c import elementwise, movement, products, reductions

BACKEND = KernelBackend("c", [*products.KERNELS, *reductions.KERNELS, *elementwise.KERNELS, *movement.KERNELS])
