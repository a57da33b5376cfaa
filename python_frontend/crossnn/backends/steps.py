"""Steps: what backends return. They are plain records, which the planner places and `codegen` renders."""

from dataclasses import dataclass
from typing import Any

from crossnn.tensors import Tensor
from crossnn.workloads.kinds import Workload

ALIGNMENT = 16
"""Every operand starts at a multiple of this; scratch, and packed weights over 1 KiB, at a multiple of 64."""

OVERREAD = 64
"""A kernel may read, but never write, this many bytes past the end of an operand."""


@dataclass(frozen=True, eq=False)
class DeviceTensor(Tensor):
    """A tensor in another processor's memory, which its backend plans."""


@dataclass(frozen=True)
class Assembly:
    """A function in assembly. `codegen` adds the label and the directives around `text`, and keeps the symbol private.

    The same symbol must mean the same text for a machine. On ARMv7 the text is in the ARM instruction set.
    """

    symbol: str
    text: str


@dataclass(frozen=True)
class Code:
    """A kernel specialized by constants. Steps with equal code share one function:

    void kernel(void *const *operands, size_t begin, size_t end, void *scratch)

    `operands` points at the step's inputs and then its outputs. The call does the units [begin, end) of its work.
    """

    body: str
    includes: tuple[str, ...] = ()
    """Shipped headers, such as "kernels_c/pool.h"."""
    declarations: tuple[str, ...] = ()
    """File-scope C that the body needs: prototypes, static functions and tables. Equal texts are written once."""
    assembly: tuple[Assembly, ...] = ()
    own_file: bool = False
    """For C from outside crossnn, whose names might clash with those of other kernels."""


@dataclass(frozen=True)
class View:
    """A step has nothing to do if the planner can place `part` at this byte offset within `whole`."""

    part: Tensor
    whole: Tensor
    offset: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """One entry of a compiled model's table.

    Operands are the workloads' tensors, or ones the backend makes: constants for packed weights, and plain tensors
    for results in a private layout that pass between its own steps. Outputs never overlap inputs.
    """

    backend: str
    kernel: str
    workloads: tuple[Workload, ...]
    """What it computes, or helps to compute."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    code: Code
    work: int = 1
    """Independent units, of about equal cost. Threads take even shares; results must not depend on the split."""
    cycles: int = 0
    """A rough cost on one core, from which the runtime decides how many threads are worth waking."""
    scratch_bytes: int = 0
    """For each thread. It holds nothing on entry."""
    view: View | None = None
    command: Any = None
    """For a step on another processor: what its driver is to do, in place of `code`."""

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for workload in self.workloads for name in workload.layers))
