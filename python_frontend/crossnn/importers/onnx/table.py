"""The table of ONNX converters, and the means for one converter to use another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import DTypeLike

from crossnn import layers
from crossnn.errors import InputError
from crossnn.importers.idioms import relabel
from crossnn.importers.onnx.scopes import Scope
from crossnn.importers.operators import Operators
from crossnn.importers.site import Site
from crossnn.tensors import Quantization, Tensor

MOVEMENTS = (
    *("DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Slice", "SpaceToDepth"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
"""Operators that only choose among the elements of their first input."""


class Inner(Site):
    """Where the converter of `kind` works on behalf of the `outer` site, which gets the layers."""

    def __init__(self, outer: Site, kind: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any]) -> None:
        names = outer.operation.inputs if kind == outer.kind else [tensor.name if tensor else "" for tensor in inputs]
        operation = replace(outer.operation, kind=kind, inputs=names, attributes=attributes)
        super().__init__(outer.conversion, operation, inputs)
        self.outer = outer

    def add_many(
        self,
        layer: layers.Layer,
        *inputs: Tensor,
        dtypes: Sequence[DTypeLike | None] | None = None,
        quantizations: Sequence[Quantization | None] | None = None,
    ) -> tuple[Tensor, ...]:
        return self.outer.add_many(layer, *inputs, dtypes=dtypes, quantizations=quantizations)

    def result(self, index: int = 0) -> Tensor:
        for cause, cure in OPERATORS.objections(self.operation):
            raise InputError(cause, cure)
        result = Operators.convert(OPERATORS, self)[index]
        assert result is not None
        return result


def apply(site: Site, kind: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
    """The first output of the ONNX operator `kind`."""
    return Inner(site, kind, inputs, attributes).result()


class _OnnxOperators(Operators):
    """In ONNX the result of quantizing is plain integers, where crossnn labels it with its quantization.

    The label stays for as long as it is harmless, so that the next quantized operator finds it in place.
    """

    def __init__(self) -> None:
        super().__init__()
        self.keeping_labels = {*MOVEMENTS, "Shape", "Size"}

    def convert(self, site: Site) -> Sequence[Tensor | None]:
        inputs = all_inputs(site)
        if site.kind not in self.keeping_labels and any(tensor and tensor.info.quantization for tensor in inputs):
            inputs = [tensor and relabel(site, tensor, None) for tensor in inputs]
            site = Inner(site, site.kind, inputs, site.operation.attributes)
        return super().convert(site)


OPERATORS = _OnnxOperators()


def all_inputs(site: Site) -> list[Tensor | None]:
    return [site.optional(index) for index in range(len(site.operation.inputs))]


def scope_of(site: Site) -> Scope:
    return site.operation.detail.scope


def opset(site: Site) -> int:
    return scope_of(site).opsets.get("", 0)


def is_wanted(site: Site, output: int) -> bool:
    """Whether the node has this optional output."""
    return any(site.operation.outputs[output : output + 1])
