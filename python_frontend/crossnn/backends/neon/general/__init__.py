"""NEON kernels for everything but convolutions and matrix products."""

from crossnn.backends.neon.general import elementwise, movement, reductions, resize

KERNELS = (*elementwise.KERNELS, *movement.KERNELS, *reductions.KERNELS, *resize.KERNELS)
