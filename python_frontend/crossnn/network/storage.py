"""Saved networks: a safetensors file of the constants, with the graph as versioned JSON in its metadata."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from crossnn.errors import InputError
from crossnn.files import replacing
from crossnn.layers.base import LAYER_TYPES, Layer
from crossnn.network.graph import Network, Node, infer_outputs
from crossnn.tensors import Array, Quantization, Tensor, TensorInfo

FORMAT_VERSION = 1
METADATA_KEY = "crossnn"


def save(network: Network, path: Path) -> None:
    graph, constants = _encode(network)
    metadata = {"format_version": FORMAT_VERSION, "sha256": _digest(graph, constants), "graph": graph}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(constants, {METADATA_KEY: json.dumps(metadata)}))


def fingerprint(network: Network) -> str:
    """A hash of all that would be saved."""
    return _digest(*_encode(network))


def load(path: Path) -> Network:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
            if text is None:
                raise InputError(f"{path} holds weights but no network.", "Define the network with crossnn.Network.")
            metadata = json.loads(text)
            if (version := metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, newer than this crossnn reads.", "Upgrade crossnn.")
            constants = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if _digest(metadata["graph"], constants) != metadata["sha256"]:
            raise ValueError("its contents do not match its checksum")
        return _decode(metadata["graph"], constants)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is a damaged saved network: {error}.", "Save it again from its source.") from error


def _digest(graph: Any, constants: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(graph).encode())
    for key in sorted(constants):
        digest.update(constants[key].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _encode(network: Network) -> tuple[dict[str, Any], dict[str, Array]]:
    numbers: dict[Tensor, int] = {}

    def number(tensor: Tensor) -> int:
        return numbers.setdefault(tensor, len(numbers))

    graph = {
        "inputs": [[name, number(tensor)] for name, tensor in network.inputs.items()],
        "nodes": [
            {
                "id": node.id,
                "name": node.name,
                "layer": _encode_field(node.layer),
                "inputs": list(map(number, node.inputs)),
                "outputs": list(map(number, node.outputs)),
                "absorbed": list(node.absorbed),
            }
            for node in network.nodes
        ],
        "outputs": [[name, number(tensor)] for name, tensor in network.outputs.items()],
        "states": [list(map(number, (state, *ends))) for state, ends in network.states.items()],
    }
    graph["tensors"] = [_encode_tensor(tensor) for tensor in numbers]
    return graph, {str(n): np.asarray(t.value, order="C") for t, n in numbers.items() if t.value is not None}


def _encode_tensor(tensor: Tensor) -> dict[str, Any]:
    record: dict[str, Any] = {"name": tensor.name, "shape": tensor.shape, "dtype": tensor.dtype.name}
    if quantization := tensor.info.quantization:
        record["quantization"] = _encode_field(quantization)["fields"]
    return record


def _encode_field(value: Any) -> Any:
    if isinstance(value, Layer | Quantization | TensorInfo):
        fields = {field.name: _encode_field(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, tuple | list):
        return [item if type(item) in (int, float) else _encode_field(item) for item in value]
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, np.generic):
        return value.item()
    return None if callable(value) else value  # A file holds no Python code: a StandIn's function is attached anew.


def _decode_field(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode_field, value))
    if not isinstance(value, dict):
        return value
    kind = {"Quantization": Quantization, "TensorInfo": TensorInfo}.get(value["type"]) or LAYER_TYPES.get(value["type"])
    if kind is None:
        raise InputError(f"The saved network has a layer of the unknown type {value['type']!r}.", "Upgrade crossnn.")
    return kind(**{name: _decode_field(field) for name, field in value["fields"].items()})


def _decode_tensor(record: dict[str, Any], value: Array | None) -> Tensor:
    quantization = Quantization(**record["quantization"]) if "quantization" in record else None
    info = TensorInfo(record["shape"], record["dtype"], quantization)
    if value is not None and (value.shape, value.dtype) != (info.shape, info.dtype):
        raise ValueError(f"the constant {record['name']!r} is not {info}")
    return Tensor(record["name"], info, value)


def _decode(graph: dict[str, Any], constants: dict[str, Array]) -> Network:
    tensors = [_decode_tensor(record, constants.get(str(n))) for n, record in enumerate(graph["tensors"])]
    nodes = []
    for record in graph["nodes"]:
        inputs, outputs = (tuple(tensors[n] for n in record[side]) for side in ("inputs", "outputs"))
        layer = _decode_field(record["layer"])
        node = Node(record["id"], record["name"], layer, inputs, outputs, tuple(record["absorbed"]))
        dtypes, quantizations = [t.dtype for t in outputs], [t.info.quantization for t in outputs]
        if [info.shape for info in infer_outputs(layer, node.input_infos, dtypes, quantizations)] != [
            tensor.shape for tensor in outputs
        ]:
            raise ValueError(f"the outputs of layer {node.name!r} do not follow from its inputs")
        nodes.append(node)
    shell = Network()
    shell.inputs = {name: tensors[n] for name, n in graph["inputs"]}
    shell.outputs = {name: tensors[n] for name, n in graph["outputs"]}
    shell.states = {tensors[state]: (tensors[first], tensors[then]) for state, first, then in graph["states"]}
    return shell.rebuilt(nodes)
