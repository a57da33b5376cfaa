"""A network as text, and as a Graphviz graph."""

import dataclasses
from collections.abc import Iterator

from crossnn.layers.base import Layer
from crossnn.network.graph import Network
from crossnn.tensors import Tensor, TensorInfo


def to_text(network: Network) -> str:
    """A line for each input, state, layer and output. Of a descriptor it shows what differs from the defaults."""
    lines = [f"input {name!r}: {tensor.info}" for name, tensor in network.inputs.items()]
    lines += [f"state {state.name!r}: {state.info}" for state in network.states]
    for node in network.nodes:
        inputs = ", ".join(map(_operand, node.inputs))
        outputs = ", ".join(f"{tensor.name!r}: {tensor.info}" for tensor in node.outputs)
        lines.append(f"{node.id} {node.name!r} {_described(node.layer)} of ({inputs}) -> {outputs}")
    lines += [f"next {state.name!r} = {_operand(following)}" for state, (_, following) in network.states.items()]
    lines += [f"output {name!r} = {_operand(tensor)}" for name, tensor in network.outputs.items()]
    return "\n".join(lines) + "\n"


def to_dot(network: Network) -> str:
    """Graphviz source. A layer's box lists its constants, and a dashed edge carries a state to the next run."""
    return "digraph network {\n" + "".join(f"  {statement};\n" for statement in _statements(network)) + "}\n"


def _statements(network: Network) -> Iterator[str]:
    sources: dict[Tensor, str] = {}

    def edges(target: str, *tensors: Tensor, style: str = "solid") -> Iterator[str]:
        for tensor in tensors:
            if tensor.value is None:
                yield f"{sources[tensor]} -> {target} [label={_label(str(tensor.info))}, style={style}]"

    def constants(*tensors: Tensor) -> list[str]:
        return [_operand(tensor) for tensor in tensors if tensor.value is not None]

    yield "node [shape=box]"
    for index, tensor in enumerate([*network.inputs.values(), *network.states]):
        sources[tensor] = f"start{index}"
        yield f"start{index} [label={_label(tensor.name)}, shape={'cylinder' if tensor in network.states else 'oval'}]"
    for index, node in enumerate(network.nodes):  # Ids repeat where the optimizer made several layers of one.
        title = f"{node.id} {node.name}"
        label = _label(title, type(node.layer).__name__, *_settings(node.layer), *constants(*node.inputs))
        yield f"layer{index} [label={label}]"
        yield from edges(f"layer{index}", *node.inputs)
        sources |= dict.fromkeys(node.outputs, f"layer{index}")
    for state, (_, following) in network.states.items():
        yield from edges(sources[state], following, style="dashed")
    for index, (name, tensor) in enumerate(network.outputs.items()):
        yield f"output{index} [label={_label(name, *constants(tensor))}, shape=oval]"
        yield from edges(f"output{index}", tensor)


def _label(*lines: str) -> str:
    printable = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in printable)
    return '"' + "\\n".join(escaped) + '"'


def _operand(tensor: Tensor) -> str:
    return repr(tensor.name) if tensor.value is None else f"constant {tensor.info}"


def _described(value: object) -> str:
    if isinstance(value, Layer):
        return f"{type(value).__name__}({', '.join(_settings(value))})"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_described, value))}]"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(value) if isinstance(value, TensorInfo) else repr(value)


def _settings(layer: Layer) -> list[str]:
    fields = [(field, getattr(layer, field.name)) for field in dataclasses.fields(layer) if field.repr]
    return [f"{field.name}={_described(value)}" for field, value in fields if not _is_default(value, field.default)]


def _is_default(value: object, default: object) -> bool:
    """A descriptor repeats a single number, such as a stride of 1, for each axis."""
    return value == default or (isinstance(value, tuple) and set(value) == {default})
