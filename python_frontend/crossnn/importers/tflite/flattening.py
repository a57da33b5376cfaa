"""A TFLite subgraph as operations in which every tensor is written once.

TFLite changes variables in place. Here each becomes a VARIABLE operation, which gives the value left by the previous
run, and each change makes a new tensor.
"""

from collections.abc import Callable
from dataclasses import dataclass

from crossnn.importers.source import Operation
from crossnn.importers.tflite.file import ModelFile, OperatorRecord, TensorRecord
from crossnn.tensors import Tensor, constant


@dataclass(frozen=True)
class Detail:
    model: ModelFile
    operator: OperatorRecord
    depth: int
    """How many subgraphs deep the operator is."""


class Flattened:
    """`prefix` starts the names of a subgraph that is inlined into another."""

    def __init__(self, model: ModelFile, index: int, prefix: str = "", depth: int = 0) -> None:
        self.operations: list[Operation] = []
        self.constants: dict[str, Callable[[], Tensor]] = {}
        self._model, self._index, self._prefix, self._depth = model, index, prefix, depth
        self._latest: dict[TensorRecord, str] = {}
        self._handles: dict[TensorRecord, tuple[bytes, bytes]] = {}
        self._assigned: dict[tuple[bytes, bytes], str] = {}
        self._initial: dict[tuple[bytes, bytes], str] = {}
        self._read_first: dict[tuple[bytes, bytes], TensorRecord] = {}

        graph = model.subgraphs[index]
        written = {*graph.inputs, *(tensor for operator in graph.operators for tensor in operator.outputs)}
        variables = [tensor for tensor in graph.tensors if tensor.is_variable and tensor not in written]
        for tensor in graph.tensors:
            if tensor not in written and not tensor.is_variable:
                self._add_constant(tensor)
        for operator in graph.operators:
            self._add_operator(operator)
        for tensor in variables:
            self._add_variable(tensor, "", self._latest.get(tensor, ""))
        for key, tensor in self._read_first.items():
            following = f"{self.name(tensor)}/next" if key in self._assigned else ""
            if following:
                self._add(OperatorRecord("READ_VARIABLE", {}, [], [tensor]), [self._assigned[key]], [following])
            self._add_variable(tensor, self._initial.get(key, ""), following)
        self.inputs = [self.name(tensor) for tensor in graph.inputs]
        self.outputs = [self.name(tensor) for tensor in graph.outputs]

    def name(self, tensor: TensorRecord) -> str:
        return self._latest.get(tensor, self._prefix + tensor.name)

    def _add_constant(self, tensor: TensorRecord) -> None:
        if self._prefix:  # Every pass through a loop shares them.
            self._latest[tensor] = f"subgraph {self._index}/{tensor.name}"
        name = self.name(tensor)
        if tensor.sparsity:
            self.constants[f"{name}/stored"] = lambda: constant(tensor.stored_values())
            self._add(OperatorRecord("SPARSE_CONSTANT", {}, [], [tensor]), [f"{name}/stored"], [name])
        elif tensor.data.size or 0 in tensor.shape:
            self.constants[name] = tensor.constant

    def _add_variable(self, tensor: TensorRecord, initial: str, following: str) -> None:
        record = OperatorRecord("VARIABLE", {}, [], [tensor])
        self._add(record, [initial], [self._prefix + tensor.name], following)

    def _add_operator(self, operator: OperatorRecord) -> None:
        if self._tracks_resource(operator):
            return
        inputs = [self.name(tensor) if tensor else "" for tensor in operator.inputs]
        outputs = [self.name(tensor) for tensor in operator.outputs]
        # A converter returns the new values of the variables that it reads, after its outputs.
        for tensor in operator.inputs:
            if tensor and tensor.is_variable and operator.kind.endswith(("LSTM", "RNN", "SVDF")):
                self._latest[tensor] = f"{self.name(tensor)}/next"
                outputs.append(self._latest[tensor])
        self._add(operator, inputs, outputs)

    def _tracks_resource(self, operator: OperatorRecord) -> bool:
        """Follows an operator on resource variables, if it is one."""
        handle = self._handles.get(operator.inputs[0]) if operator.inputs and operator.inputs[0] else None
        if operator.kind == "VAR_HANDLE" and not self._depth:
            self._handles[operator.outputs[0]] = (operator.options["container"], operator.options["shared_name"])
        elif operator.kind == "CALL_ONCE" and not self._prefix:
            initializer = Flattened(self._model, operator.options["init_subgraph_index"], "initializer/")
            self.operations += initializer.operations
            self.constants |= initializer.constants
            self._initial |= initializer._assigned
        elif operator.kind == "ASSIGN_VARIABLE" and handle and operator.inputs[1]:
            self._assigned[handle] = self.name(operator.inputs[1])
        elif operator.kind == "READ_VARIABLE" and handle:
            (result,) = operator.outputs
            if handle not in self._assigned and handle not in self._read_first:
                self._read_first[handle] = result
            else:
                current = self._assigned.get(handle) or self.name(self._read_first[handle])
                self._add(operator, [current], [self.name(result)])
        else:
            return False
        return True

    def _add(self, operator: OperatorRecord, inputs: list[str], outputs: list[str], feedback: str = "") -> None:
        detail = Detail(self._model, operator, self._depth)
        name = outputs[0] if outputs else operator.kind
        self.operations.append(Operation(name, operator.kind, inputs, outputs, operator.options, detail, feedback))
