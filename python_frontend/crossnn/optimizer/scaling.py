"""Folding a constant scale and shift into the weights and bias of the layer before them."""

from dataclasses import replace

import numpy as np

from crossnn import layers
from crossnn.network import Network, Node
from crossnn.optimizer.rewriting import Rewriter, rewrite
from crossnn.tensors import Array, Tensor, constant

_PRODUCTS = (
    *(layers.Convolution2d, layers.Convolution3d, layers.TransposeConvolution2d),
    *(layers.DepthwiseConvolution2d, layers.FullyConnected),
)


def fold_scale_and_shift(network: Network) -> Network:
    """Folds batch normalization, and arithmetic with a constant for each channel, into float weights and biases."""
    return rewrite(network, _matmul_as_dense, _fold)


def _matmul_as_dense(rewriter: Rewriter, node: Node) -> bool:
    """Only a dense layer has a bias to fold into."""
    layer = node.layer
    if not isinstance(layer, layers.BatchMatMul) or layer.transpose_left or not node.outputs[0].info.is_float:
        return False
    left, right = node.inputs
    if right.value is None or right.info.rank != 2:
        return False
    weights = constant(right.value if layer.transpose_right else right.value.T, name=right.name)
    rewriter.emit(replace(node, layer=layers.FullyConnected(activation=layer.activation), inputs=(left, weights)))
    return True


def _fold(rewriter: Rewriter, node: Node) -> bool:
    variables = [tensor for tensor in node.inputs if tensor.value is None]
    if len(variables) != 1 or not (source := rewriter.sole_producer(x := variables[0])):
        return False
    product = source.layer
    if (
        not isinstance(product, _PRODUCTS)
        or product.activation
        or not x.info.is_float
        or node.outputs[0].info != x.info
    ):
        return False
    image, weights, *biases = source.inputs
    axis = 1 if getattr(product, "layout", "").startswith("NC") else x.info.rank - 1
    if (
        weights.value is None
        or any(bias.value is None for bias in biases)
        or not (terms := affine_terms(node, x, axis))
    ):
        return False

    scale, shift = (np.broadcast_to(term, x.shape[axis]) for term in terms)
    if (scale != 1).any():
        along = (-1,) if isinstance(product, layers.DepthwiseConvolution2d) else (-1, *[1] * (weights.info.rank - 1))
        weights = constant((weights.value * scale.astype(np.float32).reshape(along)).astype(x.dtype), name=weights.name)
    bias = (sum(scale * bias.value for bias in biases) + shift).astype(x.dtype)
    if not (np.isfinite(bias).all() and np.isfinite(np.asarray(weights.value)).all()):
        return False
    fused = replace(product, activation=getattr(node.layer, "activation", None))
    rewriter.merge(
        source, node, fused, (image, weights, constant(bias, name=f"{source.name}/bias")), named_after=source
    )
    return True


def affine_terms(node: Node, x: Tensor, axis: int) -> tuple[Array, Array] | None:
    """(scale, shift) if the node computes x * scale + shift, with each constant along all but this axis."""
    layer, one, zero = node.layer, np.ones(1), np.zeros(1)
    if isinstance(layer, layers.Activation) and layer.function == "linear":
        return one * layer.parameters[0], one * layer.parameters[1]
    if isinstance(layer, layers.BatchNormalization):
        parameters = [tensor.value for tensor in node.inputs[1:] if tensor.value is not None]
        fits = len(parameters) == 4 and layer.axis % x.info.rank == axis
        return layer.affine(parameters, node.input_infos[1:]) if fits else None
    if not isinstance(layer, layers.ElementwiseBinary):
        return None
    x_first = node.inputs[0] is x
    other = np.asarray(node.inputs[x_first].value, np.float64)
    if other.size not in (1, ((1,) * (x.info.rank - other.ndim) + other.shape)[axis]):
        return None
    values = other.ravel()
    if layer.operator == "add":
        return one, values
    if layer.operator == "subtract":
        return (one, -values) if x_first else (-one, values)
    if layer.operator == "multiply":
        return values, zero
    return (1 / values, zero) if layer.operator == "divide" and x_first and values.all() else None
