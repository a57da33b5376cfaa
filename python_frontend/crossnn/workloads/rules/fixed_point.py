"""`crossnn.layers.fixed_point` as formulas, for multipliers that are only known when the model runs."""

import math

import numpy as np

from crossnn.layers.fixed_point import ONE
from crossnn.tensors import Tensor
from crossnn.workloads.builder import Builder
from crossnn.workloads.formula import Value, load, number
from crossnn.workloads.rules.values import shifted_right


def multiply(a: Value, b: Value | int, bits: int = 31) -> Value:
    return shifted_right(a * b + 2 ** (bits - 1), bits).apply("minimum", 2**bits - 1)


def divided(x: Value, divisor: Value | int) -> Value:
    """By a power of two, ties away from zero."""
    half = x.like(divisor) / 2
    return (x < 0).select(x - half, x + half) / divisor


def _shift_left(x: Value, places: int) -> Value:
    return (x * 2**places).clip(-(2**31), ONE)


def times_inverse_sqrt(b: Builder, x: Value, squares: Tensor, exponent: int = 0) -> Value:
    """rescale(x, q, e + exponent) as int64, for (q, e) = inverse_sqrt(squares). The squares broadcast against x."""
    value = load(squares).cast(np.int64)
    # 2**(pairs + 1), where shifting left by twice `pairs` brings the value into [2**27, 2**29).
    factor = number(1, np.int64)
    for bits in range(29, 1, -2):
        factor = (value < 2**bits).select(factor * 2, factor)
    power = load(b.map(factor))
    half = divided(value * power * power / 8, 2)
    estimate = number(2**28, np.int64)
    for _ in range(5):
        cube = _shift_left(multiply(multiply(estimate, estimate), estimate), 6)
        estimate = _shift_left(multiply(estimate, 3 * 2**27) - multiply(half, cube), 3)
    q = multiply(estimate, round(math.sqrt(0.5) * 2**31)) * (power / 2**12).apply("maximum", 1)
    multiplier = b.map((value < 2).select(ONE, q))
    divisor = b.map((value < 2).select(1, (2**12 / power).apply("maximum", 1)))
    raised = x.cast(np.int64) * ((2**exponent / load(divisor)).apply("maximum", 1) if exponent else 1)
    return divided(
        shifted_right(raised * load(multiplier) + 2**30, 31), (load(divisor) / 2**exponent).apply("maximum", 1)
    )
