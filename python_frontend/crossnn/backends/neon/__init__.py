"""The NEON backend, for AArch64 and ARMv7. docs/neon.md explains how its kernels work."""

from collections.abc import Sequence

from crossnn.backends.base import Context, KernelBackend
from crossnn.backends.neon import floating, general, integer
from crossnn.backends.steps import Step
from crossnn.workloads.kinds import Workload


class NeonBackend(KernelBackend):
    """Gives each workload to its cheapest kernel, and fuses neighbours where the kernels chosen allow."""

    def steps(self, workloads: Sequence[Workload], context: Context) -> list[Step]:
        return super().steps(workloads, context)


BACKEND = NeonBackend("neon", [*integer.KERNELS, *floating.KERNELS, *general.KERNELS])
