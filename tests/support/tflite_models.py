"""Makes small TFLite models, and runs them on LiteRT's reference kernels.

    model = Model()
    x = model.input("x", (1, 8, 8, 3), "int8", (0.5, -1))
    model.output(model.op("MAX_POOL_2D", [x], Pool2D=dict(filter_width=2, filter_height=2, ...)))
    expected = run_litert(model.bytes(), model.random_inputs())

A quantization is (scale, zero point) or (scales, zero points, axis).
"""

import re
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


@dataclass(frozen=True)
class Out:
    """An operator's output. LiteRT works out most shapes itself."""

    dtype: str = "float32"
    quantization: tuple | None = None
    shape: tuple = ()
    name: str | None = None


@dataclass(frozen=True)
class Ref:
    index: int
    name: str
    shape: tuple
    dtype: str
    quantization: tuple | None

    def like(self, name=None):
        return Out(self.dtype, self.quantization, name=name)


class Model:
    """A model and its first subgraph. `subgraph()` gives a `Model` that writes another one of the same file."""

    def __init__(self, file=None):
        self.file = file or schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
        )
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.file.subgraphs)
        self.file.subgraphs.append(self.graph)
        self.inputs = []

    def subgraph(self):
        return Model(self.file)

    def tensor(self, shape, dtype="float32", quantization=None, name=None, data=None, **fields):
        index = len(self.graph.tensors)
        name = f"t{index}" if name is None else name
        kind = getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, name=name, **{_camel(k): v for k, v in fields.items()})
        if quantization:
            scales, zero_points, axis = (*quantization, 0)[:3]
            scales = np.atleast_1d(scales).astype(np.float32)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=np.full(scales.shape, zero_points, np.int64), quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.file.buffers)
            self.file.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        self.graph.tensors.append(tensor)
        return Ref(index, name, tuple(shape), dtype, quantization)

    def input(self, name, shape, dtype="float32", quantization=None, **fields):
        self.inputs.append(self.tensor(shape, dtype, quantization, name, **fields))
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, value, quantization=None, name=None):
        """Python numbers become int32 or float32."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])
        return self.tensor(array.shape, array.dtype.name, quantization, name, array.tobytes())

    def op(self, kind, inputs, outputs=None, custom_options=None, intermediates=(), **options):
        """Adds an operator. `outputs` is an `Out` or a list of them, by default one like the first input.

        Its options go by their table's name, as in `Softmax={"beta": 1.0}`.
        """
        inputs = [x if x is None or isinstance(x, Ref) else self.constant(x) for x in inputs]
        outputs = inputs[0].like() if outputs is None else outputs
        made = [
            self.tensor(out.shape, out.dtype, out.quantization, out.name)
            for out in (outputs if isinstance(outputs, list) else [outputs])
        ]
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number)
        if kind == "BROADCAST_TO":
            code.version = 2  # LiteRT has no version 1.
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode = kind
        self.file.operatorCodes.append(code)
        operator = schema.OperatorT(
            opcodeIndex=len(self.file.operatorCodes) - 1,
            inputs=[-1 if x is None else x.index for x in inputs],
            outputs=[out.index for out in made],
            intermediates=[x.index for x in intermediates],
            customOptions=custom_options and list(custom_options),
        )
        for table, fields in options.items():
            value = getattr(schema, f"{table}OptionsT")(**{_camel(name): value for name, value in fields.items()})
            if hasattr(schema.BuiltinOptions, f"{table}Options"):
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
                operator.builtinOptions = value
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{table}Options")
                operator.builtinOptions2 = value
        self.graph.operators.append(operator)
        return made if isinstance(outputs, list) else made[0]

    def output(self, *tensors):
        self.graph.outputs += [tensor.index for tensor in tensors]
        return self

    def signature(self, key, inputs, outputs):
        """Makes this subgraph an entry point. `inputs` and `outputs` map the signature's names to tensors."""
        ends = [[schema.TensorMapT(name=n, tensorIndex=t.index) for n, t in each.items()] for each in (inputs, outputs)]
        self.file.signatureDefs.append(
            schema.SignatureDefT(inputs=ends[0], outputs=ends[1], signatureKey=key, subgraphIndex=self.index)
        )

    def bytes(self):
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.bytes())
        return path

    def random_inputs(self, seed=0):
        rng = np.random.default_rng(seed)
        return {x.name: random_values(rng, x.shape, x.dtype) for x in self.inputs}


def random_values(rng, shape, dtype="float32"):
    """Standard normal floats, 8- and 16-bit integers over their whole range, or small wider integers."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if np.dtype(dtype).itemsize <= 2 else (-20, 20)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def run_litert(content, inputs, resolver=OpResolverType.BUILTIN_REF):
    """The outputs by name. Given a list of inputs, it runs them in turn, keeping the state, and returns a list."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver, num_threads=1)
    runs = inputs if isinstance(inputs, list) else [inputs]
    for detail in interpreter.get_input_details():
        if runs[0][detail["name"]].shape != tuple(detail["shape"]):
            interpreter.resize_tensor_input(detail["index"], runs[0][detail["name"]].shape)
    interpreter.allocate_tensors()
    results = []
    for values in runs:
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], values[detail["name"]])
        interpreter.invoke()
        details = interpreter.get_output_details()
        results.append({detail["name"]: np.array(interpreter.get_tensor(detail["index"])) for detail in details})
    return results if isinstance(inputs, list) else results[0]


def _camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)
