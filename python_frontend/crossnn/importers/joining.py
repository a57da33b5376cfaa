"""Replacing chains of layers that a format uses to spell one layer."""

from collections import Counter
from collections.abc import Callable

from crossnn.layers import Layer
from crossnn.network.graph import Network, Node
from crossnn.tensors import Tensor


class Chains:
    def __init__(self, network: Network) -> None:
        self._producers = {tensor: node for node in network.nodes for tensor in node.outputs}
        self._uses = Counter([*network.results(), *(tensor for node in network.nodes for tensor in node.inputs)])

    def before(self, tensor: Tensor, *kinds: type[Layer]) -> Node | None:
        """The node that makes the tensor, if it is of one of the kinds and the tensor has no second use."""
        node = self._producers.get(tensor)
        return node if node and self._uses[tensor] == 1 and isinstance(node.layer, kinds) else None


def join(network: Network, pattern: Callable[[Chains, Node], list[Node] | None]) -> Network:
    """`pattern` is shown each node, and gives the nodes that replace a chain that ends there."""
    chains = Chains(network)
    nodes = [each for node in network.nodes for each in pattern(chains, node) or [node]]
    return network if nodes == network.nodes else network.rebuilt(nodes).pruned()
