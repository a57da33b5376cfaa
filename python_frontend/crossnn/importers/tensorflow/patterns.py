"""Layers that TensorFlow spells as two operators."""

from dataclasses import replace

from crossnn import layers
from crossnn.importers.joining import Chains, join
from crossnn.network.graph import Network, Node
from crossnn.tensors import Tensor, constant


def fuse_patterns(network: Network) -> Network:
    return join(network, lambda chains, node: _dense_with_bias(chains, node) or _leaky_relu(chains, node))


def _dense_with_bias(chains: Chains, node: Node) -> list[Node] | None:
    """Add(MatMul(x, weights), bias)."""
    for product, bias in _operands(node, "add"):
        dense = chains.before(product, layers.FullyConnected)
        if dense is None or bias.value is None or product.shape != node.outputs[0].shape:
            continue
        if bias.shape[-1:] == product.shape[-1:] == (bias.info.size,):
            inputs = (*dense.inputs, constant(bias.value.ravel(), name=bias.name))
            return [replace(node, layer=dense.layer, inputs=inputs, absorbed=(dense.name,))]
    return None


def _leaky_relu(chains: Chains, node: Node) -> list[Node] | None:
    """Maximum(Mul(alpha, x), x), which is a leaky ReLU only while alpha <= 1."""
    for scaled, x in _operands(node, "maximum"):
        product = chains.before(scaled, layers.ElementwiseBinary)
        if product is None or not x.info.is_float or x.shape != node.outputs[0].shape:
            continue
        for alpha, other in _operands(product, "multiply"):
            if other is x and alpha.value is not None and alpha.info.size == 1 and alpha.value.item() <= 1:
                layer = layers.Activation("leaky_relu", alpha.value.item())
                return [replace(node, layer=layer, inputs=(x,), absorbed=(product.name,))]
    return None


def _operands(node: Node, operator: str) -> list[tuple[Tensor, ...]]:
    """Both orders of the node's inputs, if it applies the operator."""
    applies = isinstance(node.layer, layers.ElementwiseBinary) and node.layer.operator == operator
    return [node.inputs, node.inputs[::-1]] if applies else []
