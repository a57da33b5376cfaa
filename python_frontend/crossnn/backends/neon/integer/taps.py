"""Three ways to multiply eight channels by the taps of a depthwise window, each with the layout of its weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from crossnn.backends.neon.assembler import Vector
from crossnn.backends.neon.integer import operands
from crossnn.backends.neon.integer.instructions import HALVES, IntegerRoutine
from crossnn.targets import Machine
from crossnn.tensors import Array
from crossnn.workloads.kinds import Depthwise

T = TypeVar("T")

Sums = Sequence[Sequence[Sequence[Vector]]]
"""sums[output column][output row] is two vectors."""


class Source(Protocol):
    """Where the operands come from. Columns count from the first of the current output columns' windows."""

    routine: IntegerRoutine

    def column(self, output: int, tap: int) -> int:
        """The input column that an output column's window has at this horizontal tap."""

    def load(self, row: int, column: int, high_of: Vector | None = None) -> Vector:
        """Eight channels of an input pixel, or of padding."""

    def remembered(self, key: tuple[int, int], make: Callable[[], T]) -> T:
        """What `make` returns for this (row, column), made only once while neighbouring windows need it."""

    def weights(self, offset: int, size: int = 16) -> Vector: ...

    def bias(self, vector: int, into: Vector | None = None) -> Vector:
        """In the given register, or else in one that must not be changed."""


def _window(workload: Depthwise, channels: Array) -> Array:
    """The weights less their zero points, as [blocks, 8 channels, rows, columns]."""
    return operands.centred_weights(workload)[channels].reshape(*channels.shape, *workload.window.size)


def _start(source: Source, sums: Sums) -> None:
    for output in sums:
        for row in output:
            for vector, register in enumerate(row):
                source.bias(vector, register)


class Taps(ABC):
    name: str

    def refusal(self, workload: Depthwise) -> str | None:
        return "the weights have a zero point" if operands.weight_zero_points(workload).any() else None

    def rows_at_once(self, workload: Depthwise) -> int:
        return 1

    @abstractmethod
    def cycles(self, workload: Depthwise, machine: Machine) -> float:
        """For the sums of eight outputs."""

    @abstractmethod
    def pack(self, workload: Depthwise, channels: Array) -> Array:
        """The weights of each block of eight channels."""

    @abstractmethod
    def accumulate(self, source: Source, workload: Depthwise, sums: Sums) -> None: ...


class DotTaps(Taps):
    """SDOT down the columns. Zips bring four rows of a channel into one lane, and three windows then share them.

    Where a lane has room for the row below the window too, a second output row comes from the same lanes, with the
    weights moved down.
    """

    name = "dot"

    def rows_at_once(self, workload: Depthwise) -> int:
        window = workload.window
        return 2 if window.dilation[0] == 1 and window.stride[0] <= -window.size[0] % 4 else 1

    def cycles(self, workload: Depthwise, machine: Machine) -> float:
        height, width = workload.window.size
        zips = 4 * min(workload.window.stride[1], width) / self.rows_at_once(workload)
        return -(-height // 4) * (2 * width + zips) / (2 if machine.cpu.pipeline == "a76" else 1)

    def pack(self, workload: Depthwise, channels: Array) -> Array:
        (height, width), stride = workload.window.size, workload.window.stride[0]
        moved = [
            np.pad(_window(workload, channels), [(0, 0), (0, 0), (down, -height % 4 - down), (0, 0)])
            for down in range(0, self.rows_at_once(workload) * stride, stride)
        ]
        # From [output row, block, channel, four rows, row, column] to the order of use.
        split = np.stack(moved).reshape(len(moved), len(channels), 8, -1, 4, width)
        return split.transpose(1, 3, 5, 0, 2, 4).astype(np.int8)

    def _lanes(self, source: Source, rows: range, column: int) -> list[Vector]:
        def transpose() -> list[Vector]:
            zip_, loaded = source.routine.interleave, [source.load(row, column) for row in rows]
            pairs = [zip_("zip1", "16b", loaded[at], loaded[at : at + 2][-1]) for at in range(0, len(rows), 2)]
            return [zip_(half, "8h", pairs[0], pairs[-1]) for half in ("zip1", "zip2")]

        return source.remembered((rows[0], column), transpose)

    def accumulate(self, source: Source, workload: Depthwise, sums: Sums) -> None:
        _start(source, sums)
        (height, width), out_rows = workload.window.size, len(sums[0])
        in_rows = range(height + (out_rows - 1) * workload.window.stride[0])
        for group, top in enumerate(range(0, height, 4)):
            for tap in range(width):
                first = (group * width + tap) * self.rows_at_once(workload) * 32
                for row, vector in np.ndindex(out_rows, 2):
                    weights = source.weights(first + 32 * row + 16 * vector)
                    for at, output in enumerate(sums):
                        lanes = self._lanes(source, in_rows[top : top + 4], source.column(at, tap))
                        source.routine.emit(f"sdot {output[row][vector]}.4s, {lanes[vector]}.16b, {weights}.16b")


class PairedTaps(Taps):
    """Two taps' products are summed in 16 bits before they are widened. A register of ARMv7's holds both."""

    name = "paired"

    @staticmethod
    def _pairs(workload: Depthwise) -> list[list[tuple[int, int]]]:
        """(row, column): down the columns of each two rows, and then along the last row."""
        height, width = workload.window.size
        taps = [(top + i, x) for top in range(0, height - 1, 2) for x in range(width) for i in (0, 1)]
        taps += [(height - 1, x) for x in range(width) if height % 2]
        return [taps[at : at + 2] for at in range(0, len(taps), 2)]

    def refusal(self, workload: Depthwise) -> str | None:
        lowest = self.pack(workload, np.arange(workload.output.shape[3])[None]) == -128
        return super().refusal(workload) or (
            "two products could overflow 16 bits" if lowest.all(axis=2).any() else None
        )

    def cycles(self, workload: Depthwise, machine: Machine) -> float:
        instructions = sum(len(pair) + 2 for pair in self._pairs(workload))
        return instructions / (2 if machine.cpu.pipeline in ("a72", "a76") else 1)

    def pack(self, workload: Depthwise, channels: Array) -> Array:
        window = _window(workload, channels).astype(np.int8)
        pairs = [[window[:, :, y, x] for y, x in pair] for pair in self._pairs(workload)]
        return np.stack([np.stack([*pair, np.zeros_like(pair[0])][:2], axis=1) for pair in pairs], axis=1)

    def _inputs(self, source: Source, pair: Sequence[tuple[int, int]], at: int) -> list[str]:
        places = [(row, source.column(at, tap)) for row, tap in pair]
        if source.routine.armv7 and places[0][0] != places[-1][0]:
            both = source.remembered(places[0], lambda: source.load(*places[1], source.load(*places[0])))
            return [both.d, both.high]
        vectors = [source.remembered(place, lambda place=place: source.load(*place)) for place in places]  # type: ignore[misc]
        return [vector.d if vector.armv7 else f"{vector}.8b" for vector in vectors]

    def accumulate(self, source: Source, workload: Depthwise, sums: Sums) -> None:
        routine = source.routine
        for index, pair in enumerate(self._pairs(workload)):
            if routine.armv7:
                both = source.weights(16 * index)
                weights, mnemonics = [both.d, both.high], ("vmull.s8 {}", "vmlal.s8 {}")
            else:
                weights = [f"{source.weights(16 * index + 8 * i, 8)}.8b" for i in range(len(pair))]
                mnemonics = ("smull {}.8h", "smlal {}.8h")
            for at, [output] in enumerate(sums):
                products = routine.vector()
                for mnemonic, inputs, factors in zip(mnemonics, self._inputs(source, pair, at), weights, strict=False):
                    routine.emit(f"{mnemonic.format(products)}, {inputs}, {factors}")
                for vector, (half, total) in enumerate(zip(HALVES, output, strict=True)):
                    routine.update(f"add_wide_{half}", total, total if index else source.bias(vector), products)


class WideTaps(Taps):
    """Inputs and weights are widened to 16 bits, which leaves room for the weights' zero point."""

    name = "wide"

    def refusal(self, workload: Depthwise) -> str | None:
        return None

    def cycles(self, workload: Depthwise, machine: Machine) -> float:
        height, width = workload.window.size
        return 2 * height * width + (0 if machine.cpu.pipeline in ("a72", "a76") else height + 2)

    def pack(self, workload: Depthwise, channels: Array) -> Array:
        return _window(workload, channels).transpose(0, 2, 3, 1)

    def _inputs(self, source: Source, row: int, column: int) -> Vector:
        return source.remembered((row, column), lambda: source.routine.compute("widen_low", source.load(row, column)))

    def accumulate(self, source: Source, workload: Depthwise, sums: Sums) -> None:
        _start(source, sums)
        for index, (row, tap) in enumerate(np.ndindex(workload.window.size)):
            weights = source.weights(16 * index)
            for at, [output] in enumerate(sums):
                inputs = self._inputs(source, row, source.column(at, tap))
                for half, total in zip(HALVES, output, strict=True):
                    source.routine.update(f"multiply_add16_{half}", total, inputs, weights)
