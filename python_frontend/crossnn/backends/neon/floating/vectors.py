"""Float arithmetic for the assembly generators, the same for float32 and float16, AArch64 and ARMv7."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossnn.backends.neon.assembler import Pointer, Routine, Vector
from crossnn.targets import Machine
from crossnn.tensors import Array, Tensor
from crossnn.workloads.kinds import Add, Clamp, Filter, MatMul

VECTOR_BYTES = 16
LINE_BYTES = 64
UNCLAMPED = Clamp()

_ARMV7_MNEMONICS = {"fmla": "vmla", "fmls": "vmls", "fmul": "vmul", "fadd": "vadd", "fsub": "vsub"}
_ARMV7_MNEMONICS |= {"fmax": "vmax", "fmin": "vmin"}


def type_refusal(tensor: Tensor, machine: Machine) -> str | None:
    if tensor.dtype == np.float16:
        return None if "fp16" in machine.features else f"{machine.cpu.name} has no float16 arithmetic"
    return None if tensor.dtype == np.float32 else f"{tensor.dtype} is neither float32 nor float16"


def filter_refusal(workload: Filter, machine: Machine) -> str | None:
    constant = all(tensor is None or tensor.value is not None for tensor in (workload.weights, workload.bias))
    return type_refusal(workload.input, machine) or (None if constant else "the weights are not constant")


def bias_values(bias: Tensor | None, channels: int, like: Tensor) -> Array:
    return np.zeros(channels, like.dtype) if bias is None or bias.value is None else bias.value.ravel()


def vectors_in(size: int) -> int:
    """How many vectors hold this many bytes."""
    return -(-size // VECTOR_BYTES)


@dataclass(frozen=True)
class Epilogue:
    """What happens to a sum on its way out: a clamp, then perhaps a residual is added and it is clamped again."""

    clamp: Clamp = UNCLAMPED
    residual: bool = False
    final_clamp: Clamp = UNCLAMPED

    @classmethod
    def of(cls, workload: Filter | MatMul, add: Add | None = None) -> "Epilogue":
        return cls(workload.clamp, add is not None, add.clamp if add else UNCLAMPED)

    @property
    def bounds(self) -> list[float]:
        every = (self.clamp.low, self.clamp.high, self.final_clamp.low, self.final_clamp.high)
        return [bound for bound in every if math.isfinite(bound)]

    @property
    def operations(self) -> int:
        """For each vector of results."""
        return len(self.bounds) + self.residual

    def c_fields(self) -> dict[str, Any]:
        """A `float_epilogue` of kernels_neon/float_vectors.h."""
        first, final = self.clamp, self.final_clamp
        bounds = {"low": first.low, "high": first.high, "final_low": final.low, "final_high": final.high}
        return {name: float(bound) for name, bound in bounds.items()} | {"residual": int(self.residual)}


@dataclass(frozen=True)
class Result:
    """A vector of sums, and the bytes of the output that it is for."""

    vector: Vector
    offset: int
    size: int = VECTOR_BYTES


class FloatRoutine(Routine):
    def __init__(self, machine: Machine, arguments: int, itemsize: int) -> None:
        super().__init__(machine, arguments)
        self.itemsize = itemsize
        self._letter = "s" if itemsize == 4 else "h"
        self._arrangement = f"{VECTOR_BYTES // itemsize}{self._letter}"
        self._bounds: dict[float, Vector] = {}
        self.moves_are_cheaper = self.armv7 or self.splits_loads
        """Than loads. Out of order, a load leaves the NEON pipes to the multiplies."""

    def pointers_from(self, array: str, count: int) -> list[Pointer]:
        registers = [self.general() for _ in range(count)]
        self.emit(*(f"ldr {r}, [{array}, #{at * (4 if self.armv7 else 8)}]" for at, r in enumerate(registers)))
        return [self.pointer(register) for register in registers]

    @contextmanager
    def repeat(self, count: int, steps: Mapping[Pointer, int]) -> Iterator[None]:
        """A loop in which pointers move by these steps. After it they are back where they started."""
        with self.loop(count):
            yield
            for pointer, step in steps.items():
                pointer.advance(step)
        for pointer, step in steps.items():
            pointer.advance(-count * step)

    def over_channels(self, whole: int, rest: int, steps: Mapping[Pointer, int]) -> Iterator[int]:
        """Has the caller write a loop over `whole` vectors, and then code for `rest` bytes. It yields their sizes."""
        if whole:
            with self.repeat(whole, steps):
                yield VECTOR_BYTES
        if rest:
            for pointer, step in steps.items():
                pointer.advance(whole * step)
            yield rest
            for pointer, step in steps.items():
                pointer.advance(-whole * step)

    def lane_vector(self) -> Vector:
        """A new register whose lanes can each multiply a whole vector."""
        return self.vector(below=8 if self.armv7 else 16 if self.itemsize == 2 else 32)

    def operate(
        self, mnemonic: str, left: Vector, right: Vector, into: Vector | None = None, lane: int | None = None
    ) -> Vector:
        """Takes AArch64's mnemonics. With `lane`, that one element of `right` stands for them all."""
        result = into or self.vector()
        if self.armv7:
            operand = right if lane is None else f"{right.half(lane // 2)}[{lane % 2}]"
            self.emit(f"{_ARMV7_MNEMONICS[mnemonic]}.f32 {result}, {left}, {operand}")
        else:
            operand = f"{right}.{self._arrangement}" if lane is None else f"{right}.{self._letter}[{lane}]"
            self.emit(f"{mnemonic} {result}.{self._arrangement}, {left}.{self._arrangement}, {operand}")
        return result

    def duplicate(self, source: Vector) -> Vector:
        copy = self.vector()
        self.emit(f"vmov {copy}, {source}" if self.armv7 else f"mov {copy}.16b, {source}.16b")
        return copy

    def copies(self, pointer: Pointer, offset: int, count: int) -> list[Vector]:
        """One vector from memory, in `count` registers."""
        first, moves = self.load(pointer, offset), self.moves_are_cheaper
        return [first, *(self.duplicate(first) if moves else self.load(pointer, offset) for _ in range(count - 1))]

    def add_widened(self, halves: Vector, low: Vector, high: Vector) -> None:
        """Adds eight float16 values, which it destroys, to two vectors of float32."""
        first = self.vector()
        self.emit(f"fcvtl {first}.4s, {halves}.4h", f"fcvtl2 {halves}.4s, {halves}.8h")
        self.emit(f"fadd {low}.4s, {low}.4s, {first}.4s", f"fadd {high}.4s, {high}.4s, {halves}.4s")

    def narrow(self, low: Vector, high: Vector, into: Vector) -> None:
        self.emit(f"fcvtn {into}.4h, {low}.4s", f"fcvtn2 {into}.8h, {high}.4s")

    def _bits(self, value: float) -> int:
        with np.errstate(over="ignore"):
            return int(np.array(value, f"f{self.itemsize}").view(f"u{self.itemsize}"))

    def filled(self, value: float) -> Vector:
        return self.splat(self._bits(value), 8 * self.itemsize) if value else self.cleared(self.vector())

    def cleared(self, zero: Vector) -> Vector:
        self.emit(f"vmov.i32 {zero}, #0" if self.armv7 else f"movi {zero}.4s, #0")
        return zero

    def lanes(self, values: Sequence[float]) -> Vector:
        """A vector that starts with these values. AArch64 only."""
        vector = self.lane_vector()
        for lane, value in enumerate(values):
            self.emit(f"mov {vector}.{self._letter}[{lane}], w{self.constant(self._bits(value))[1:]}")
        return vector

    def keep_bounds(self, epilogue: Epilogue) -> None:
        """Holds the clamps' bounds in registers from here on. Otherwise `write` makes them each time."""
        self._bounds = {bound: self.filled(bound) for bound in dict.fromkeys(epilogue.bounds)}

    def write(
        self, results: Sequence[Result], epilogue: Epilogue, output: Pointer, residual: Pointer | None = None
    ) -> None:
        """Runs the epilogue, and stores."""

        def clamp(bounds: Clamp) -> None:
            for mnemonic, value in (("fmax", bounds.low), ("fmin", bounds.high)):
                if math.isfinite(value):
                    limit = self._bounds.get(value) or self.filled(value)
                    for result in results:
                        self.operate(mnemonic, result.vector, limit, result.vector)

        clamp(epilogue.clamp)
        if epilogue.residual:
            assert residual is not None
            for result in results:
                self.operate("fadd", result.vector, self.load(residual, result.offset), result.vector)
            clamp(epilogue.final_clamp)
        for result in results:
            self.store(result.vector, output, result.offset, result.size)
