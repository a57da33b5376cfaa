"""Dense layers and matrix products."""

import math

import numpy as np

from crossnn import layers
from crossnn.network.graph import Node
from crossnn.tensors import Quantization, Shape, Tensor, constant
from crossnn.workloads.builder import Builder
from crossnn.workloads.kinds import MatMul
from crossnn.workloads.rules.filters import Ending, project, scales_on
from crossnn.workloads.rules.registry import lowers
from crossnn.workloads.rules.values import finish_activation
from crossnn.workloads.strided import Strided


def _matmul(b: Builder, left: Tensor, right: Tensor, right_transposed: bool, ending: Ending) -> Tensor:
    shape = (max(left.shape[0], right.shape[0]), left.shape[1], right.shape[1 if right_transposed else 2])
    return b.add(
        MatMul,
        b.like(ending.like, shape),
        left=left,
        right=right,
        right_transposed=right_transposed,
        requantization=ending.requantization,
        clamp=ending.clamp,
    )


def _zeros(like: Tensor, shape: Shape) -> Tensor:
    return constant(np.zeros(shape, like.dtype), like.info.quantization)


@lowers(layers.FullyConnected)
def _fully_connected(b: Builder, layer: layers.FullyConnected, node: Node) -> Tensor:
    x, weights = node.inputs[:2]
    units, depth = weights.shape
    ending = Ending.of(layer, node, units)
    if not depth:  # Only the bias is left, and one term of zero adds nothing to it.
        rows, depth = node.outputs[0].info.size // units, 1
        x, weights = (_zeros(like, (count, 1)) for like, count in ((x, rows), (weights, units)))
    if weights.value is None and ending.bias is None:
        right = b.reshaped(weights, (1, units, depth), scales_on(weights, 1))
        result = _matmul(b, b.reshaped(x, (1, x.info.size // depth, depth)), right, True, ending)
    else:
        result = project(b, x, Strided.of(weights), ending)
    return finish_activation(b, result, layer.activation)


def _batched(b: Builder, view: Strided, batches: Shape, quantization: Quantization | None = None) -> Tensor:
    """[B, rows, columns], where B is 1 or spans all of `batches`."""
    matrix = view.shape[-2:]
    if math.prod(view.shape[:-2]) > 1:
        view = view.broadcast((*batches, *matrix))
    return b.copied(view, (math.prod(view.shape[:-2]), *matrix), quantization)


@lowers(layers.BatchMatMul)
def _batch_matmul(b: Builder, layer: layers.BatchMatMul, node: Node) -> Tensor:
    (x, weights), (out,) = node.inputs, node.outputs
    left, batches, ending = Strided.of(x), out.shape[:-2], Ending.of(layer, node, out.shape[-1])
    if layer.transpose_left:
        left = left.transposed((*range(x.info.rank - 2), -1, -2))
    if weights.value is not None and math.prod(weights.shape[:-2]) == 1:
        matrix = Strided.of(weights, weights.shape[-2:])
        result = project(b, b.copied(left), matrix if layer.transpose_right else matrix.transposed((1, 0)), ending)
    else:
        right = _batched(b, Strided.of(weights), batches, scales_on(weights, 1 if layer.transpose_right else 2))
        result = _matmul(b, _batched(b, left, batches), right, layer.transpose_right, ending)
    return finish_activation(b, result, layer.activation)
