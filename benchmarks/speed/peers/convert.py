"""Writes a TFLite model for the peers that cannot read it: as ONNX (QDQ if int8) and, if float, for ncnn.

It covers only the operators of the benchmark models, and does not go through crossnn, which is what is on trial.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite
from onnx import helper, numpy_helper

from crossnn.tensors import Array

_DTYPES = {tflite.TensorType.FLOAT32: np.float32, tflite.TensorType.INT32: np.int32, tflite.TensorType.INT8: np.int8}
_OPTIONS = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "FULLY_CONNECTED": tflite.FullyConnectedOptions,
    "ADD": tflite.AddOptions,
}
_RELU, _RELU6 = tflite.ActivationFunctionType.RELU, tflite.ActivationFunctionType.RELU6


@dataclass
class _Tensor:
    name: str
    shape: list[int]
    dtype: Any
    value: Any
    scale: Any
    zero_point: Any


@dataclass
class _Operator:
    """Weights are in OIHW order. All pooling is global."""

    kind: str
    inputs: list[_Tensor]
    output: _Tensor
    activation: int = 0
    groups: int = 1
    strides: list[int] = field(default_factory=list)
    pads: list[int] = field(default_factory=list)
    """Top, left, bottom, right."""


def _read_tensor(model: Any, index: int) -> _Tensor:
    graph = model.Subgraphs(0)
    raw = graph.Tensors(index)
    name = {graph.Inputs(0): "input", graph.Outputs(0): "output"}.get(index, f"t{index}")
    buffer, dtype, shape = model.Buffers(raw.Buffer()), _DTYPES[raw.Type()], raw.ShapeAsNumpy().tolist()
    value = buffer.DataAsNumpy().view(dtype).reshape(shape) if buffer.DataLength() else None
    if dtype != np.float32 and (quantization := raw.Quantization()) and quantization.ScaleLength():
        return _Tensor(name, shape, dtype, value, quantization.ScaleAsNumpy(), quantization.ZeroPointAsNumpy())
    return _Tensor(name, shape, dtype, value, None, None)


def _read_operator(model: Any, raw: Any) -> _Operator:
    code = model.OperatorCodes(raw.OpcodeIndex())
    kind = tflite.opcode2name(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
    inputs = [_read_tensor(model, index) for index in raw.InputsAsNumpy() if index >= 0]
    op = _Operator(kind, inputs, _read_tensor(model, raw.Outputs(0)))
    if kind in _OPTIONS:
        options = _OPTIONS[kind]()
        options.Init(raw.BuiltinOptions().Bytes, raw.BuiltinOptions().Pos)
        op.activation = options.FusedActivationFunction()
    if "CONV" in kind:
        image, weights = inputs[:2]
        op.kind, op.groups = "CONV", 1 if kind == "CONV_2D" else image.shape[3]
        weights.value = weights.value.transpose((0, 3, 1, 2) if kind == "CONV_2D" else (3, 0, 1, 2))
        op.strides = [options.StrideH(), options.StrideW()]
        reach = [(op.output.shape[axis] - 1) * op.strides[axis - 1] + weights.shape[axis] for axis in (1, 2)]
        padding = [max(0, needed - size) for needed, size in zip(reach, image.shape[1:3], strict=True)]
        op.pads = [total // 2 for total in padding] + [total - total // 2 for total in padding]
    elif kind in ("AVERAGE_POOL_2D", "MEAN") and op.output.shape[1:3] == [1, 1]:
        op.kind, op.inputs = "POOL", inputs[:1]
    elif kind == "RESHAPE":
        op.inputs = inputs[:1]
    return op


def _write_onnx(operators: list[_Operator], path: Path) -> None:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def constant(value: Array) -> str:
        constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def node(kind: str, inputs: list[str], **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def scaled(kind: str, name: str, tensor: _Tensor) -> str:
        if tensor.scale is None:
            return name
        zero_point = tensor.zero_point.astype(tensor.dtype)
        return node(kind, [name, constant(tensor.scale.squeeze()), constant(zero_point.squeeze())], axis=0)

    # Each precision gets its input in the layout that ONNX Runtime computes in: NCHW for float, NHWC for int8.
    first, last = operators[0].inputs[0], operators[-1].output
    names, shape = {"input": "input"}, first.shape
    if len(shape) == 4 and first.scale is None:
        shape = [shape[axis] for axis in (0, 3, 1, 2)]
    elif len(shape) == 4:
        names["input"] = node("Transpose", ["input"], perm=[0, 3, 1, 2])
    for op in operators:
        inputs = [scaled("DequantizeLinear", names.get(t.name) or constant(t.value), t) for t in op.inputs]
        if op.kind == "CONV":
            result = node("Conv", inputs, group=op.groups, strides=op.strides, pads=op.pads)
        elif op.kind == "FULLY_CONNECTED":
            result = node("Gemm", inputs, transB=1)
        elif op.kind == "RESHAPE":
            result = node("Reshape", [*inputs, constant(np.array(op.output.shape, np.int64))])
        else:
            result = node({"ADD": "Add", "POOL": "GlobalAveragePool", "SOFTMAX": "Softmax"}[op.kind], inputs)
        if op.activation and op.output.scale is None:  # In int8 the output's range already clamps.
            bounds = [constant(np.array(bound, np.float32)) for bound in (0, 6) if op.activation == _RELU6]
            result = node("Clip" if bounds else "Relu", [result, *bounds])
        names[op.output.name] = scaled("QuantizeLinear", result, op.output)
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(first.dtype))
    given = helper.make_tensor_value_info("input", dtype, shape)
    produced = helper.make_tensor_value_info(names["output"], dtype, last.shape)
    graph = helper.make_graph(nodes, path.stem, [given], [produced], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def _write_ncnn(operators: list[_Operator], path: Path) -> None:
    uses = Counter(tensor.name for op in operators for tensor in op.inputs if tensor.value is None)
    layers: list[str] = []
    weights: list[bytes] = []
    blobs: dict[str, list[str]] = {}

    def layer(kind: str, inputs: list[str], outputs: list[str], parameters: str = "") -> None:
        layers.append(f"{kind} l{len(layers)} {len(inputs)} {len(outputs)} {' '.join(inputs + outputs)} {parameters}")
        blobs.update({name: [name] for name in outputs})

    layer("Input", [], ["input"])
    for op in operators:
        inputs, name = [blobs[tensor.name].pop() for tensor in op.inputs if tensor.value is None], op.output.name
        activation = {0: "", _RELU: "9=1", _RELU6: "9=3 -23310=2,0.0,6.0"}[op.activation]
        if op.kind in ("CONV", "FULLY_CONNECTED"):
            w = op.inputs[1].value
            weights += [bytes(4), w.tobytes(), op.inputs[2].value.tobytes()]
            if op.kind == "CONV" and op.inputs[0].shape[1:3] != [1, 1]:
                window = "13={} 3={} 14={} 4={} 16={} 15={}".format(*op.strides, *op.pads)
                sizes = f"0={len(w)} 11={w.shape[2]} 1={w.shape[3]} 5=1 6={w.size} 7={op.groups}"
                kind = "Convolution" if op.groups == 1 else "ConvolutionDepthWise"
                layer(kind, inputs, [name], f"{sizes} {activation} {window}")
            else:
                layer("InnerProduct", inputs, [name], f"0={len(w)} 1=1 2={w.size} {activation}")
        elif op.kind == "ADD" and op.activation:
            layer("BinaryOp", inputs, [f"{name}sum"])
            layer({_RELU: "ReLU"}[op.activation], [f"{name}sum"], [name])
        else:
            kind = {"ADD": "BinaryOp", "POOL": "Pooling", "RESHAPE": "Flatten", "SOFTMAX": "Softmax"}[op.kind]
            layer(kind, inputs, [name], {"POOL": "0=1 4=1", "SOFTMAX": "0=0 1=1"}.get(op.kind, ""))
        if uses[name] > 1:
            copies = [f"{name}_{i}" for i in range(uses[name])]
            layer("Split", [name], copies)
            blobs[name] = copies
    path.write_text("\n".join(["7767517", f"{len(layers)} {len(blobs)}", *layers, ""]))
    path.with_suffix(".bin").write_bytes(b"".join(weights))


def convert(path: Path) -> None:
    """Writes MODEL.onnx, MODEL.param and MODEL.bin beside MODEL.tflite."""
    model = tflite.Model.GetRootAsModel(path.read_bytes(), 0)
    graph = model.Subgraphs(0)
    operators = [_read_operator(model, graph.Operators(i)) for i in range(graph.OperatorsLength())]
    _write_onnx(operators, path.with_suffix(".onnx"))
    if operators[0].inputs[0].dtype == np.float32:
        _write_ncnn(operators, path.with_suffix(".param"))
