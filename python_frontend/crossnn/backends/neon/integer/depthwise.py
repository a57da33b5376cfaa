"""8-bit depthwise rows, in assembly: eight channels at a time, along the whole row.

Neighbouring windows share their inputs in registers. Which columns are padding is known here, so the code has no tests
for it. A block of packed weights is the epilogue's table, and then the weights.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crossnn.backends.neon.assembler import OutOfRegisters, Vector
from crossnn.backends.neon.drivers import DepthwiseFamily, DepthwiseRows, Function
from crossnn.backends.neon.drivers.convolution import pixel_bytes
from crossnn.backends.neon.integer import epilogue, operands
from crossnn.backends.neon.integer.epilogue import Epilogue, Finisher, Octet
from crossnn.backends.neon.integer.instructions import IntegerRoutine
from crossnn.backends.neon.integer.taps import T, Taps
from crossnn.backends.steps import Assembly
from crossnn.targets import Machine
from crossnn.workloads.kinds import Depthwise

_LARGEST_WINDOW = 7
"""There is a general register for each row, and code for each tap and for each column at an edge."""
_UNROLLED_TAPS = 14 * 9
"""Output columns times taps that are written out without a loop: a few KB of code."""


class _Rows:
    """Writes the function, and is the `Source` of its operands.

    With `together` = 0 the weights stay in registers and columns are done one by one. Where they do not fit, that many
    columns are done together, and share each load of the weights.
    """

    def __init__(
        self, taps: Taps, workload: Depthwise, ending: Epilogue, out_rows: int, together: int, machine: Machine
    ) -> None:
        self.taps, self.workload, self.ending, self.out_rows, self.together = taps, workload, ending, out_rows, together
        self.routine = routine = IntegerRoutine(machine, 3)
        rows, table, out = routine.arguments
        self.table, self.out = routine.pointer(table), routine.pointer(out)
        self.finisher = Finisher(routine, ending, self.table, 2)
        self.rows = []
        for row in range(workload.window.size[0] + (out_rows - 1) * workload.window.stride[0]):
            self.rows.append(routine.pointer(routine.general()))
            routine.emit(f"ldr {self.rows[-1].register}, [{rows}, #{row * (4 if routine.armv7 else 8)}]")
        self.first_output = 0
        self._inputs: dict[tuple[int, int], Any] = {}
        self._weights: dict[int, Vector] = {}

    def column(self, output: int, tap: int) -> int:
        window = self.workload.window
        return (self.first_output + output) * window.stride[1] + tap * window.dilation[1] - window.pad_before[1]

    def load(self, row: int, column: int, high_of: Vector | None = None) -> Vector:
        place = self.rows[row], column * pixel_bytes(self.workload.input)
        if not 0 <= column < self.workload.input.shape[2]:
            place = self.table, self.finisher.offsets["padding", 0]
        if high_of:
            self.routine.load_high(high_of, *place)
        return high_of or self.routine.load(*place, 8)

    def remembered(self, key: tuple[int, int], make: Callable[[], T]) -> T:
        if key not in self._inputs:
            self._inputs[key] = make()
        return self._inputs[key]

    def weights(self, offset: int, size: int = 16) -> Vector:
        if offset not in self._weights:
            self._weights[offset] = self.routine.load(self.table, self.finisher.table_bytes + offset, size)
        return self._weights[offset]

    def bias(self, vector: int, into: Vector | None = None) -> Vector:
        if into is None:
            return self.finisher.entry("bias", vector)
        if self.routine.armv7 or (self.together and self.routine.splits_loads):
            return self.routine.update("copy", into, self.finisher.entry("bias", vector))
        return self.routine.load(self.table, self.finisher.offsets["bias", vector], into=into)

    def _finish(self, octets: list[Octet]) -> None:
        if self.ending.rounding:
            self.finisher.store(self.finisher.narrow(octets), octets, self.out)
            return
        for octet in octets:
            for vector, sums in enumerate(octet.sums):
                self.routine.store(sums, self.out, octet.offset + 16 * vector)

    def _columns(self, first: int, end: int) -> None:
        stride, width = pixel_bytes(self.workload.output), self.workload.output.shape[2]
        waiting: list[Octet] = []
        for start in range(first, end, self.together or 1):
            self.first_output = start
            columns = range(start, min(start + (self.together or 1), end))
            sums = [[[self.routine.vector() for _ in range(2)] for _ in range(self.out_rows)] for _ in columns]
            self.taps.accumulate(self, self.workload, sums)
            for column, rows in zip(columns, sums, strict=True):
                for row, pair in enumerate(rows):
                    for vector, register in enumerate(pair):
                        self.finisher.scale(register, vector)
                    waiting.append(Octet(pair, (row * width + column) * stride))
                    if len(waiting) == 2:
                        self._finish(waiting)
                        waiting = []
            if self.together:
                self._inputs, self._weights = {}, {}
                self.finisher.forget()
        if waiting:
            self._finish(waiting)

    def _row(self) -> None:
        """The columns at the left edge, a loop over those whose windows are inside the image, and the rest."""
        workload, window, unit = self.workload, self.workload.window, self.together or 1
        width, (_, stride) = workload.output.shape[2], window.stride
        most = max(_UNROLLED_TAPS // math.prod(window.size) // unit, 1) * unit
        # One column at least comes first, as that loads what stays in registers.
        first = max(math.ceil(window.pad_before[1] / stride), int(not self.together))
        reach = (window.size[1] - 1) * window.dilation[1] - window.pad_before[1]
        inside = min((workload.input.shape[2] - 1 - reach) // stride + 1, width) - first
        lengths = [n for n in range(unit, most + 1, unit) if 2 * n <= inside]
        if width <= most or not lengths:
            self._columns(0, width)
            return
        length = max(lengths, key=lambda n: n - inside % n - n * self.out_rows % 2)
        self._columns(0, first)
        self._inputs = {}
        passes = inside // length
        with self.routine.loop(passes):
            self._columns(first, first + length)
            self._advance(length * stride * pixel_bytes(workload.input), length * pixel_bytes(workload.output))
        self._advance(
            -passes * length * stride * pixel_bytes(workload.input), -passes * length * pixel_bytes(workload.output)
        )
        self._inputs = {}
        if self.together:
            self.finisher.forget()
        self._columns(first + passes * length, width)

    def _advance(self, in_bytes: int, out_bytes: int) -> None:
        for row in self.rows:
            row.advance(in_bytes)
        self.out.advance(out_bytes)

    def write(self, block_bytes: int) -> Assembly:
        routine, channels, size = self.routine, self.workload.output.shape[3], self.workload.output.dtype.itemsize
        with routine.loop(math.ceil(channels / 8)):
            self._row()
            if channels % 8:
                # The last block overlaps the one before, so each block says how far on the next one starts.
                step, address = routine.general(), routine.settle(self.table, self.finisher.offsets["step", 0])
                routine.emit(f"ldr {step}, [{address}]")
                for pointer in (*self.rows, *[self.out] * size):
                    routine.emit(f"add {pointer.register}, {pointer.register}, {step}")
            else:
                self._advance(8, 8 * size)
            self.table.advance(block_bytes)
        return routine.finish(f"depthwise_i8_{self.out_rows}_{self.taps.name}")


class IntegerDepthwise(DepthwiseFamily):
    def __init__(self, taps: Taps) -> None:
        self.taps = taps

    def refusal(self, workload: Depthwise, machine: Machine) -> str | None:
        if reason := operands.refusal(workload) or epilogue.refusal(workload):
            return reason
        channels, window = workload.output.shape[3], workload.window
        if channels < 8 or channels != workload.input.shape[3]:
            return "it takes eight channels or more, and no depth multiplier"
        last = (workload.output.shape[2] - 1) * window.stride[1] + (window.size[1] - 1) * window.dilation[1]
        padding = max(window.pad_before[1], last + 1 - window.pad_before[1] - workload.input.shape[2])
        if max(window.size) > _LARGEST_WINDOW or padding * math.prod(window.size) > 2 * _UNROLLED_TAPS:
            return "the window or its padding is too large to unroll"
        return self.taps.refusal(workload)

    def cycles(self, workload: Depthwise, machine: Machine) -> float:
        finishing = 5 if machine.cpu.pipeline == "a76" else 10
        return workload.output.info.size / 8 * (self.taps.cycles(workload, machine) + finishing)

    def rows(self, workload: Depthwise, machine: Machine) -> DepthwiseRows:
        total = workload.output.shape[3]
        starts = np.minimum(np.arange(0, total, 8), total - 8)
        channels = np.add.outer(starts, np.arange(8))
        ending = Epilogue(workload, operands.centred_weights(workload))
        ending.repeat("padding", workload.input.info.zero_point, np.int8)
        if total % 8:
            ending.repeat("step", 0, np.int64)
        tables = ending.tables(channels)
        if total % 8:
            tables[:-1, -16] = np.diff(starts)
        weights = np.ascontiguousarray(self.taps.pack(workload, channels)).reshape(len(starts), -1)
        blocks = np.hstack([tables, weights.view(np.uint8)])

        def function(out_rows: int) -> Function:
            for together in (0, *range(8 // out_rows, 0, -1)):
                try:
                    assembly = _Rows(self.taps, workload, ending, out_rows, together, machine).write(blocks.shape[1])
                except OutOfRegisters:
                    continue
                return Function.in_assembly("depthwise_rows", assembly)
            raise OutOfRegisters(f"{workload.window} on {machine.cpu.name}")

        paired = self.taps.rows_at_once(workload) == 2 and workload.output.shape[1] > 1
        return DepthwiseRows(function(1), blocks, function(2) if paired else None)
