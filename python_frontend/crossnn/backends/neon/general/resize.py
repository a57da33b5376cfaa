"""Bilinear resizing."""

from typing import Any

from crossnn.backends.base import Context, Kernel
from crossnn.backends.c.resize import resize_terms
from crossnn.backends.neon.general.steps import BLOCK, BYTES, FLOATS, NEEDS_NEON, make_step, type_refusal
from crossnn.backends.steps import Step
from crossnn.workloads.kinds import Resize


def _resize(workload: Resize, context: Context) -> list[Step]:
    (body, taps), x, output = resize_terms(workload), workload.input, workload.output
    body += "neon_resize(r, operands[0], operands[1], operands[2], begin, end, scratch);"
    work, scratch = output.shape[0] * output.shape[1], 4 * (x.shape[2] * x.shape[3] + BLOCK)
    cycles = 2 * output.info.size
    return [make_step(workload, "resize", "resize", body, [x, taps], work=work, cycles=cycles, scratch_bytes=scratch)]


KERNELS: list[Kernel[Any]] = [
    Kernel(
        name="resize",
        summary="floats, int8 and uint8",
        workload=Resize,
        emit=_resize,
        refusal=lambda workload, context: type_refusal([workload.input], (*FLOATS, *BYTES), context),
        features=NEEDS_NEON,
    )
]
