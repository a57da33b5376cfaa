"""The arguments and slots of each Add...Layer method."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple


class Signature(NamedTuple):
    parameters: str
    """Before `name`, as PyArmNN calls them. Those that end in ? may be left out."""
    inputs: int = 1
    outputs: int = 1

    def bind(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        words = [*self.parameters.split(), "name?"]
        parameters = [inspect.Parameter(w.rstrip("?"), kind, default=None if w.endswith("?") else empty) for w in words]
        bound = inspect.Signature(parameters).bind(*arguments, **keywords)
        bound.apply_defaults()
        return dict(bound.arguments)


def _named_after_their_layer(kinds: str, inputs: int = 1) -> dict[str, Signature]:
    return {kind: Signature(f"{kind[0].lower()}{kind[1:]}Descriptor", inputs) for kind in kinds.split()}


SIGNATURES = {
    "Input": Signature("id", inputs=0),
    "Output": Signature("id", outputs=0),
    "Constant": Signature("input", inputs=0),
    **dict.fromkeys(["Abs", "Cast", "Dequantize", "Floor", "Quantize", "Rank", "Rsqrt", "Shape"], Signature("")),
    **dict.fromkeys(["ConvertFp16ToFp32", "ConvertFp32ToFp16"], Signature("")),
    **dict.fromkeys(["Addition", "Division", "Maximum", "Minimum", "Multiplication", "Subtraction"], Signature("", 2)),
    **dict.fromkeys(["Equal", "GatherNd", "Greater", "Merge", "Prelu", "ReverseV2"], Signature("", 2)),
    "Switch": Signature("", 2, 2),
    **_named_after_their_layer("Activation BatchToSpaceNd Concat DepthToSpace ElementwiseUnary Fill LogSoftmax Mean"),
    **_named_after_their_layer("Normalization Pad Permute Pooling2d Pooling3d Reduce Reshape Resize Slice Softmax"),
    **_named_after_their_layer("SpaceToBatchNd SpaceToDepth Splitter StridedSlice Transpose FakeQuantization"),
    **_named_after_their_layer("Comparison ElementwiseBinary", 2),
    **dict.fromkeys(["ArgMinMax", "InstanceNormalization", "L2Normalization"], Signature("desc")),
    **dict.fromkeys(["BroadcastTo", "ChannelShuffle", "Stack", "StandIn", "Tile"], Signature("descriptor")),
    **dict.fromkeys(["BatchMatMul", "Convolution3d", "Gather", "LogicalBinary"], Signature("descriptor", 2)),
    "ScatterNd": Signature("descriptor", 3),
    "BatchNormalization": Signature("desc mean variance beta gamma"),
    "Convolution2d": Signature("convolution2dDescriptor weights biases?"),
    "DepthwiseConvolution2d": Signature("convolution2dDescriptor weights biases?"),
    "FullyConnected": Signature("fullyConnectedDescriptor weights biases?"),
    "TransposeConvolution2d": Signature("descriptor weights biases?"),
    "DetectionPostProcess": Signature("descriptor anchors", 2, 4),
    "Lstm": Signature("descriptor params", 3, 4),
    "QLstm": Signature("descriptor params", 3, 3),
    "QuantizedLstm": Signature("params", 3, 2),
    "UnidirectionalSequenceLstm": Signature("descriptor params", 3, 3),
}


def slot_counts(kind: str, descriptor: Any) -> tuple[int, int]:
    match kind:
        case "Concat":
            return descriptor.GetNumViews(), 1
        case "Splitter":
            return 1, descriptor.GetNumViews()
        case "Stack":
            return descriptor.m_NumInputs, 1
        case "StandIn":
            return descriptor.m_NumInputs, descriptor.m_NumOutputs
        case "Convolution3d":
            return 2 + descriptor.m_BiasEnabled, 1
    return SIGNATURES[kind][1:]
