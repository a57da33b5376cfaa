"""Three ways to multiply bytes in a GEMM tile, each with the order in which it wants the weights.

A tile's sums are `sums[pixel][vector]`, a vector being four output channels. A step takes `width` inputs of each pixel.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from crossnn.backends.neon.assembler import Pointer, Vector
from crossnn.backends.neon.integer.instructions import IntegerRoutine
from crossnn.targets import Machine
from crossnn.tensors import Array

Sums = Sequence[Sequence[Vector]]


class Product(ABC):
    name: str
    granule: int
    """Runs are padded, with weights of zero, to a multiple of this."""
    instructions: float
    """For one vector of sums and four inputs."""

    def widest_step(self, machine: Machine) -> int:
        return 16

    def widths(self, run: int, machine: Machine) -> list[int]:
        """The steps that cover a run: the widest, and then narrower ones."""
        widest = self.widest_step(machine)
        whole, rest = divmod(-(-run // self.granule) * self.granule, widest)
        return [widest] * whole + [width for width in (8, 4) if rest & width]

    @abstractmethod
    def fits(self, pixels: int, vectors: int, machine: Machine) -> bool:
        """Whether there are registers for such a tile, with some to spare for the scheduler."""

    @abstractmethod
    def cycles(self, pixels: int, vectors: int, machine: Machine) -> float:
        """For four inputs of each pixel."""

    @abstractmethod
    def pack(self, weights: Array) -> Array:
        """[blocks, steps, vectors, 4 channels, width] to [blocks, steps, ..., 16 bytes], in the order of use."""

    def suiting(self, packed: Array) -> "Product":
        """The variant that is exact for these packed weights."""
        return self

    def start(self, routine: IntegerRoutine, sums: Sums, bias: Callable[[Vector, int], None]) -> None:
        for row in sums:
            for vector, register in enumerate(row):
                bias(register, vector)

    @abstractmethod
    def step(
        self, routine: IntegerRoutine, sums: Sums, width: int, pixels: Pointer, stride: int, weights: Pointer
    ) -> None:
        """Advances `weights`, but not `pixels`."""

    def finish(self, routine: IntegerRoutine, sums: Sums) -> Sums:
        return sums


def _next_weights(routine: IntegerRoutine, weights: Pointer) -> Vector:
    vector = routine.load(weights)
    weights.advance(16)
    return vector


class Dot(Product):
    """SDOT by lane: four inputs of a pixel against those of four channels."""

    name, granule, instructions = "dot", 4, 1

    def widest_step(self, machine: Machine) -> int:
        # A 64-bit load takes one free slot on the A55, and a 128-bit one three.
        return 8 if machine.cpu.pipeline == "a55" else 16

    def fits(self, pixels: int, vectors: int, machine: Machine) -> bool:
        return pixels * vectors <= 20 and pixels * (vectors + 1) <= 26

    def cycles(self, pixels: int, vectors: int, machine: Machine) -> float:
        multiplies = max(pixels * vectors, 2)
        if machine.cpu.pipeline == "a55":
            slots = 3.25 * vectors + pixels / 2
            return max(multiplies, slots) + slots / 8
        loads = vectors + pixels / 4
        return max(multiplies, loads, 4) / 2 + loads / 8

    def pack(self, weights: Array) -> Array:
        return weights.reshape(*weights.shape[:4], -1, 4).transpose(0, 1, 4, 2, 3, 5)

    def step(
        self, routine: IntegerRoutine, sums: Sums, width: int, pixels: Pointer, stride: int, weights: Pointer
    ) -> None:
        inputs: list[Vector] = []
        for lane in range(width // 4):
            for vector in range(len(sums[0])):
                factors = _next_weights(routine, weights)
                for pixel, row in enumerate(sums):
                    if pixel == len(inputs):
                        inputs.append(routine.load(pixels, pixel * stride, width))
                    routine.emit(f"sdot {row[vector]}.4s, {factors}.16b, {inputs[pixel]}.4b[{lane}]")


class Matrix(Product):
    """SMMLA: eight inputs of two pixels against those of two channels.

    Until the end, the two registers of a pair of pixels hold instead the first and the last two channels of both.
    """

    name, granule, instructions = "i8mm", 8, 0.5

    def widest_step(self, machine: Machine) -> int:
        return 8

    def fits(self, pixels: int, vectors: int, machine: Machine) -> bool:
        return pixels % 2 == 0 and pixels * vectors <= 20

    def cycles(self, pixels: int, vectors: int, machine: Machine) -> float:
        loads = vectors + pixels / 2
        return max(pixels * vectors / 2 + pixels / 4, loads, 4) / 2 + loads / 8

    def pack(self, weights: Array) -> Array:
        return weights

    def start(self, routine: IntegerRoutine, sums: Sums, bias: Callable[[Vector, int], None]) -> None:
        for vector in range(len(sums[0])):
            bias(biases := routine.vector(), vector)
            for pixel, row in enumerate(sums):
                routine.emit(f"dup {row[vector]}.2d, {biases}.d[{pixel % 2}]")

    def step(
        self, routine: IntegerRoutine, sums: Sums, width: int, pixels: Pointer, stride: int, weights: Pointer
    ) -> None:
        pairs = []
        for pixel in range(0, len(sums), 2):
            first, second = (routine.load(pixels, (pixel + i) * stride, 8) for i in (0, 1))
            pairs.append(routine.interleave("zip1", "2d", first, second))
        for vector in range(len(sums[0])):
            for half in (0, 1):
                factors = _next_weights(routine, weights)
                for row, inputs in zip(sums[half::2], pairs, strict=True):
                    routine.emit(f"smmla {row[vector]}.4s, {inputs}.16b, {factors}.16b")

    def finish(self, routine: IntegerRoutine, sums: Sums) -> Sums:
        rows: list[list[Vector]] = [[] for _ in sums]
        for pixel in range(0, len(sums), 2):
            for first, last in zip(sums[pixel], sums[pixel + 1], strict=True):
                rows[pixel].append(routine.interleave("zip1", "2d", first, last))
                rows[pixel + 1].append(routine.interleave("zip2", "2d", first, last))
        return rows


class Paired(Product):
    """Two products summed in 16 bits, then neighbouring lanes added into 32: three instructions for 16 products.

    Each channel's two lanes see only their own two of every eight inputs. So the inputs take four turns, and are
    swapped about in between, until every pair has passed every channel. Nothing is left to add across lanes at the end.
    """

    name, granule, instructions = "paired", 8, 3
    _TURNS = {16: [(0, 0), (1, 1), (3, 3), (2, 2)], 8: [(0, 1), (2, 3)]}  # noqa: RUF012
    """In each turn and half of a vector, channel c sees the pair c ^ this."""
    _SWAPS = {16: [None, "swap16", "swap32", "swap16"], 8: [None, "swap32"]}  # noqa: RUF012

    def __init__(self, in_pairs: bool = True) -> None:
        self.in_pairs = in_pairs

    def fits(self, pixels: int, vectors: int, machine: Machine) -> bool:
        return pixels * (vectors + 1) <= (12 if machine.arch == "armv7" else 21)

    def cycles(self, pixels: int, vectors: int, machine: Machine) -> float:
        sums = pixels * vectors
        if machine.cpu.pipeline in ("a72", "a76"):
            return max(2 * sums, (3 * sums + pixels) / 2, 4) + (pixels + vectors) / 8
        return max(3 * sums + pixels + vectors, 8)

    def pack(self, weights: Array) -> Array:
        width = weights.shape[4]
        turns = np.array(self._TURNS[width])[:, :, None, None]
        channel, half = np.arange(4)[:, None], np.arange(2)[:, None, None]
        inputs = half * (width - 8) + 2 * (channel ^ turns) + np.arange(2)
        return weights[..., channel, inputs].transpose(0, 1, 3, 2, 4, 5, 6)

    def suiting(self, packed: Array) -> Product:
        # Only -128 * -128, twice, overflows 16 bits.
        lowest = packed.reshape(-1, 2, 8) == -128
        return Paired(in_pairs=False) if (lowest[:, 0] & lowest[:, 1]).any() else self

    def _load(self, routine: IntegerRoutine, pixels: Pointer, offset: int, width: int) -> Vector:
        inputs = routine.load(pixels, offset, width)
        if width == 8 and routine.armv7:
            routine.emit(f"vrev32.16 {inputs.high}, {inputs.d}")
        elif width == 8:
            swapped = routine.vector()
            routine.emit(f"rev32 {swapped}.4h, {inputs}.4h", f"mov {inputs}.d[1], {swapped}.d[0]")
        return inputs

    def step(
        self, routine: IntegerRoutine, sums: Sums, width: int, pixels: Pointer, stride: int, weights: Pointer
    ) -> None:
        inputs: list[Vector] = []
        for swap in self._SWAPS[width]:
            for vector in range(len(sums[0])):
                factors = _next_weights(routine, weights)
                for pixel, row in enumerate(sums):
                    if pixel == len(inputs):
                        inputs.append(self._load(routine, pixels, pixel * stride, width))
                    elif swap and not vector:
                        routine.update(swap, inputs[pixel], inputs[pixel])
                    products = routine.compute("multiply_low", inputs[pixel], factors)
                    if self.in_pairs:
                        routine.update("multiply_add_high", products, inputs[pixel], factors)
                    else:
                        routine.update(
                            "add_pairs", row[vector], routine.compute("multiply_high", inputs[pixel], factors)
                        )
                    routine.update("add_pairs", row[vector], products)
