"""The descriptors of Concat and Splitter, which place each view by its origin."""

from collections.abc import Iterable, Sequence
from typing import Any

from crossnn.compat.pyarmnn.errors import ArmnnError


class ConcatDescriptor:
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        self._origins = [[0] * numDimensions for _ in range(numViews)]
        self._rank, self._axis = numDimensions if numViews else 0, 1

    def GetNumViews(self) -> int:
        return len(self._origins)

    def GetNumDimensions(self) -> int:
        return self._rank

    def GetViewOrigin(self, idx: int) -> list[int]:
        return list(self._origins[idx])

    def SetViewOriginCoord(self, view: int, coord: int, value: int) -> None:
        self._origins[view][coord] = value

    def GetConcatAxis(self) -> int:
        return self._axis

    def SetConcatAxis(self, concatAxis: int) -> None:
        self._axis = concatAxis

    def attributes(self) -> dict[str, Any]:
        return {"origins": tuple(map(tuple, self._origins))}


class SplitterDescriptor(ConcatDescriptor):
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        super().__init__(numViews, numDimensions)
        self._sizes = [[0] * numDimensions for _ in range(numViews)]

    def GetOrigins(self) -> ConcatDescriptor:
        return self

    def GetViewSizes(self, idx: int) -> list[int]:
        return list(self._sizes[idx])

    def SetViewSize(self, view: int, coord: int, value: int) -> None:
        self._sizes[view][coord] = value

    def attributes(self) -> dict[str, Any]:
        return {"starts": super().attributes(), "sizes": tuple(map(tuple, self._sizes))}


def CreateDescriptorForConcatenation(shapes: Sequence[Iterable[int]], concatenationDimension: int) -> ConcatDescriptor:
    sizes, axis = [list(shape) for shape in shapes], concatenationDimension
    if len({(len(size), *size[:axis], *size[axis + 1 :]) for size in sizes}) != 1 or not 0 <= axis < len(sizes[0]):
        raise ArmnnError(f"Expected shapes that differ only on axis {axis}; got {sizes}.")
    descriptor = ConcatDescriptor(len(sizes), len(sizes[0]))
    descriptor.SetConcatAxis(axis)
    for view in range(len(sizes)):
        descriptor.SetViewOriginCoord(view, axis, sum(size[axis] for size in sizes[:view]))
    return descriptor
