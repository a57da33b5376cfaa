"""A network that is built from layers and slots, in any order."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from crossnn.compat.pyarmnn.descriptors import Descriptor, QuantizedLstmInputParams
from crossnn.compat.pyarmnn.errors import ArmnnError, as_runtime_errors
from crossnn.compat.pyarmnn.signatures import SIGNATURES, slot_counts
from crossnn.compat.pyarmnn.tensors import ConstTensor, TensorInfo
from crossnn.compat.pyarmnn.views import ConcatDescriptor
from crossnn.importers import armnn
from crossnn.importers.armnn.graph import ArmnnLayer, unique_names
from crossnn.importers.source import Request
from crossnn.network import Network
from crossnn.network.printing import to_text

_TENSOR_NAMES = {"input": "value", "biases": "bias"}
_guids = itertools.count(1)


class IInputSlot:
    def __init__(self, layer: "IConnectableLayer") -> None:
        self._layer = layer
        self._source: IOutputSlot | None = None

    def GetConnection(self) -> "IOutputSlot | None":
        return self._source


class IOutputSlot:
    def __init__(self, layer: "IConnectableLayer", index: int) -> None:
        self._layer, self._index = layer, index
        self._info: TensorInfo | None = None
        self._readers: list[IInputSlot] = []

    def Connect(self, destination: IInputSlot) -> int:
        if destination._source is not None:
            raise ArmnnError(f"That input slot of {destination._layer} is connected already.")
        if self._layer in destination._layer.downstream():
            raise ArmnnError(f"Connecting {self._layer} to {destination._layer} would make a cycle.")
        destination._source = self
        self._readers.append(destination)
        return len(self._readers) - 1

    def Disconnect(self, slot: IInputSlot) -> None:
        if slot in self._readers:
            self._readers.remove(slot)
            slot._source = None

    def GetConnection(self, index: int) -> IInputSlot:
        return self._readers[index]

    def GetNumConnections(self) -> int:
        return len(self._readers)

    __getitem__ = GetConnection
    __len__ = GetNumConnections

    def SetTensorInfo(self, tensorInfo: TensorInfo) -> None:
        self._info = TensorInfo(tensorInfo)

    def GetTensorInfo(self) -> TensorInfo:
        return self._info or TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self._info is not None

    def CalculateIndexOnOwner(self) -> int:
        return self._index

    def GetOwningLayerGuid(self) -> int:
        return self._layer.GetGuid()


class IConnectableLayer:
    def __init__(self, kind: str, name: str, arguments: dict[str, Any]) -> None:
        self._kind, self._name, self._guid = kind, name, next(_guids)
        # Programs go on to change a descriptor for their next layer.
        self._arguments = {k: v if isinstance(v, ConstTensor) else copy.deepcopy(v) for k, v in arguments.items()}
        inputs, outputs = slot_counts(kind, next(iter(arguments.values()), None))
        self._inputs = [IInputSlot(self) for _ in range(inputs)]
        self._outputs = [IOutputSlot(self, index) for index in range(outputs)]

    def GetName(self) -> str:
        return self._name

    def GetGuid(self) -> int:
        return self._guid

    def GetNumInputSlots(self) -> int:
        return len(self._inputs)

    def GetNumOutputSlots(self) -> int:
        return len(self._outputs)

    def GetInputSlot(self, index: int) -> IInputSlot:
        return self._inputs[index]

    def GetOutputSlot(self, index: int) -> IOutputSlot:
        return self._outputs[index]

    def Accept(self, visitor: Any) -> None:
        """Calls VisitKINDLayer(layer, the arguments of AddKINDLayer..., name), or else DefaultAction(layer)."""
        if method := getattr(visitor, f"Visit{self._kind}Layer", None):
            method(self, *self._arguments.values(), self._name)
        elif hasattr(visitor, "DefaultAction"):
            visitor.DefaultAction(self)
        else:
            raise ArmnnError(f"The visitor has neither Visit{self._kind}Layer nor DefaultAction, for {self}.")

    def __str__(self) -> str:
        return f"the {self._kind} layer {self._name!r}"

    def downstream(self) -> set["IConnectableLayer"]:
        found, pending = {self}, [self]
        while pending:
            fresh = {reader._layer for slot in pending.pop()._outputs for reader in slot._readers} - found
            found |= fresh
            pending += fresh
        return found

    def _attributes(self) -> Iterator[tuple[str, Any]]:
        for key, value in self._arguments.items():
            if isinstance(value, QuantizedLstmInputParams):
                yield "weights", value.attributes()
            elif isinstance(value, Descriptor | ConcatDescriptor):
                yield from value.attributes().items()
            elif isinstance(value, ConstTensor):
                yield _TENSOR_NAMES.get(key, key), value.to_crossnn()
            elif value is not None and key != "id":
                raise ArmnnError(f"Expected a descriptor or a ConstTensor as {key} of {self}; got {value!r}.")
        if self._kind == "DepthwiseConvolution2d":
            yield "has_old_weights", True

    def _described(self, positions: dict["IConnectableLayer", int]) -> ArmnnLayer:
        sources = []
        for index, slot in enumerate(self._inputs):
            if slot._source is None or slot._source._layer not in positions:
                raise ArmnnError(f"Input slot {index} of {self} is not connected to a layer of this network.")
            sources.append((positions[slot._source._layer], slot._source._index))
        infos = [slot._info.to_crossnn() if slot._info else None for slot in self._outputs]
        return ArmnnLayer(self._kind, self._name, sources, infos, dict(self._attributes()))


@dataclass(frozen=True)
class Bound:
    """A network, and the name behind each binding id."""

    network: Network
    inputs: dict[int, str]
    outputs: dict[int, str]


class INetwork:
    def __init__(self) -> None:
        self._layers: list[IConnectableLayer] = []
        self._parsed: Bound | None = None

    def __getattr__(self, method: str) -> Callable[..., IConnectableLayer]:
        kind = method.removeprefix("Add").removesuffix("Layer")
        if kind not in SIGNATURES or method != f"Add{kind}Layer":
            raise AttributeError(f"'INetwork' object has no attribute {method!r}")
        return functools.partial(self._add, kind)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(f"Add{kind}Layer" for kind in SIGNATURES)]

    def _add(self, kind: str, /, *arguments: Any, **keywords: Any) -> IConnectableLayer:
        self._require_layers()
        given = SIGNATURES[kind].bind(arguments, keywords)
        self._layers.append(IConnectableLayer(kind, given.pop("name") or "", given))
        return self._layers[-1]

    def _require_layers(self) -> None:
        if self._parsed:
            raise ArmnnError("A parsed network has no slots.", "Extend or visit the Network that to_crossnn() gives.")

    def Accept(self, visitor: Any) -> None:
        """Visits each layer after those that feed it."""
        self._require_layers()
        sources = {layer: [s._source._layer for s in layer._inputs if s._source is not None] for layer in self._layers}
        for layer in TopologicalSorter(sources).static_order():
            layer.Accept(visitor)

    def PrintGraph(self) -> None:
        print(to_text(self.to_crossnn()), end="")

    def to_crossnn(self) -> Network:
        return self.bound().network

    def bound(self) -> Bound:
        if self._parsed:
            return self._parsed
        positions = {layer: position for position, layer in enumerate(self._layers)}
        with as_runtime_errors():
            graph = [layer._described(positions) for layer in self._layers]
            weights = [value for layer in self._layers for value in layer._arguments.values()]
            size = sum(value.GetNumBytes() for value in weights if isinstance(value, ConstTensor))
            network = armnn.convert(graph, "The network", size, Request())
        ids: dict[str, dict[Any, str]] = {"Input": {}, "Output": {}}
        for layer, name in zip(self._layers, unique_names(graph), strict=True):
            if layer._kind in ids and ids[layer._kind].setdefault(layer._arguments["id"], name) != name:
                raise ArmnnError(f"Two {layer._kind} layers have the binding id {layer._arguments['id']}.")
        return Bound(network, ids["Input"], ids["Output"])


def parsed_network(network: Network) -> INetwork:
    """Its inputs and outputs have their positions as binding ids."""
    made = INetwork()
    made._parsed = Bound(network, dict(enumerate(network.inputs)), dict(enumerate(network.outputs)))
    return made
