"""Giving every fed tensor a definite shape."""

import shlex
from collections.abc import Mapping

from crossnn import progress
from crossnn.errors import InputError
from crossnn.importers.source import Declared
from crossnn.tensors import Shape


def bind(declared: Mapping[str, Declared], given: Mapping[str, Shape]) -> dict[str, Shape]:
    """Each tensor's shape. A symbol that one given shape binds holds for the tensors that were given none."""
    symbols: dict[str, int] = {}
    for name, shape in given.items():
        dimensions = declared[name].dimensions
        if dimensions is None:
            continue
        pairs = list(zip(dimensions, shape, strict=False))
        if len(dimensions) != len(shape) or any(isinstance(fixed, int) and fixed != size for fixed, size in pairs):
            raise InputError(
                f"Input {name!r} has the shape [{_spelled(declared[name], ', ')}]; got {list(shape)}.",
                "Give it that shape, or export the model with the shape that you need.",
            )
        symbols |= {symbol: size for symbol, size in pairs if isinstance(symbol, str)}
    return {name: given[name] if name in given else _complete(name, declared[name], symbols) for name in declared}


def _complete(name: str, declared: Declared, symbols: dict[str, int]) -> Shape:
    if declared.default is not None:
        return declared.default
    if declared.dimensions is None:
        raise InputError(
            f"The model does not say what shape the input {name!r} has.",
            f"Give one, as in --shape {shlex.quote(name)}=1,224,224,3.",
        )
    shape = []
    for axis, dimension in enumerate(declared.dimensions):
        size = symbols.get(dimension) if isinstance(dimension, str) else dimension
        if size is None:
            called = f" ({dimension!r})" if dimension else ""
            cure = f"--shape {shlex.quote(name)}={_spelled(declared, ',')}"
            if axis > 0:
                raise InputError(
                    f"Dimension {axis}{called} of the input {name!r} is unbound.", f"Fill in the sizes in {cure}."
                )
            progress.notice(f"The batch{called} of the input {name!r} is unbound, so it is 1. Change it with {cure}.")
            size = 1
            if isinstance(dimension, str):
                symbols[dimension] = size
        shape.append(size)
    return tuple(shape)


def _spelled(declared: Declared, separator: str) -> str:
    return separator.join("?" if size is None else str(size) for size in declared.dimensions or ())
