"""Virtual registers, and their mapping to real ones. Nothing is spilled: a generator picks tiles that fit."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

FIRST_VIRTUAL = 100

_VIRTUAL = re.compile(r"\b([vqdshbxwr])(\d{3,})\b")
_PARTS_ON_ARMV7 = {"q": 1, "d": 2, "s": 4}

# x18 belongs to the platform, and x19 onwards would have to be saved.
_GENERAL = {"aarch64": range(18), "armv7": [*range(13), 14]}
_VECTORS = {"aarch64": range(32), "armv7": range(16)}


class OutOfRegisters(AssertionError):
    """More values are live at once than the machine has registers."""


@dataclass(frozen=True)
class Vector:
    """A virtual 128-bit register. It prints as v100 on AArch64, ready for an arrangement, and as q100 on ARMv7."""

    number: int
    armv7: bool

    def __str__(self) -> str:
        return self.q if self.armv7 else f"v{self.number}"

    @property
    def q(self) -> str:
        return f"q{self.number}"

    @property
    def d(self) -> str:
        """The low half."""
        return self.half(0) if self.armv7 else f"d{self.number}"

    @property
    def high(self) -> str:
        return self.half(1)

    def half(self, index: int) -> str:
        """Only ARMv7 has a name for both halves."""
        return f"d{2 * self.number + index}"


def allocate(
    arch: str, lines: Sequence[str], loops: Sequence[tuple[int, int]], arguments: int, limits: Mapping[int, int]
) -> list[str]:
    """The lines on real registers. `loops` are first and last lines, inner loops first; `limits` bound some registers.

    A value lives from its first mention to its last, or to the end of a loop that it enters from outside. The register
    that has been free for longest is taken first, which leaves the scheduler the most room.
    """
    parts = _PARTS_ON_ARMV7 if arch == "armv7" else {}
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    general: set[int] = set()
    for at, line in enumerate(lines):
        for kind, digits in _VIRTUAL.findall(line):
            number = int(digits) // parts.get(kind, 1)
            first.setdefault(number, at)
            last[number] = at
            if kind in "xwr":
                general.add(number)
    for start, end in loops:
        last.update({number: end for number, at in last.items() if first[number] < start <= at < end})

    born, dying = defaultdict(list), defaultdict(list)
    for number in first:
        born[first[number]].append(number)
        dying[last[number]].append(number)
    free = {True: list(_GENERAL[arch][arguments:]), False: list(_VECTORS[arch])}
    real: dict[int, int] = {}
    for at, line in enumerate(lines):
        for number in born[at]:
            pool = free[number in general]
            fitting = next((register for register in pool if register < limits.get(number, 32)), None)
            if fitting is None:
                raise OutOfRegisters(line)
            pool.remove(fitting)
            real[number] = fitting
        for number in dying[at]:
            free[number in general].append(real[number])

    def rename(match: re.Match[str]) -> str:
        count = parts.get(match[1], 1)
        number, part = divmod(int(match[2]), count)
        return f"{match[1]}{real[number] * count + part}"

    return [_VIRTUAL.sub(rename, line) for line in lines]
