"""The descriptors, with PyArmNN 20.08's defaults. Setting a field that does not exist is an error."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from crossnn.compat.pyarmnn.enums import meaning
from crossnn.compat.pyarmnn.tensors import ConstTensor, TensorShape

Numbers = Iterable[int]
Pairs = Iterable[tuple[int, int]]


def known_as(attribute: str, default: Any, enum: str = "") -> Any:
    """A field, with the importer's name for it. One with no name only counts slots, or repeats what they state."""
    return field(default_factory=lambda: copy.copy(default), metadata={"attribute": attribute, "enum": enum})


@dataclass(slots=True)
class Descriptor:
    def attributes(self) -> dict[str, Any]:
        """What the Arm NN importer takes."""
        found = {}
        for each in fields(self):
            value, enum = getattr(self, each.name), each.metadata["enum"]
            if isinstance(value, ConstTensor):
                value = value.to_crossnn()
            elif isinstance(value, Iterable):
                value = tuple(np.ravel(list(value)).tolist())
            found[each.metadata["attribute"]] = meaning(enum, value) if enum else value
        found.pop("", None)
        return found


class PermutationVector(tuple[int, ...]):
    def GetSize(self) -> int:
        return len(self)

    def IsInverse(self, other: "PermutationVector") -> bool:
        return len(self) == len(other) and all(self[place] == axis for axis, place in enumerate(other))


@dataclass(slots=True)
class _Window(Descriptor):
    m_PadLeft: int = known_as("left", 0)
    m_PadRight: int = known_as("right", 0)
    m_PadTop: int = known_as("top", 0)
    m_PadBottom: int = known_as("bottom", 0)
    m_StrideX: int = known_as("stride_x", 0)
    m_StrideY: int = known_as("stride_y", 0)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class ActivationDescriptor(Descriptor):
    m_Function: int = known_as("function", 0, "ActivationFunction")
    m_A: float = known_as("a", 0.0)
    m_B: float = known_as("b", 0.0)


@dataclass(slots=True)
class ArgMinMaxDescriptor(Descriptor):
    m_Function: int = known_as("function", 0, "ArgMinMaxFunction")
    m_Axis: int = known_as("axis", -1)


@dataclass(slots=True)
class BatchMatMulDescriptor(Descriptor):
    m_TransposeX: bool = known_as("transpose_x", False)
    m_TransposeY: bool = known_as("transpose_y", False)
    m_AdjointX: bool = known_as("adjoint_x", False)
    m_AdjointY: bool = known_as("adjoint_y", False)
    m_DataLayoutX: int = known_as("layout_x", 1, "DataLayout")
    m_DataLayoutY: int = known_as("layout_y", 1, "DataLayout")


@dataclass(slots=True)
class BatchNormalizationDescriptor(Descriptor):
    m_Eps: float = known_as("epsilon", 1e-4)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class BatchToSpaceNdDescriptor(Descriptor):
    m_BlockShape: Numbers = known_as("block", [1, 1])
    m_Crops: Pairs = known_as("margins", [(0, 0), (0, 0)])
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class BroadcastToDescriptor(Descriptor):
    m_BroadcastToShape: Numbers = known_as("shape", TensorShape())


@dataclass(slots=True)
class ChannelShuffleDescriptor(Descriptor):
    m_NumGroups: int = known_as("groups", 0)
    m_Axis: int = known_as("axis", 0)


@dataclass(slots=True)
class ComparisonDescriptor(Descriptor):
    m_Operation: int = known_as("operation", 0, "ComparisonOperation")


@dataclass(slots=True)
class Convolution2dDescriptor(_Window):
    m_DilationX: int = known_as("dilation_x", 1)
    m_DilationY: int = known_as("dilation_y", 1)
    m_BiasEnabled: bool = known_as("has_bias", False)


@dataclass(slots=True)
class Convolution3dDescriptor(Convolution2dDescriptor):
    m_PadFront: int = known_as("front", 0)
    m_PadBack: int = known_as("back", 0)
    m_StrideX: int = known_as("stride_x", 1)
    m_StrideY: int = known_as("stride_y", 1)
    m_StrideZ: int = known_as("stride_z", 1)
    m_DilationZ: int = known_as("dilation_z", 1)
    m_DataLayout: int = known_as("layout", 3, "DataLayout")


@dataclass(slots=True)
class DepthwiseConvolution2dDescriptor(Convolution2dDescriptor):
    pass


@dataclass(slots=True)
class DetectionPostProcessDescriptor(Descriptor):
    m_MaxDetections: int = known_as("max_detections", 0)
    m_MaxClassesPerDetection: int = known_as("max_classes_per_detection", 1)
    m_DetectionsPerClass: int = known_as("detections_per_class", 1)
    m_NmsScoreThreshold: float = known_as("score_threshold", 0.0)
    m_NmsIouThreshold: float = known_as("iou_threshold", 0.0)
    m_NumClasses: int = known_as("classes", 0)
    m_UseRegularNms: bool = known_as("regular_nms", False)
    m_ScaleX: float = known_as("scale_x", 0.0)
    m_ScaleY: float = known_as("scale_y", 0.0)
    m_ScaleW: float = known_as("scale_w", 0.0)
    m_ScaleH: float = known_as("scale_h", 0.0)


@dataclass(slots=True)
class ElementwiseBinaryDescriptor(Descriptor):
    m_Operation: int = known_as("operation", 0, "BinaryOperation")


@dataclass(slots=True)
class ElementwiseUnaryDescriptor(Descriptor):
    m_Operation: int = known_as("operation", 0, "UnaryOperation")


@dataclass(slots=True)
class FakeQuantizationDescriptor(Descriptor):
    m_Min: float = known_as("minimum", -6.0)
    m_Max: float = known_as("maximum", 6.0)


@dataclass(slots=True)
class FillDescriptor(Descriptor):
    m_Value: float = known_as("value", 0.0)


@dataclass(slots=True)
class FullyConnectedDescriptor(Descriptor):
    m_BiasEnabled: bool = known_as("has_bias", False)
    m_TransposeWeightMatrix: bool = known_as("transposed", False)


@dataclass(slots=True)
class GatherDescriptor(Descriptor):
    m_Axis: int = known_as("axis", 0)


@dataclass(slots=True)
class InstanceNormalizationDescriptor(Descriptor):
    m_Gamma: float = known_as("gamma", 1.0)
    m_Beta: float = known_as("beta", 0.0)
    m_Eps: float = known_as("epsilon", 1e-12)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class L2NormalizationDescriptor(Descriptor):
    m_Eps: float = known_as("epsilon", 1e-12)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class LogicalBinaryDescriptor(Descriptor):
    m_Operation: int = known_as("operation", 0, "LogicalBinaryOperation")


@dataclass(slots=True)
class _Gates(Descriptor):
    m_CifgEnabled: bool = known_as("coupled", True)
    m_PeepholeEnabled: bool = known_as("has_peepholes", False)
    m_ProjectionEnabled: bool = known_as("has_projection", False)
    m_LayerNormEnabled: bool = known_as("has_norms", False)


@dataclass(slots=True)
class LstmDescriptor(_Gates):
    m_ActivationFunc: int = known_as("activation", 1)
    m_ClippingThresCell: float = known_as("cell_clip", 0.0)
    m_ClippingThresProj: float = known_as("projection_clip", 0.0)
    m_TimeMajor: bool = known_as("time_major", False)


@dataclass(slots=True)
class MeanDescriptor(Descriptor):
    m_Axis: Numbers = known_as("axes", [])
    m_KeepDims: bool = known_as("keep_dims", False)


@dataclass(slots=True)
class NormalizationDescriptor(Descriptor):
    m_NormChannelType: int = known_as("channel", 0, "NormalizationAlgorithmChannel")
    m_NormMethodType: int = known_as("method", 0, "NormalizationAlgorithmMethod")
    m_NormSize: int = known_as("size", 0)
    m_Alpha: float = known_as("alpha", 0.0)
    m_Beta: float = known_as("beta", 0.0)
    m_K: float = known_as("k", 0.0)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class PadDescriptor(Descriptor):
    m_PadList: Pairs = known_as("margins", [])
    m_PadValue: float = known_as("value", 0.0)
    m_PaddingMode: int = known_as("mode", 0, "PaddingMode")


@dataclass(slots=True)
class PermuteDescriptor(Descriptor):
    m_DimMappings: Numbers = known_as("mapping", PermutationVector())


@dataclass(slots=True)
class Pooling2dDescriptor(_Window):
    m_PoolType: int = known_as("algorithm", 0, "PoolingAlgorithm")
    m_PoolWidth: int = known_as("width", 0)
    m_PoolHeight: int = known_as("height", 0)
    m_OutputShapeRounding: int = known_as("rounding", 0, "OutputShapeRounding")
    m_PaddingMethod: int = known_as("padding", 1, "PaddingMethod")


@dataclass(slots=True)
class Pooling3dDescriptor(Pooling2dDescriptor):
    m_PadFront: int = known_as("front", 0)
    m_PadBack: int = known_as("back", 0)
    m_StrideZ: int = known_as("stride_z", 0)
    m_PoolDepth: int = known_as("depth", 0)
    m_DataLayout: int = known_as("layout", 4, "DataLayout")


@dataclass(slots=True)
class QLstmDescriptor(_Gates):
    m_CellClip: float = known_as("cell_clip", 0.0)
    m_ProjectionClip: float = known_as("projection_clip", 0.0)
    m_InputIntermediateScale: float = known_as("input_scale", 0.0)
    m_ForgetIntermediateScale: float = known_as("forget_scale", 0.0)
    m_CellIntermediateScale: float = known_as("cell_scale", 0.0)
    m_OutputIntermediateScale: float = known_as("output_scale", 0.0)
    m_HiddenStateZeroPoint: int = known_as("hidden_zero_point", 0)
    m_HiddenStateScale: float = known_as("hidden_scale", 0.0)


@dataclass(slots=True)
class ReduceDescriptor(Descriptor):
    m_KeepDims: bool = known_as("keep_dims", False)
    m_vAxis: Numbers = known_as("axes", [])
    m_ReduceOperation: int = known_as("operation", 0, "ReduceOperation")


@dataclass(slots=True)
class ReshapeDescriptor(Descriptor):
    m_TargetShape: Numbers = known_as("shape", TensorShape())


@dataclass(slots=True)
class ResizeDescriptor(Descriptor):
    m_TargetWidth: int = known_as("width", 0)
    m_TargetHeight: int = known_as("height", 0)
    m_Method: int = known_as("method", 1, "ResizeMethod")
    m_AlignCorners: bool = known_as("align_corners", False)
    m_HalfPixelCenters: bool = known_as("half_pixel_centers", False)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class ScatterNdDescriptor(Descriptor):
    m_Function: int = known_as("function", 0, "ScatterNdFunction")
    m_InputEnabled: bool = known_as("has_input", True)
    m_Axis: int = known_as("axis", 0)
    m_AxisEnabled: bool = known_as("has_axis", False)


@dataclass(slots=True)
class SliceDescriptor(Descriptor):
    m_Begin: Numbers = known_as("begin", [])
    m_Size: Numbers = known_as("size", [])


@dataclass(slots=True)
class SoftmaxDescriptor(Descriptor):
    m_Beta: float = known_as("beta", 1.0)
    m_Axis: int = known_as("axis", -1)


@dataclass(slots=True)
class SpaceToBatchNdDescriptor(Descriptor):
    m_BlockShape: Numbers = known_as("block", [1, 1])
    m_PadList: Pairs = known_as("margins", [(0, 0), (0, 0)])
    m_DataLayout: int = known_as("layout", 1, "DataLayout")


@dataclass(slots=True)
class SpaceToDepthDescriptor(Descriptor):
    m_BlockSize: int = known_as("block", 1)
    m_DataLayout: int = known_as("layout", 2, "DataLayout")


@dataclass(slots=True)
class StackDescriptor(Descriptor):
    m_Axis: int = known_as("axis", 0)
    m_NumInputs: int = known_as("", 0)
    m_InputShape: Numbers = known_as("", TensorShape())


@dataclass(slots=True)
class StandInDescriptor(Descriptor):
    m_NumInputs: int = known_as("", 0)
    m_NumOutputs: int = known_as("", 0)


@dataclass(slots=True)
class TileDescriptor(Descriptor):
    m_Multiples: Numbers = known_as("multiples", [])


@dataclass(slots=True)
class TransposeConvolution2dDescriptor(_Window):
    m_BiasEnabled: bool = known_as("has_bias", False)
    m_OutputShapeEnabled: bool = known_as("", False)
    m_OutputShape: Numbers = known_as("output_shape", [])


@dataclass(slots=True)
class StridedSliceDescriptor(Descriptor):
    m_Begin: Numbers = known_as("begin", [])
    m_End: Numbers = known_as("end", [])
    m_Stride: Numbers = known_as("stride", [])
    m_BeginMask: int = known_as("begin_mask", 0)
    m_EndMask: int = known_as("end_mask", 0)
    m_ShrinkAxisMask: int = known_as("shrink_axis_mask", 0)
    m_EllipsisMask: int = known_as("ellipsis_mask", 0)
    m_NewAxisMask: int = known_as("new_axis_mask", 0)
    m_DataLayout: int = known_as("layout", 1, "DataLayout")

    def GetStartForAxis(self, inputShape: TensorShape, axis: int) -> int:
        return self._range(inputShape, axis).start

    def GetStopForAxis(self, inputShape: TensorShape, axis: int, startForAxis: int) -> int:
        return startForAxis + 1 if self.m_ShrinkAxisMask >> axis & 1 else self._range(inputShape, axis).stop

    def _range(self, shape: TensorShape, axis: int) -> range:
        begin, end, stride = (list(each)[axis] for each in (self.m_Begin, self.m_End, self.m_Stride))
        bounds = (None if self.m_BeginMask >> axis & 1 else begin, None if self.m_EndMask >> axis & 1 else end)
        return range(shape[axis])[slice(*bounds, stride)]


DepthToSpaceDescriptor = SpaceToDepthDescriptor
LogSoftmaxDescriptor = SoftmaxDescriptor
TransposeDescriptor = PermuteDescriptor
UnidirectionalSequenceLstmDescriptor = LstmDescriptor


@dataclass(slots=True)
class QuantizedLstmInputParams(Descriptor):
    m_InputToInputWeights: ConstTensor | None = known_as("input_i", None)
    m_InputToForgetWeights: ConstTensor | None = known_as("input_f", None)
    m_InputToCellWeights: ConstTensor | None = known_as("input_c", None)
    m_InputToOutputWeights: ConstTensor | None = known_as("input_o", None)
    m_RecurrentToInputWeights: ConstTensor | None = known_as("recurrent_i", None)
    m_RecurrentToForgetWeights: ConstTensor | None = known_as("recurrent_f", None)
    m_RecurrentToCellWeights: ConstTensor | None = known_as("recurrent_c", None)
    m_RecurrentToOutputWeights: ConstTensor | None = known_as("recurrent_o", None)
    m_InputGateBias: ConstTensor | None = known_as("bias_i", None)
    m_ForgetGateBias: ConstTensor | None = known_as("bias_f", None)
    m_CellBias: ConstTensor | None = known_as("bias_c", None)
    m_OutputGateBias: ConstTensor | None = known_as("bias_o", None)


@dataclass(slots=True)
class LstmInputParams(QuantizedLstmInputParams):
    m_CellToInputWeights: ConstTensor | None = known_as("peephole_i", None)
    m_CellToForgetWeights: ConstTensor | None = known_as("peephole_f", None)
    m_CellToOutputWeights: ConstTensor | None = known_as("peephole_o", None)
    m_InputLayerNormWeights: ConstTensor | None = known_as("norm_i", None)
    m_ForgetLayerNormWeights: ConstTensor | None = known_as("norm_f", None)
    m_CellLayerNormWeights: ConstTensor | None = known_as("norm_c", None)
    m_OutputLayerNormWeights: ConstTensor | None = known_as("norm_o", None)
    m_ProjectionWeights: ConstTensor | None = known_as("projection", None)
    m_ProjectionBias: ConstTensor | None = known_as("projection_bias", None)


__all__ = [
    "ActivationDescriptor",
    "ArgMinMaxDescriptor",
    "BatchMatMulDescriptor",
    "BatchNormalizationDescriptor",
    "BatchToSpaceNdDescriptor",
    "BroadcastToDescriptor",
    "ChannelShuffleDescriptor",
    "ComparisonDescriptor",
    "Convolution2dDescriptor",
    "Convolution3dDescriptor",
    "DepthToSpaceDescriptor",
    "DepthwiseConvolution2dDescriptor",
    "DetectionPostProcessDescriptor",
    "ElementwiseBinaryDescriptor",
    "ElementwiseUnaryDescriptor",
    "FakeQuantizationDescriptor",
    "FillDescriptor",
    "FullyConnectedDescriptor",
    "GatherDescriptor",
    "InstanceNormalizationDescriptor",
    "L2NormalizationDescriptor",
    "LogSoftmaxDescriptor",
    "LogicalBinaryDescriptor",
    "LstmDescriptor",
    "LstmInputParams",
    "MeanDescriptor",
    "NormalizationDescriptor",
    "PadDescriptor",
    "PermutationVector",
    "PermuteDescriptor",
    "Pooling2dDescriptor",
    "Pooling3dDescriptor",
    "QLstmDescriptor",
    "QuantizedLstmInputParams",
    "ReduceDescriptor",
    "ReshapeDescriptor",
    "ResizeDescriptor",
    "ScatterNdDescriptor",
    "SliceDescriptor",
    "SoftmaxDescriptor",
    "SpaceToBatchNdDescriptor",
    "SpaceToDepthDescriptor",
    "StackDescriptor",
    "StandInDescriptor",
    "StridedSliceDescriptor",
    "TileDescriptor",
    "TransposeConvolution2dDescriptor",
    "TransposeDescriptor",
    "UnidirectionalSequenceLstmDescriptor",
]
