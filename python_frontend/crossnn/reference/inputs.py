"""Checks the arrays that a user gives a model."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from crossnn.errors import InputError
from crossnn.tensors import Array, TensorInfo


def checked_inputs(infos: Mapping[str, TensorInfo], arrays: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """The arrays in the model's order, dense and of its types.

    Floats of another width are converted, as are integers whose values fit. Anything else is refused.
    """
    if not isinstance(arrays, Mapping):
        raise InputError(f"Expected a dict from the input names {list(infos)} to arrays; got {type(arrays).__name__}.")
    missing, unknown = [name for name in infos if name not in arrays], [name for name in arrays if name not in infos]
    if missing or unknown:
        problems = [f"No value was given for {', '.join(map(repr, missing))}."] if missing else []
        problems += [f"The model has no input named {', '.join(map(repr, unknown))}."] if unknown else []
        wanted = "; ".join(f"{name!r}, {info}" for name, info in infos.items()) or "nothing"
        raise InputError(" ".join(problems), f"The model takes: {wanted}.")
    return {name: _checked(name, info, arrays[name]) for name, info in infos.items()}


def _checked(name: str, info: TensorInfo, given: ArrayLike) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"Input {name!r}: expected {info}; got rows of unequal length.") from error
    cause = f"Input {name!r}: expected {info}; got {array.dtype}{list(array.shape)}."
    if array.shape != info.shape:
        raise InputError(cause, _shape_cure(array, info))
    if not _converts(array, info):
        if info.quantization and array.dtype.kind == "f":
            raise InputError(cause, f"Quantize it: round(x / scale) + zero point, as {info.dtype}.")
        raise InputError(cause, f"Convert it to {info.dtype}.")
    return np.asarray(array, info.dtype, order="C")


def _converts(array: Array, info: TensorInfo) -> bool:
    if array.dtype.kind in "iu" and info.dtype.kind in "iu" and array.dtype.name != info.dtype.name:
        # Bytes of the other sign are nearly always pixels that nobody shifted, even when their values fit.
        limits = np.iinfo(info.dtype)
        fits = np.all((array >= limits.min) & (array <= limits.max))
        return bool(fits) and array.dtype.itemsize + info.dtype.itemsize > 2
    return array.dtype.kind == info.dtype.kind


def _shape_cure(array: Array, info: TensorInfo) -> str:
    if (1, *array.shape) == info.shape:
        return "Add the batch axis: array[None]."
    if sorted(array.shape) == sorted(info.shape):
        return "The axes are in another order: transpose the array."
    return "Give an array of that shape, or load the model with another: --shape, or shapes= in Python."
