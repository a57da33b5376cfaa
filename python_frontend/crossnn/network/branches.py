"""Finding the branch that a Merge closes, for formats in which it does not name its predicate."""

from collections.abc import Iterable

from crossnn.errors import InputError
from crossnn.layers.control import Merge, Switch
from crossnn.network.graph import Node
from crossnn.tensors import Tensor

_Guards = frozenset[tuple[Tensor, int]]
"""The predicates that a tensor depends on, each with the side that it lies on."""


def merge_inputs(nodes: Iterable[Node], first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(if false, if true, predicate), for two tensors that come from opposite sides of one predicate."""
    guards: dict[Tensor, _Guards] = {}
    for node in nodes:
        inherited = frozenset[tuple[Tensor, int]]().union(*(guards.get(tensor, ()) for tensor in node.inputs))
        if isinstance(node.layer, Merge):
            inherited -= {(node.inputs[2], 0), (node.inputs[2], 1)}
        for side, tensor in enumerate(node.outputs):
            guards[tensor] = inherited | {(node.inputs[1], side)} if isinstance(node.layer, Switch) else inherited
    opposed = [(p, side) for p, side in guards.get(first, ()) if (p, 1 - side) in guards.get(second, ())]
    if len(opposed) != 1:
        raise InputError(
            f"Expected inputs from the two sides of one Switch; got {first.name!r} and {second.name!r}.",
            "To join two tensors, use Concat.",
        )
    ((predicate, side),) = opposed
    return (second, first, predicate) if side else (first, second, predicate)
