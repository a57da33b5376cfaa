"""Small ONNX models, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from crossnn import reference
from crossnn.importers.onnx import convert
from crossnn.importers.source import Request

rng = np.random.default_rng(4)


def floats(*shape, low=-2.0, high=2.0):
    return rng.uniform(low, high, shape).astype(np.float32)


def codes(dtype, *shape):
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))


def ints(*numbers):
    return np.array(numbers, np.int64)


def node(kind, inputs, outputs="y", **attributes):
    """Names are separated by commas, and a kind may start with its domain."""
    domain, _, op_type = kind.rpartition(".")
    return helper.make_node(
        op_type, inputs.split(",") if inputs else [], outputs.split(","), domain=domain, **attributes
    )


def graph(nodes, feed=None, constants=None, outputs="y"):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in (feed or {}).items()
    ]
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    return helper.make_graph(nodes, "test", inputs, [onnx.ValueInfoProto(name=n) for n in outputs.split(",")], stored)


def model(nodes, feed, constants=None, outputs="y", opset=17, functions=()):
    opsets = {"": opset} | {each.domain: 1 for each in (*nodes, *functions) if each.domain}
    imports = [helper.make_opsetid(*item) for item in opsets.items()]
    whole = graph(nodes, feed, constants, outputs)
    return helper.make_model(whole, opset_imports=imports, ir_version=10, functions=functions)


def imported(proto, shapes=None, outputs=None):
    return convert(proto, Request.of(shapes, outputs))


def runtime_answers(source, feed):
    """With no optimizations, so that each node means just what ONNX says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(
        source.SerializeToString() if isinstance(source, onnx.ModelProto) else source, options
    )
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def difference(actual, expected, relative=1e-4, steps=0):
    """Why two arrays differ, or None. `relative` is a share of the largest magnitude; `steps` is for 8-bit codes."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        bound = max(relative, 2 * np.finfo(expected.dtype).eps.item()) * largest + 1e-7
        wrong = ~np.isclose(actual.astype(np.float64), expected.astype(np.float64), 0, bound, equal_nan=True)
    elif steps and expected.dtype.itemsize == 1:
        wrong = np.abs(actual.astype(int) - expected) > steps
    else:
        wrong = np.asarray(actual != expected)
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} values differ: {actual[wrong][:3]}, expected {expected[wrong][:3]}"


def check(proto, feed, **tolerance):
    """Compares the reference's answers with ONNX Runtime's, and returns the network."""
    network = imported(proto)
    actual = reference.evaluate(network, feed)
    for name, expected in runtime_answers(proto, feed).items():
        assert difference(actual[name], expected, **tolerance) is None, name
    return network


def layer_names(network):
    return [type(each.layer).__name__ for each in network.nodes]
