"""Checks a descriptor's fields against their annotations, and makes them plain hashable values."""

import dataclasses
import functools
import numbers
import types
import typing
from typing import Any, Literal

import numpy as np

from crossnn.errors import InputError


class _MismatchError(Exception):
    pass


def normalize_fields(descriptor: Any) -> None:
    """Lists and arrays become tuples, NumPy scalars become Python's, and NumPy types become their names."""
    for name, annotation in _annotations(descriptor.__class__).items():
        given = getattr(descriptor, name)
        try:
            object.__setattr__(descriptor, name, _converted(given, annotation))
        except _MismatchError:
            kind = type(descriptor).__name__
            raise InputError(f"{kind}: Expected {name} to be {_described(annotation)}; got {given!r:.200}.") from None


@functools.cache
def _annotations(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _converted(value: Any, annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        value = np.dtype(value).name
    if annotation is Any:
        return value
    if origin in (typing.Union, types.UnionType):
        for alternative in arguments:
            try:
                return _converted(value, alternative)
            except _MismatchError:
                continue
    elif origin is Literal:
        if isinstance(value, str | int) and value in arguments:
            return value
    elif origin is tuple:
        if isinstance(value, tuple | list | range):
            kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
            if len(kinds) == len(value):
                return tuple(map(_converted, value, kinds))
    elif annotation is bool:
        if isinstance(value, int) and value in (0, 1):
            return bool(value)
    elif annotation in (int, float):
        if isinstance(value, numbers.Integral if annotation is int else numbers.Real):
            return annotation(value)
    elif isinstance(value, origin or annotation):
        return value
    raise _MismatchError


def _described(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_described, arguments))
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is tuple:
        return "(" + ", ".join("..." if item is ... else _described(item) for item in arguments) + ")"
    return "None" if annotation is type(None) else str((origin or annotation).__name__)
