"""Between real numbers and integer codes, with scales that may be constant, blocked, or fed when the model runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from crossnn import layers
from crossnn.importers.algebra import along, binary, counting, like, select, unary
from crossnn.importers.idioms import cast, relabel, transpose
from crossnn.importers.onnx import values
from crossnn.importers.onnx.table import OPERATORS, scope_of
from crossnn.importers.site import Site, unsupported
from crossnn.importers.source import Operation
from crossnn.layers import checks
from crossnn.tensors import Quantization, Shape, Tensor

QUANTIZERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
OPERATORS.keeping_labels.update(DEQUANTIZERS)


@dataclass(frozen=True)
class Coding:
    """real = scale * (code - zero_point). A list of either runs along `axis`, an entry for each block or element."""

    dtype: np.dtype[Any]
    scale: Tensor
    zero_point: Tensor | None = None
    axis: int = 1
    block_size: int = 0

    def quantization(self, rank: int | None = None) -> Quantization | None:
        """The label that says the same, if there is one. With no `rank`, only one for the whole tensor will do."""
        scales, zero_points = self.scale.value, self.zero_point.value if self.zero_point else np.zeros(())
        if scales is None or zero_points is None or self.dtype.kind == "f" or not np.all(scales > 0):
            return None
        if scales.size == zero_points.size == 1:
            return Quantization(scales, zero_points)
        if rank is None or self.block_size or scales.ndim > 1:
            return None
        scales, zero_points = np.broadcast_arrays(scales, zero_points)
        return Quantization(scales, zero_points, checks.axis(self.axis, rank))

    def spread(self, site: Site, parameter: Tensor, shape: Shape) -> Tensor:
        """The scale or zero point in float32, shaped to broadcast against the codes."""
        parameter = cast(site, parameter, np.float32)
        if self.block_size and parameter.info.size > 1:
            blocks = binary(site, "divide", counting(site, shape[self.axis], np.int32), self.block_size)
            return site.add(layers.Gather(self.axis), parameter, blocks)
        return parameter if parameter.info.rank > 1 else along(site, parameter, self.axis, len(shape))


@dataclass(frozen=True)
class Coded:
    codes: Tensor
    coding: Coding

    @classmethod
    def of(cls, codes: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 1, block_size: int = 0) -> "Coded":
        return cls(codes, Coding(codes.dtype, scale, zero_point, axis, block_size))

    def labelled(self, site: Site) -> Tensor | None:
        quantization = self.coding.quantization(self.codes.info.rank)
        return relabel(site, self.codes, quantization) if quantization else None

    def transposed(self, site: Site, permutation: Shape) -> "Coded":
        """For codes that are not in blocks."""
        coding = self.coding
        if coding.scale.info.size > 1:
            coding = replace(coding, axis=permutation.index(checks.axis(coding.axis, len(permutation))))
        return Coded(transpose(site, self.codes, permutation), coding)

    def real(self, site: Site) -> Tensor:
        """In float32."""
        if labelled := self.labelled(site):
            return site.add(layers.Dequantize(), labelled)
        coding, steps = self.coding, cast(site, self.codes, np.float32)
        if coding.zero_point:
            steps = binary(site, "subtract", steps, coding.spread(site, coding.zero_point, steps.shape))
        return binary(site, "multiply", steps, coding.spread(site, coding.scale, steps.shape))


def quantized(site: Site, x: Tensor, coding: Coding) -> Tensor:
    """The codes for a float tensor. They are labelled only with a single scale, which every layer can carry."""
    x = cast(site, x, np.float32)
    if quantization := coding.quantization(x.info.rank):
        codes = site.add(layers.Quantize("even"), x, dtype=coding.dtype, quantization=quantization)
        return codes if quantization.axis is None else relabel(site, codes, None)
    steps = unary(site, "round", binary(site, "divide", x, coding.spread(site, coding.scale, x.shape)))
    if coding.zero_point:
        steps = binary(site, "add", steps, coding.spread(site, coding.zero_point, x.shape))
    limits = np.iinfo(coding.dtype)
    return cast(site, site.add(layers.Activation("clip", limits.min, limits.max), steps), coding.dtype)


def coding_of(site: Site, quantizer: Operation) -> Coding:
    """What a QuantizeLinear node makes."""
    attributes, (_, scale, zero_point) = quantizer.attributes, _operands(site, quantizer)
    stored_type = scope_of(site).model.stored_types.get(quantizer.inputs[2]) if zero_point else None
    if code := attributes.get("output_dtype") or stored_type:
        dtype = values.numpy_type(code)
    else:
        dtype = zero_point.dtype if zero_point else np.dtype(np.uint8)
    if attributes.get("precision", 0) not in (TensorProto.UNDEFINED, TensorProto.FLOAT):
        raise unsupported("a precision other than float32")
    return Coding(dtype, scale, zero_point, attributes.get("axis", 1), attributes.get("block_size", 0))


def coded_by(site: Site, dequantizer: Operation) -> Coded:
    """What a DequantizeLinear node reads."""
    attributes = dequantizer.attributes
    return Coded.of(*_operands(site, dequantizer), attributes.get("axis", 1), attributes.get("block_size", 0))


def real_type(site: Site, dequantizer: Operation) -> np.dtype[Any]:
    code = dequantizer.attributes.get("output_dtype")
    return values.numpy_type(code) if code else _operands(site, dequantizer)[1].dtype


def _operands(site: Site, operation: Operation) -> tuple[Any, Any, Tensor | None]:
    """The tensor, scale and zero point. The float side of a node that is part of a group is never made."""
    x, scale, zero_point = (*operation.inputs, "")[:3]
    names = (x if operation.kind in DEQUANTIZERS else "", scale, zero_point)
    first, second, third = (site.conversion.tensor(name) if name else None for name in names)
    return first, second, third


# The functions above read these nodes' attributes. `saturate` concerns only 8-bit floats, which are refused.
@OPERATORS.converts(*QUANTIZERS, ignored=["axis", "block_size", "output_dtype", "precision", "saturate"])
def quantize(site: Site) -> Tensor:
    return quantized(site, site.input(0), coding_of(site, site.operation))


@OPERATORS.converts(*DEQUANTIZERS, ignored=["axis", "block_size", "output_dtype"])
def dequantize(site: Site) -> Tensor:
    return cast(site, coded_by(site, site.operation).real(site), real_type(site, site.operation))


@OPERATORS.converts("DynamicQuantizeLinear")
def quantize_dynamically(site: Site) -> list[Tensor]:
    return dynamic_codes(site, site.input(0))


def dynamic_codes(site: Site, x: Tensor) -> list[Tensor]:
    """The uint8 codes, scale and zero point that span the values of `x`, and zero."""
    low = binary(site, "minimum", site.add(layers.Reduce("min"), x), 0)
    span = binary(site, "subtract", binary(site, "maximum", site.add(layers.Reduce("max"), x), 0), low)
    is_spread = site.add(layers.Comparison("greater"), span, like(site, 0, span))
    scale = select(site, is_spread, binary(site, "divide", span, 255), 1)
    zero_point = quantized(site, unary(site, "negate", low), Coding(np.dtype(np.uint8), scale))
    codes = quantized(site, x, Coding(np.dtype(np.uint8), scale, zero_point))
    return [relabel(site, codes, None), scale, relabel(site, zero_point, None)]
