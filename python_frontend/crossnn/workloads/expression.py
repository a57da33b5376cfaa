"""The elementwise expressions of a `Map`: straight-line programs over single values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

OPERATORS = {
    "load": 0,  # Operand number parameters[0], in its own type.
    "constant": 0,  # parameters[0].
    "cast": 1,  # As C converts: floats truncate, integers wrap, anything but zero is true.
    **dict.fromkeys(["negate", "abs", "sign", "floor", "ceil", "round_even", "round_away", "not"], 1),
    **dict.fromkeys(["sqrt", "exp", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf"], 1),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "maximum", "minimum", "power"], 2),
    **dict.fromkeys(["equal", "less", "less_equal", "and", "or"], 2),
    "select": 3,  # A condition, then the values for true and false.
    "rescale": 1,  # On int32: arithmetic.rescale(x, *parameters).
}
"""Each operator's number of operands. Operands share a type, and float16 is only loaded and cast.

Integer arithmetic wraps; its division truncates, and gives 0 for a divisor of 0. A cast from a float to an integer
saturates, and makes NaN 0. `maximum` and `minimum` pass NaN on. `and`, `or` and `not` take booleans.
"""


@dataclass(frozen=True)
class Operation:
    operator: str
    dtype: np.dtype[Any]
    """The type of its result."""
    operands: tuple[int, ...] = ()
    """Positions of earlier operations in the program."""
    parameters: tuple[int | float, ...] = ()
