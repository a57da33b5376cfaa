"""The layers of a network. Each descriptor's docstring states its inputs."""

from crossnn.layers.activation import Activation, Prelu
from crossnn.layers.aliases import (
    Abs,
    Addition,
    ConvertFp16ToFp32,
    ConvertFp32ToFp16,
    Division,
    Equal,
    Floor,
    Greater,
    Maximum,
    Mean,
    Merger,
    Minimum,
    Multiplication,
    Permute,
    ResizeBilinear,
    Rsqrt,
    Subtraction,
)
from crossnn.layers.base import Layer
from crossnn.layers.blocks import BatchToSpaceNd, DepthToSpace, SpaceToBatchNd, SpaceToDepth
from crossnn.layers.control import Merge, Switch
from crossnn.layers.conversion import Cast, Dequantize, FakeQuantization, Quantize
from crossnn.layers.convolution import Convolution2d, Convolution3d, DepthwiseConvolution2d, TransposeConvolution2d
from crossnn.layers.detection import DetectionPostProcess
from crossnn.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary, LogicalBinary, Select
from crossnn.layers.external import PreCompiled, StandIn
from crossnn.layers.indexing import Gather, GatherElements, GatherNd, ScatterElements, ScatterNd
from crossnn.layers.joining import Concat, Splitter, Stack
from crossnn.layers.known import Fill, Rank, Shape
from crossnn.layers.movement import (
    BroadcastTo,
    ChannelShuffle,
    Pad,
    Reshape,
    ReverseV2,
    Slice,
    StridedSlice,
    Tile,
    Transpose,
)
from crossnn.layers.normalization import (
    BatchNormalization,
    InstanceNormalization,
    L2Normalization,
    LayerNormalization,
    Normalization,
)
from crossnn.layers.pooling import Pooling2d, Pooling3d
from crossnn.layers.products import BatchMatMul, FullyConnected
from crossnn.layers.recurrent import Lstm, QLstm, QuantizedLstm, UnidirectionalSequenceLstm
from crossnn.layers.reduction import ArgMinMax, CumulativeSum, LogSoftmax, Reduce, Softmax, TopK
from crossnn.layers.resize import Resize

__all__ = [
    "Abs",
    "Activation",
    "Addition",
    "ArgMinMax",
    "BatchMatMul",
    "BatchNormalization",
    "BatchToSpaceNd",
    "BroadcastTo",
    "Cast",
    "ChannelShuffle",
    "Comparison",
    "Concat",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution2d",
    "Convolution3d",
    "CumulativeSum",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "DetectionPostProcess",
    "Division",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "Equal",
    "FakeQuantization",
    "Fill",
    "Floor",
    "FullyConnected",
    "Gather",
    "GatherElements",
    "GatherNd",
    "Greater",
    "InstanceNormalization",
    "L2Normalization",
    "Layer",
    "LayerNormalization",
    "LogSoftmax",
    "LogicalBinary",
    "Lstm",
    "Maximum",
    "Mean",
    "Merge",
    "Merger",
    "Minimum",
    "Multiplication",
    "Normalization",
    "Pad",
    "Permute",
    "Pooling2d",
    "Pooling3d",
    "PreCompiled",
    "Prelu",
    "QLstm",
    "Quantize",
    "QuantizedLstm",
    "Rank",
    "Reduce",
    "Reshape",
    "Resize",
    "ResizeBilinear",
    "ReverseV2",
    "Rsqrt",
    "ScatterElements",
    "ScatterNd",
    "Select",
    "Shape",
    "Slice",
    "Softmax",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Splitter",
    "Stack",
    "StandIn",
    "StridedSlice",
    "Subtraction",
    "Switch",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
    "UnidirectionalSequenceLstm",
]
