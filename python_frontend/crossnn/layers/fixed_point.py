"""The fixed-point functions behind LiteRT's quantized softmax and activations.

Values are int64 arrays that hold numbers of a sign and 31 `bits`, or 15. Qm.n has m integer and n fractional bits.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from crossnn.arithmetic import fixed_point, rescale, round_away, rounding_shift
from crossnn.tensors import Array, TensorInfo

ONE = 2**31 - 1  # As near to 1 as Q0.31 comes.

# How far each entry of LiteRT's int16 sigmoid table is above the true value, rounded down. No formula gives these.
_SIGMOID_NUDGES = (
    "01101010111111111111111111112211121211111112111111111111111111111011101011111111111110"
    "11110001100111110100011011101110110001001101010011000110101111101111001100100000010100"
    "010001101010011100000111001101101010101001011011001100110001100001110000011111000001"
)


def multiply(a: ArrayLike, b: ArrayLike, bits: int = 31) -> Array:
    """a * b / 2**bits, rounded half up."""
    return np.minimum((np.asarray(a, np.int64) * np.asarray(b, np.int64) + 2 ** (bits - 1)) >> bits, 2**bits - 1)


def shift_left(x: Array, places: ArrayLike, bits: int = 31) -> Array:
    return np.clip(x << np.asarray(places, np.int64), -(2**bits), 2**bits - 1)


def bit_length(x: Array) -> Array:
    return np.frexp(x)[1].astype(np.int64)


def exp_of_negative(x: Array, integer_bits: int = 5, bits: int = 31) -> Array:
    """exp(x) for x <= 0: a Taylor series about -1/8, times exp(-2**k) for each bit k of what remains."""
    fraction_bits, one = bits - integer_bits, 2**bits
    quarter = 1 << (fraction_bits - 2)
    within_quarter = (x & (quarter - 1)) - quarter
    t = shift_left(within_quarter, integer_bits, bits) + one // 8
    t2 = multiply(t, t, bits)
    t3_and_t4 = rounding_shift(multiply(t2, t2, bits), 2) + multiply(t2, t, bits)
    higher_terms = multiply(t3_and_t4, round(one / 3), bits) + t2
    centre = round(math.exp(-1 / 8) * one)
    result = np.minimum(centre + multiply(centre, t + rounding_shift(higher_terms, 1), bits), one - 1)
    for k in range(-2, integer_bits):
        has_bit = (within_quarter - x) >> (fraction_bits + k) & 1
        result = np.where(has_bit, multiply(result, round(math.exp(-(2.0**k)) * one), bits), result)
    return np.where(x == 0, one - 1, result)


def _two_over_one_plus(x: Array, bits: int) -> Array:
    """2 / (1 + x) with two integer bits, for x in [0, 1), by three Newton steps."""
    half_denominator, one = (x + 2**bits) >> 1, 2 ** (bits - 2)
    estimate = round(48 / 17 * one) + multiply(half_denominator, round(-32 / 17 * one), bits)
    for _ in range(3):
        error = one - multiply(half_denominator, estimate, bits)
        estimate = estimate + shift_left(multiply(estimate, error, bits), 2, bits)
    return estimate


def one_over_one_plus(x: Array, bits: int = 31) -> Array:
    return shift_left(_two_over_one_plus(x, bits), 1, bits)


def short_sigmoid(codes: Array) -> Array:
    """From Q3.12 to Q0.15, as the gates of integer LSTMs compute it."""
    x = codes.astype(np.int64)
    upper = one_over_one_plus(exp_of_negative(-np.abs(x), 3, 15), 15)
    return np.select([x > 0, x < 0], [upper, 2**15 - 1 - upper], 2**14)


def short_tanh(codes: Array, integer_bits: int = 3) -> Array:
    """From 16 bits to Q0.15, as integer LSTMs compute it."""
    x = codes.astype(np.int64)
    exponential = exp_of_negative(-np.abs(x), integer_bits + 1, 15)
    return np.sign(x) * shift_left(_two_over_one_plus(exponential, 15) - 2**13, 2, 15)


def softmax_exponentials(scale: float, beta: float) -> Array:
    """exp(-beta * scale * d) in Q0.31 for each distance d, 0 to 255, of a code below its row's maximum."""
    q, e = fixed_point(min(float(np.float32(beta)) * scale * 2.0**26, ONE))
    distance = np.arange(256)
    in_range = distance <= math.floor(31 * 2.0 ** (26 - int(e)))
    return np.where(in_range, exp_of_negative(rescale(-distance * in_range, q, e)), 0)


def softmax(codes: Array, scale: float, beta: float) -> Array:
    """Probabilities in 256ths along the last axis of 8-bit codes."""
    wide = codes.astype(np.int64)
    exponentials = softmax_exponentials(scale, beta)[wide.max(-1, keepdims=True) - wide]
    total = rounding_shift(exponentials, 12).sum(-1, keepdims=True)  # Q12.19
    bits = bit_length(total)
    reciprocal = one_over_one_plus((total << 32 >> bits) - 2**31)
    return rounding_shift(multiply(reciprocal, exponentials), bits + 3)


def hard_swish(x: Array, input_scale: float, output_scale: float) -> Array:
    """Output steps for centred 8-bit codes, in 16-bit arithmetic."""
    fine_scale = np.float32(input_scale) / np.float32(128)
    output_q, output_e = _short_multiplier(fine_scale / np.float32(output_scale))
    gate_q, gate_e = _short_multiplier(fine_scale / np.float32(3 / 32768))
    fine = x * 128
    gate = _short(fine << max(gate_e - 1, 0))
    gate = _short((gate * gate_q + 2**14) >> 15)
    gate = _short(gate << 1) if gate_e > 0 else rounding_shift(gate, -gate_e)
    product = ((gate + 2**15) >> 1) * ((fine * output_q + 2**14) >> 15)
    return rounding_shift(np.sign(product) * (np.abs(product) >> 15), max(-output_e, 0)) << max(output_e, 0)


def _short_multiplier(multiplier: ArrayLike) -> tuple[int, int]:
    q, e = fixed_point(multiplier)
    return min((int(q) + 2**15) >> 16, 2**15 - 1), int(e)


def _short(x: Array) -> Array:
    return np.clip(x, -(2**15), 2**15 - 1)


def _table(function: Callable[[Array], Array], points: Array, steps_per_unit: float) -> Array:
    """Entries to interpolate between, each moved by half of the error that this makes midway to the next."""
    values = function(points) * steps_per_unit
    midpoints = function(points[:-1] + (points[1] - points[0]) / 2) * steps_per_unit
    entries = round_away(values)
    entries[:-1] -= round_away((round_away((values[1:] + entries[:-1]) / 2) - round_away(midpoints)) / 2)
    return entries


def interpolated(codes: Array, function: Callable[[Array], Array], info: TensorInfo, out: TensorInfo) -> Array:
    """A function of int16 codes, from a table of 513 entries."""
    (low, high), (least, most) = (
        np.float32(t.scale) * (np.array([-32768, 32767], np.float32) - t.zero_point) for t in (info, out)
    )
    points = low + np.arange(513, dtype=np.float32) * ((high - low) / 512)
    table = _short(_table(function, points, 65536 / (most - least))).astype(np.int64)
    index, offset = (codes.astype(np.int64) >> 7) + 256, codes & 127
    slope = (table[index + 1] - table[index]).astype(np.int16).astype(np.int64)
    return (table[index] + ((slope * offset + 64) >> 7)).astype(np.int16)


def interpolated_sigmoid(codes: Array, scale: float, is_tanh: bool) -> Array:
    """The sigmoid, or tanh, of int16 codes in Q0.15. Both come from a table of sigmoid(i / 24) in Q0.16."""
    table = (65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64) + list(map(int, _SIGMOID_NUDGES))
    multiplier, shift, bits = scale * 4096 * 3, 0, 8 if is_tanh else 9
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    x = (codes * int(multiplier) + (1 << shift >> 1)) >> shift
    index, offset = np.minimum(np.abs(x) >> bits, 254), np.abs(x) & (2**bits - 1)
    inside = (table[index] << bits) + offset * (table[index + 1] - table[index])
    upper = np.where(np.abs(x) >> bits < 255, inside, 0xFFFF << 8 if is_tanh else 0x7FFF << 10)
    if is_tanh:
        return np.where(x >= 0, upper - 2**23 + 2**7, 2**23 - upper + 2**7 - 1) >> 8
    return np.where(x >= 0, upper + 2**9, 2**25 - upper + 2**9 - 1) >> 10


def inverse_sqrt(x: Array) -> tuple[Array, Array]:
    """(q, e) of 1 / sqrt(x) for whole x below 2**31, by five Newton steps in Q3.28. 0 counts as 1."""
    pairs = (29 - bit_length(np.maximum(x, 1))) >> 1  # Shifting by twice this brings x into [2**27, 2**29).
    half = rounding_shift(x << np.maximum(2 * pairs, 0) >> np.maximum(-2 * pairs, 0) >> 1, 1)
    estimate = np.full_like(x, 2**28)
    for _ in range(5):
        cube = shift_left(multiply(multiply(estimate, estimate), estimate), 6)
        estimate = shift_left(multiply(3 * 2**27, estimate) - multiply(half, cube), 3)
    q, e = multiply(estimate, round(math.sqrt(0.5) * 2**31)), pairs - 11
    return np.where(x <= 1, ONE, q << np.maximum(e, 0)), np.where(x <= 1, 0, np.minimum(e, 0))
