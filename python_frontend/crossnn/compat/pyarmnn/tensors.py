"""Shapes, tensor descriptions and tensors."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from crossnn import arithmetic, tensors
from crossnn.compat.pyarmnn.enums import FLAT_NAMES, meaning
from crossnn.importers.armnn.graph import tensor_info
from crossnn.tensors import Array

__all__ = [
    "ConstTensor",
    "Tensor",
    "TensorInfo",
    "TensorShape",
    "dequantize",
    "make_input_tensors",
    "make_output_tensors",
    "quantize",
    "workload_tensors_to_ndarray",
]

_CODE_TYPES = ("uint8", "int8", "int16", "int32")
_DATA_TYPES = {
    meaning("DataType", number): number for name, number in FLAT_NAMES.items() if name.startswith("DataType")
}


class TensorShape:
    def __init__(self, dimensions: Iterable[int] = ()) -> None:
        self._dimensions = [int(length) for length in dimensions]

    def GetNumDimensions(self) -> int:
        return len(self._dimensions)

    def GetNumElements(self) -> int:
        return math.prod(self._dimensions)

    def __iter__(self) -> Iterator[int]:
        return iter(self._dimensions)

    def __getitem__(self, axis: int) -> int:
        return self._dimensions[axis]

    def __setitem__(self, axis: int, length: int) -> None:
        self._dimensions[axis] = length

    def __str__(self) -> str:
        counts = f"NumDimensions: {self.GetNumDimensions()}, NumElements: {self.GetNumElements()}"
        return f"TensorShape{{Shape({', '.join(map(str, self))}), {counts}}}"


class TensorInfo:
    """TensorInfo(shape, type, scale, offset), TensorInfo(shape, type, scales, axis), or a copy of another."""

    def __init__(
        self, shape: "Iterable[int] | TensorInfo" = (), dataType: int = 1, scale: Any = 0.0, offset: int = 0
    ) -> None:
        self._shape = TensorShape(() if isinstance(shape, TensorInfo) else shape)
        self._type, self._scales = dataType, np.atleast_1d(np.asarray(scale, np.float32))
        self._offset = 0 if np.ndim(scale) else offset
        self._axis: int | None = offset if np.ndim(scale) else None
        if isinstance(shape, TensorInfo):
            vars(self).update(vars(shape), _shape=shape.GetShape())

    @classmethod
    def from_crossnn(cls, info: tensors.TensorInfo) -> "TensorInfo":
        number = FLAT_NAMES["DataType_QAsymmS8"] if info.dtype == np.int8 else _DATA_TYPES[info.dtype.name]
        if info.quantization and info.quantization.axis is not None:
            return cls(info.shape, number, info.quantization.scales, info.quantization.axis)
        return cls(info.shape, number, info.scale if info.quantization else 0.0, info.zero_point)

    def to_crossnn(self) -> tensors.TensorInfo:
        return tensor_info(self._shape, meaning("DataType", self._type), self._scales, self._offset, self._axis)

    def GetShape(self) -> TensorShape:
        return TensorShape(self._shape)

    def SetShape(self, shape: Iterable[int]) -> None:
        self._shape = TensorShape(shape)

    def GetNumDimensions(self) -> int:
        return self._shape.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._shape.GetNumElements()

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * np.dtype(meaning("DataType", self._type)).itemsize

    def GetDataType(self) -> int:
        return self._type

    def SetDataType(self, dataType: int) -> None:
        self._type = dataType

    def GetQuantizationScale(self) -> float:
        return float(self._scales[0])

    def SetQuantizationScale(self, scale: float) -> None:
        self._scales, self._axis = np.array([scale], np.float32), None

    def GetQuantizationScales(self) -> list[float]:
        return self._scales.tolist()

    def SetQuantizationScales(self, scales: Sequence[float]) -> None:
        self._scales = np.array(scales, np.float32)

    def SetQuantizationDim(self, axis: int) -> None:
        self._axis = axis

    def GetQuantizationOffset(self) -> int:
        return self._offset

    def SetQuantizationOffset(self, offset: int) -> None:
        self._offset = offset

    def SetConstant(self, isConstant: bool = True) -> None:
        """Later releases ask for this. crossnn knows a constant by its layer."""

    def IsQuantized(self) -> bool:
        return meaning("DataType", self._type) in ("uint8", "int8", "int16")

    def IsTypeSpaceMatch(self, other: "TensorInfo") -> bool:
        alike = np.array_equal(self._scales, other._scales) and self._offset == other._offset
        return self._type == other._type and (alike or not self.IsQuantized())

    def __str__(self) -> str:
        return (
            f"TensorInfo{{DataType: {self._type}, IsQuantized: {int(self.IsQuantized())}, "
            f"QuantizationScale: {self.GetQuantizationScale():f}, QuantizationOffset: {self._offset}, "
            f"NumDimensions: {self.GetNumDimensions()}, NumElements: {self.GetNumElements()}}}"
        )


class _Stored:
    def __init__(self, info: TensorInfo, memory: Array) -> None:
        self._info, self._memory = TensorInfo(info), memory

    def GetInfo(self) -> TensorInfo:
        return self._info

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetDataType(self) -> int:
        return self._info.GetDataType()

    def GetNumBytes(self) -> int:
        return self._info.GetNumBytes()

    def GetNumDimensions(self) -> int:
        return self._info.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._info.GetNumElements()

    def get_memory_area(self) -> Array:
        return self._memory

    def __str__(self) -> str:
        sizes = f"NumBytes: {self.GetNumBytes()}, NumDimensions: {self.GetNumDimensions()}"
        return f"{type(self).__name__}{{DataType: {self.GetDataType()}, {sizes}, NumElements: {self.GetNumElements()}}}"


class Tensor(_Stored):
    """Memory for an output. A copy shares it."""

    def __init__(self, info: "TensorInfo | Tensor | None" = None) -> None:
        if isinstance(info, Tensor):
            super().__init__(info._info, info._memory)
        else:
            info = info or TensorInfo((0,))
            super().__init__(info, np.zeros(info.GetNumElements(), meaning("DataType", info.GetDataType())))


class ConstTensor(_Stored):
    """An input, or weights."""

    def __init__(self, info: "TensorInfo | _Stored | None" = None, data: Array | None = None) -> None:
        if not isinstance(info, TensorInfo):
            source = info or Tensor()
            super().__init__(source._info, source._memory)
            return
        dtype = np.dtype(meaning("DataType", info.GetDataType()))
        if not isinstance(data, np.ndarray):
            raise TypeError(f"Expected a NumPy array; got {type(data).__name__}.")
        if data.size != info.GetNumElements() or data.itemsize != dtype.itemsize:
            raise ValueError(f"Expected {info.GetNumElements()} elements of {dtype}; got {data.size} of {data.dtype}.")
        if data.dtype != dtype and (dtype, data.dtype) != (bool, np.uint8):
            raise TypeError(f"Expected elements of {dtype}; got {data.dtype}.")
        super().__init__(info, np.array(data, dtype, order="C"))
        self._memory.flags.writeable = False

    def to_crossnn(self) -> tensors.Tensor:
        info = self._info.to_crossnn()
        return tensors.Tensor("constant", info, self._memory.reshape(info.shape))


Binding = tuple[int, TensorInfo]


def make_input_tensors(
    inputs_binding_info: Sequence[Binding], input_data: Sequence[Array]
) -> list[tuple[int, ConstTensor]]:
    if len(inputs_binding_info) != len(input_data):
        raise ValueError(f"Expected {len(inputs_binding_info)} arrays, one for each binding; got {len(input_data)}.")
    return [(id, ConstTensor(info, data)) for (id, info), data in zip(inputs_binding_info, input_data, strict=True)]


def make_output_tensors(outputs_binding_info: Sequence[Binding]) -> list[tuple[int, Tensor]]:
    return [(id, Tensor(info)) for id, info in outputs_binding_info]


def workload_tensors_to_ndarray(workload_tensors: Sequence[tuple[int, _Stored]]) -> list[Array]:
    return [tensor.get_memory_area().reshape(tuple(tensor.GetShape())) for _, tensor in workload_tensors]


def _coding(scale: float, offset: int, dtype: str) -> tensors.TensorInfo:
    if dtype not in _CODE_TYPES:
        raise ValueError(f"Expected one of {_CODE_TYPES}; got {dtype!r}.")
    return tensors.TensorInfo((), dtype, tensors.Quantization(scale, offset))


def quantize(value: float, scale: float, offset: int, target_dtype: str) -> int:
    return int(arithmetic.quantize(value, _coding(scale, offset, target_dtype)))


def dequantize(value: int, scale: float, offset: int, from_dtype: str) -> float:
    info = _coding(scale, offset, from_dtype)
    if not np.iinfo(from_dtype).min <= value <= np.iinfo(from_dtype).max:
        raise ValueError(f"{value} does not fit {from_dtype}.")
    return float(arithmetic.dequantize(np.asarray(value), info))
