"""What the kernels of this package share."""

from collections.abc import Iterable, Sequence

from crossnn.backends.base import Context
from crossnn.backends.steps import Code, Step, View
from crossnn.tensors import Tensor
from crossnn.workloads.kinds import Workload

BLOCK = 16
"""Elements that a kernel takes at once, as in kernels_neon/general/blocks.h."""

NEEDS_NEON = frozenset({"neon"})
FLOATS = ("float32", "float16")
BYTES = ("int8", "uint8")


def blocks(elements: int) -> int:
    return -(-elements // BLOCK)


def type_refusal(tensors: Iterable[Tensor], accepted: Sequence[str], context: Context) -> str | None:
    for name in (tensor.dtype.name for tensor in tensors):
        if name not in accepted or (name == "float16" and context.machine.arch != "aarch64"):
            return f"{name} is not vectorized"
    return None


def make_step(
    workload: Workload,
    kernel: str,
    header: str,
    body: str,
    inputs: Sequence[Tensor],
    *,
    work: int,
    cycles: int,
    scratch_bytes: int = 0,
    view: View | None = None,
) -> Step:
    return Step(
        backend="neon",
        kernel=kernel,
        workloads=(workload,),
        inputs=tuple(inputs),
        outputs=workload.outputs,
        code=Code(body, includes=(f"kernels_neon/general/{header}.h",)),
        work=work,
        cycles=cycles,
        scratch_bytes=scratch_bytes,
        view=view,
    )
