"""One assembly function in the making: its registers, pointers, loops, loads and stores, for AArch64 and ARMv7."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from crossnn.backends.neon.assembler.registers import FIRST_VIRTUAL, Vector, allocate
from crossnn.backends.neon.assembler.scheduling import schedule
from crossnn.backends.steps import Assembly
from crossnn.targets import Machine

_SIZE_LETTERS = {1: "b", 2: "h", 4: "s", 8: "d", 16: "q"}
_ARMV7_SAVED_BYTES = 9 * 4 + 8 * 8
_ENTRY = {
    "aarch64": ["stp d8, d9, [sp, #-64]!", *(f"stp d{n}, d{n + 1}, [sp, #{8 * (n - 8)}]" for n in (10, 12, 14))],
    "armv7": ["push {r4-r11, lr}", "vpush {d8-d15}"],
}
_EXIT = {
    "aarch64": [*(f"ldp d{n}, d{n + 1}, [sp, #{8 * (n - 8)}]" for n in (10, 12, 14)), "ldp d8, d9, [sp], #64", "ret"],
    "armv7": ["vpop {d8-d15}", "pop {r4-r11, pc}"],
}


@dataclass(eq=False)
class Pointer:
    """An address. Moving it costs nothing: its register catches up when an offset is out of reach, or a loop ends."""

    register: str
    lag: int = 0

    def advance(self, size: int) -> None:
        self.lag += size


class Routine:
    """A function of up to eight pointer or size_t arguments, which are in the registers `arguments`.

    Instructions may be reordered, so they must not use the flags, nor load what the routine stores. A register that
    carries a value from one pass of a loop to the next must be written before the loop.
    """

    def __init__(self, machine: Machine, arguments: int) -> None:
        self.arch, self.pipeline = machine.arch, machine.cpu.pipeline
        self.armv7 = machine.arch == "armv7"
        self.splits_loads = not self.armv7 and self.pipeline in ("a53", "a55")
        self._general_letter = "r" if self.armv7 else "x"
        self.arguments = [f"{self._general_letter}{n}" for n in range(arguments)]
        self._numbers, self._labels = itertools.count(FIRST_VIRTUAL), itertools.count(1)
        self._lines: list[str] = []
        self._loops: list[tuple[int, int]] = []
        self._limits: dict[int, int] = {}
        self._pointers: list[Pointer] = []
        if self.armv7:
            self.emit(*(f"ldr r{n}, [sp, #{_ARMV7_SAVED_BYTES + 4 * (n - 4)}]" for n in range(4, arguments)))

    def emit(self, *instructions: str) -> None:
        self._lines += instructions

    def vector(self, below: int = 32) -> Vector:
        """A new register. Some by-lane operands must be in the first 4, 8 or 16 vector registers: say so in `below`."""
        vector = Vector(next(self._numbers), self.armv7)
        if below < 32:
            self._limits[vector.number] = below
        return vector

    def general(self) -> str:
        return f"{self._general_letter}{next(self._numbers)}"

    def copy(self, register: str) -> str:
        """A new general register with the value of this one."""
        self.emit(f"mov {(copy := self.general())}, {register}")
        return copy

    def constant(self, value: int) -> str:
        """A new general register that holds these 32 bits."""
        register, (high, low) = self.general(), divmod(value & 0xFFFFFFFF, 1 << 16)
        self.emit(f"{'movw' if self.armv7 else 'mov'} {register}, #{low}")
        if high:
            self.emit(f"movt {register}, #{high}" if self.armv7 else f"movk {register}, #{high}, lsl #16")
        return register

    def splat(self, value: int, bits: int) -> Vector:
        """A new vector with this integer, or these bits of a float, in every lane."""
        source, vector = self.constant(value & ((1 << bits) - 1)), self.vector()
        lanes = f"{128 // bits}{_SIZE_LETTERS[bits // 8]}"
        self.emit(f"vdup.{bits} {vector}, {source}" if self.armv7 else f"dup {vector}.{lanes}, w{source[1:]}")
        return vector

    def add(self, register: str, amount: int) -> None:
        """Adds any constant, in as many pieces as the instruction set's immediates need."""
        mnemonic, rest = ("add", amount) if amount > 0 else ("sub", -amount)
        if rest >> 24 and not self.armv7:
            self.emit(f"{mnemonic} {register}, {register}, {self.constant(rest)}")
            return
        while rest:
            lowest = (rest & -rest).bit_length() - 1
            piece = rest & (0xFF << (lowest & ~1) if self.armv7 else 0xFFF << lowest // 12 * 12)
            self.emit(f"{mnemonic} {register}, {register}, #{piece}")
            rest -= piece

    def pointer(self, register: str) -> Pointer:
        """Takes the register over, and changes it."""
        self._pointers.append(pointer := Pointer(register))
        return pointer

    def fork(self, pointer: Pointer, offset: int = 0) -> Pointer:
        """A new pointer, `offset` bytes on from this one."""
        forked = self.pointer(self.copy(pointer.register))
        forked.advance(pointer.lag + offset)
        return forked

    def settle(self, pointer: Pointer, offset: int = 0) -> str:
        """Makes the pointer's register hold the address at `offset`, for an instruction that takes no offset."""
        self.add(pointer.register, pointer.lag + offset)
        pointer.lag = -offset
        return pointer.register

    @contextmanager
    def loop(self, count: int | str) -> Iterator[None]:
        """Repeats the body: a constant number of times, or as a register says, which it counts down. At least once.

        Pointers that the body advances move on by that much in every pass.
        """
        if count == 1:
            yield
            return
        counter = count if isinstance(count, str) else self.constant(count)
        label, start, lags = next(self._labels), len(self._lines), {p: p.lag for p in self._pointers}
        self.emit(f"{label}:")
        yield
        for pointer, lag in lags.items():
            self.add(pointer.register, pointer.lag - lag)
            pointer.lag = lag
        self.emit(f"subs {counter}, {counter}, #1", f"{'bne' if self.armv7 else 'b.ne'} {label}b")
        self._loops.append((start, len(self._lines) - 1))

    def _access(self, action: str, register: str, size: int, pointer: Pointer, offset: int) -> None:
        """An AArch64 load (ld) or store (st)."""
        distance = pointer.lag + offset
        if distance % size == 0 and 0 <= distance < 4096 * size:
            self.emit(f"{action}r {register}, [{pointer.register}, #{distance}]")
        elif -256 <= distance < 256:
            self.emit(f"{action}ur {register}, [{pointer.register}, #{distance}]")
        else:
            self.emit(f"{action}r {register}, [{self.settle(pointer, offset)}]")

    def _stream(self, action: str, vector: Vector, size: int, pointer: Pointer, offset: int, start: int = 0) -> None:
        """An ARMv7 load (vld1) or store (vst1), which has no offset but steps on to the next bytes."""
        half = vector.half(start // 8)
        data = {16: f"{half}, {vector.half(1)}", 8: half}.get(size, f"{half}[{start % 8 // size}]")
        self.emit(f"{action}.{8 if size >= 8 else 8 * size} {{{data}}}, [{self.settle(pointer, offset)}]!")
        pointer.lag -= size

    def load(
        self, pointer: Pointer, offset: int = 0, size: int = 16, into: Vector | None = None, split: bool = True
    ) -> Vector:
        """Loads 1, 2, 4, 8 or 16 bytes, at any alignment, into the low end of a vector.

        On the A53 and A55, half of a whole vector goes through a general register, as those pieces can issue beside
        arithmetic. Pass `split=False` where there is none to hide them behind.
        """
        vector = into or self.vector()
        if self.armv7:
            self._stream("vld1", vector, size, pointer, offset)
        elif size == 16 and split and self.splits_loads:
            self._access("ld", vector.d, 8, pointer, offset)
            self.load_high(vector, pointer, offset + 8)
        else:
            self._access("ld", f"{_SIZE_LETTERS[size]}{vector.number}", size, pointer, offset)
        return vector

    def load_high(self, vector: Vector, pointer: Pointer, offset: int = 0) -> None:
        """Loads 8 bytes into the upper half of a vector, after its lower half."""
        if self.armv7:
            self._stream("vld1", vector, 8, pointer, offset, 8)
        elif self.splits_loads:
            self._access("ld", high := self.general(), 8, pointer, offset)
            self.emit(f"mov {vector}.d[1], {high}")
        else:
            self.emit(f"ld1 {{{vector}.d}}[1], [{self.settle(pointer, offset)}]")

    def store(self, vector: Vector, pointer: Pointer, offset: int = 0, size: int = 16, start: int = 0) -> None:
        """Stores exactly `size` bytes of a vector, from 1 to 16, from its byte `start`, which is 0 or 8."""
        offset -= start
        for piece in (piece for piece in (16, 8, 4, 2, 1) if size & piece):
            letter = _SIZE_LETTERS[piece]
            if self.armv7:
                self._stream("vst1", vector, piece, pointer, offset + start, start)
            elif start:
                address = self.settle(pointer, offset + start)
                self.emit(f"st1 {{{vector}.{letter}}}[{start // piece}], [{address}]")
            else:
                self._access("st", f"{letter}{vector.number}", piece, pointer, offset)
            start += piece

    def prefetch(self, pointer: Pointer, offset: int) -> None:
        """Asks for a cache line. The address need not be valid."""
        if not (-4096 < pointer.lag + offset < 4096 if self.armv7 else 0 <= pointer.lag + offset < 32768):
            pointer = Pointer(self.copy(pointer.register), pointer.lag)
            self.settle(pointer, offset)
        address = f"[{pointer.register}, #{(pointer.lag + offset) & ~7}]"
        self.emit(f"pld {address}" if self.armv7 else f"prfm pldl1keep, {address}")

    def finish(self, name: str) -> Assembly:
        """Allocates and schedules. The symbol is the name and a hash of the code, so equal routines are shared."""
        lines, loops, limits = tuple(self._lines), tuple(self._loops), tuple(self._limits.items())
        text = _finish(self.arch, self.pipeline, len(self.arguments), lines, loops, limits)
        return Assembly(f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}", text)


@lru_cache(maxsize=256)
def _finish(
    arch: str,
    pipeline: str,
    arguments: int,
    lines: tuple[str, ...],
    loops: tuple[tuple[int, int], ...],
    limits: tuple[tuple[int, int], ...],
) -> str:
    def is_border(line: str) -> bool:
        return line.endswith(":") or line.startswith(("bne ", "b.ne "))

    body: list[str] = []
    for border, block in itertools.groupby(allocate(arch, lines, loops, arguments, dict(limits)), is_border):
        written = list(block)
        body += written if border else schedule(pipeline, arch == "armv7", written)
    return "".join(f"{line}\n" if line.endswith(":") else f"    {line}\n" for line in _ENTRY[arch] + body + _EXIT[arch])
