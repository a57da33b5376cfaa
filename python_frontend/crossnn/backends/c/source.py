"""Small pieces of C text, for the emitters of any CPU backend."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from crossnn.tensors import Tensor

_SPECIAL_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}


def c_type(dtype: DTypeLike) -> str:
    """How an element is stored: float16 as its bits, and bool as a byte."""
    name = np.dtype(dtype).name
    return _SPECIAL_TYPES.get(name, f"{name}_t")


def type_tag(dtype: DTypeLike) -> str:
    """The `element_type` of kernels_c/elements.h."""
    return f"TYPE_{np.dtype(dtype).name.upper()}"


def literal(value: float, dtype: DTypeLike | None = None) -> str:
    """A C constant with exactly this value. Without a type, a Python float is taken as float32."""
    dtype = np.dtype(dtype or (np.float32 if isinstance(value, float | np.floating) else np.int64))
    if dtype.kind != "f":
        whole = int(value)
        if whole == -(2**63):
            return "INT64_MIN"
        return f"{whole}u" if whole >= 2**63 else str(whole)
    suffix = "" if dtype == np.float64 else "f"
    with np.errstate(over="ignore"):
        real = np.float64(value) if dtype == np.float64 else np.float32(value)
    if math.isnan(real):
        return f'__builtin_nan{suffix}("")'
    if math.isinf(real):
        return f"{'-' if real < 0 else ''}__builtin_inf{suffix}()"
    return f"{real!s}{suffix}"


def initializer(fields: dict[str, Any]) -> str:
    """`{.a = 1, .b = {.c = 2.0f}}`. A string is C already, and a dictionary is an inner structure."""

    def text(value: Any) -> str:
        return initializer(value) if isinstance(value, dict) else value if isinstance(value, str) else literal(value)

    return "{" + ", ".join(f".{name} = {text(value)}" for name, value in fields.items()) + "}"


def structure(kind: str, variable: str, /, **fields: Any) -> str:
    """The declaration of a constant structure, as a line."""
    return f"const {kind} {variable} = {initializer(fields)};\n"


def pointer(name: str, tensor: Tensor, position: int, writable: bool = False) -> str:
    """The declaration of a typed pointer to a step's operand, as a line."""
    return f"{'' if writable else 'const '}{c_type(tensor.dtype)} *restrict {name} = operands[{position}];\n"
