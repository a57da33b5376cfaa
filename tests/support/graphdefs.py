"""Makes small TensorFlow GraphDefs.

graph = Graph()
graph.node("Relu", graph.placeholder("x", (1, 4)), name="y")
graph.save(folder / "model.pb")
"""

import numpy as np
from google.protobuf import text_format
from tensorboard.compat.proto import graph_pb2, types_pb2

_RENAMED = {"float32": "float", "float64": "double", "float16": "half"}


class Graph:
    def __init__(self):
        self.proto = graph_pb2.GraphDef()
        self.proto.versions.producer = 2000

    def node(self, op, *inputs, name=None, **attributes):
        """Returns the node's name. Inputs are references such as "a:1" and "^b", or values, which become constants."""
        references = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        node = self.proto.node.add(name=name or f"{op}_{len(self.proto.node)}", op=op, input=references)
        for key, value in attributes.items():
            _set(node.attr[key], value)
        return node.name

    def placeholder(self, name, shape, dtype="float32"):
        """A size of -1 is unknown, and so is the rank if `shape` is None."""
        self.node("Placeholder", name=name, dtype=np.dtype(dtype))
        declared = self.proto.node[-1].attr["shape"].shape
        declared.unknown_rank = shape is None
        for size in shape or ():
            declared.dim.add(size=size)
        return name

    def constant(self, value, *controls, name=None):
        """Python numbers become int32 or float32."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])
        return self.node("Const", *controls, name=name, dtype=array.dtype, value=array)

    def bytes(self):
        return self.proto.SerializeToString(deterministic=True)

    def text(self):
        return text_format.MessageToString(self.proto)

    def save(self, path):
        path.write_bytes(self.bytes() if path.suffix == ".pb" else self.text().encode())
        return path


def _type_number(dtype):
    return getattr(types_pb2, f"DT_{_RENAMED.get(dtype.name, dtype.name).upper()}")


def _set(attribute, value):
    if isinstance(value, np.ndarray):
        attribute.tensor.dtype, attribute.tensor.tensor_content = _type_number(value.dtype), value.tobytes()
        for size in value.shape:
            attribute.tensor.tensor_shape.dim.add(size=size)
    elif isinstance(value, np.dtype):
        attribute.type = _type_number(value)
    elif isinstance(value, str):
        attribute.s = value.encode()
    elif isinstance(value, list | tuple):
        attribute.list.i.extend(value)
    else:
        setattr(attribute, {bool: "b", int: "i", float: "f"}[type(value)], value)
