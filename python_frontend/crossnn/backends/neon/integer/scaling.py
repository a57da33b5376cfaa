"""Constants that make a few NEON instructions give exactly the bits of `crossnn.arithmetic`.

Where NEON has no instruction for the reference's rounding, cheaper arithmetic is checked against the reference on every
value that matters. If no constants pass, there is no shortcut, and a slower kernel follows the reference to the letter.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crossnn import arithmetic
from crossnn.tensors import Array
from crossnn.workloads.kinds import Add

_INT32 = np.iinfo(np.int32)
_CODES = np.arange(-128, 128, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """For each channel: shift left, take `fraction` / 2**31 of that, and shift right with rounding."""

    left: Array
    fraction: Array
    right: Array


def double_rounding(multipliers: Array) -> FixedPoint:
    """For a product that is rounded too. That is the reference's own arithmetic."""
    fraction, exponent = arithmetic.fixed_point(multipliers)
    return FixedPoint(np.minimum(np.maximum(exponent, 0), 31), fraction, np.maximum(-exponent, 0))


def single_rounding(multipliers: Array) -> FixedPoint | None:
    """For a product that is truncated, so that only the shift rounds: the same 8-bit results as `away` rounding."""
    return _single_rounding(np.asarray(multipliers, np.float64).tobytes())


@lru_cache(maxsize=64)
def _single_rounding(multiplier_bytes: bytes) -> FixedPoint | None:
    distinct, places = np.unique(np.frombuffer(multiplier_bytes), return_inverse=True)
    if distinct[0] < 2.0**-31 or distinct[-1] >= 2.0**8:
        return None
    nearest, exponent = arithmetic.fixed_point(distinct)
    left = np.maximum(exponent + 1, 0)
    right = left - exponent
    # Both functions only ever rise, so they agree everywhere if they agree around each step of the reference.
    steps = np.rint((np.arange(-256, 256) + 0.5) / distinct[:, None]).astype(np.int64)
    near = np.clip(np.hstack([steps - 1, steps, steps + 1]), _INT32.min, _INT32.max)
    expected = arithmetic.requantize(near, distinct[:, None], "away")
    shifted = np.clip(near << left[:, None], _INT32.min, _INT32.max)

    fraction = np.zeros_like(nearest)
    # A fraction that is a little too large takes exact ties away from zero.
    for nudge in (0, 1, -1, 2, -2):
        rows = np.flatnonzero(fraction == 0)
        tried, bits = np.minimum(nearest[rows] + nudge, _INT32.max), right[rows, None]
        actual = ((shifted[rows] * tried[:, None] >> 31) + (1 << bits - 1)) >> bits
        fraction[rows] = np.where((actual == expected[rows]).all(axis=1), tried, 0)
    return FixedPoint(left[places], fraction[places], right[places]) if fraction.all() else None


@dataclass(frozen=True)
class LinearSum:
    """An 8-bit `Add` as (left * factors[0] + right * factors[1] + offset) >> (16 + bits), on the codes, clamped."""

    factors: tuple[int, int]
    offset: int
    bits: int


def linear_sum(add: Add) -> LinearSum | None:
    if add.multipliers is None or add.output.dtype != np.int8:
        return None
    zero_points = add.left.info.zero_point, add.right.info.zero_point, add.output.info.zero_point
    return _linear_sum(add.multipliers, zero_points, int(max(add.clamp.low, -128)), int(min(add.clamp.high, 127)))


@lru_cache(maxsize=256)
def _linear_sum(
    multipliers: tuple[float, float, float], zero_points: tuple[int, int, int], low: int, high: int
) -> LinearSum | None:
    left, right = (arithmetic.requantize((_CODES - zero_points[i]) << 20, multipliers[i], "double") for i in (0, 1))
    unclamped = arithmetic.requantize(np.add.outer(left, right), multipliers[2], "double") + zero_points[2]
    expected = np.clip(unclamped, low, high)
    slopes = [multipliers[i] * multipliers[2] * 2**20 for i in (0, 1)]
    # The top half of a factor must fit a byte, and the top half of the sum 16 bits.
    reach = int(np.abs(unclamped).max()) + 2
    bits = next((n for n in range(8, 0, -1) if max(slopes) * 2**n < 127 and reach << n < 2**15), None)
    if bits is None or low == high:
        return None

    one = 1 << 16 + bits
    floors = np.where(expected > low, expected * one, -(2**40))
    ceilings = np.where(expected < high, (expected + 1) * one, 2**40)
    for nudges in sorted(itertools.product(range(-2, 3), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1])):
        first, second = (round(slope * one) + nudge for slope, nudge in zip(slopes, nudges, strict=True))
        sums = np.add.outer(_CODES * first, _CODES * second)
        least, beyond = int((floors - sums).max()), int((ceilings - sums).min())
        if least < beyond and max(abs(int(sums.min()) + least), abs(int(sums.max()) + least)) < 2**31:
            return LinearSum((first, second), least, bits)
    return None
