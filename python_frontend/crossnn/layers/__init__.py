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
    Minimum,
    Multiplication,
    Rsqrt,
    Subtraction,
)
from crossnn.layers.base import Layer
from crossnn.layers.conversion import Cast, Dequantize, FakeQuantization, Quantize
from crossnn.layers.convolution import Convolution2d, Convolution3d, DepthwiseConvolution2d, TransposeConvolution2d
from crossnn.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary, LogicalBinary, Select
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
from crossnn.layers.pooling import Pooling2d, Pooling3d
from crossnn.layers.products import BatchMatMul, FullyConnected
from crossnn.layers.reduction import ArgMinMax, CumulativeSum, LogSoftmax, Reduce, Softmax, TopK

__all__ = [
    "Abs",
    "Activation",
    "Addition",
    "ArgMinMax",
    "BatchMatMul",
    "BroadcastTo",
    "Cast",
    "ChannelShuffle",
    "Comparison",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution2d",
    "Convolution3d",
    "CumulativeSum",
    "DepthwiseConvolution2d",
    "Dequantize",
    "Division",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "Equal",
    "FakeQuantization",
    "Floor",
    "FullyConnected",
    "Greater",
    "Layer",
    "LogSoftmax",
    "LogicalBinary",
    "Maximum",
    "Mean",
    "Minimum",
    "Multiplication",
    "Pad",
    "Pooling2d",
    "Pooling3d",
    "Prelu",
    "Quantize",
    "Reduce",
    "Reshape",
    "ReverseV2",
    "Rsqrt",
    "Select",
    "Slice",
    "Softmax",
    "StridedSlice",
    "Subtraction",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
]
