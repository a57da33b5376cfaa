"""8-bit convolution, depthwise and matrix kernels."""

from typing import Any

from crossnn.backends.base import Kernel

KERNELS: tuple[Kernel[Any], ...] = ()
