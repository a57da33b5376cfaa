"""Functions of one 8- or 16-bit tensor, as tables of the reference's own results."""

from collections.abc import Callable

import numpy as np

from crossnn.network.graph import Node
from crossnn.tensors import Array, Tensor
from crossnn.workloads.builder import Builder
from crossnn.workloads.formula import load
from crossnn.workloads.kinds import Lookup


def looked_up(b: Builder, x: Tensor, function: Callable[[Array], Array], like: Tensor) -> Tensor:
    """`function` of each stored element of x, typed as `like` is."""
    codes = np.arange(256**x.dtype.itemsize, dtype=f"u{x.dtype.itemsize}").view(x.dtype)
    with np.errstate(all="ignore"):
        table = np.asarray(function(codes)).astype(like.dtype).ravel()
    if like.dtype.kind in "iu" and like.dtype.itemsize <= 2:
        # A shift and a clamp, such as a ReLU or a change of signedness, are quicker computed than looked up.
        low, high = int(table.min()), int(table.max())
        shift = low - int(codes[table == low].max())
        if np.array_equal(table, np.clip(codes.astype(np.int32) + shift, low, high)):
            if x.dtype == like.dtype and not shift:
                return b.map(load(x).clip(low, high), like)
            return b.map((load(x).cast(np.int32) + shift).clip(low, high), like)
    if x.dtype.itemsize == 1:
        return b.add(Lookup, b.like(like, x.shape), input=x, table=b.constant(table, like.dtype))
    # A negative index counts from the end, which is just where its bits put it when read as unsigned.
    entries = b.constant(table, like.dtype, like.info.quantization)
    return b.reshaped(b.gather(entries, 0, b.map(load(x).cast(np.int32))), x.shape)


def tabulated(b: Builder, node: Node, widest: int = 1) -> Tensor | None:
    """The result of an elementwise node, if it depends only on one quantized tensor of at most `widest` bytes."""
    (output,) = node.outputs
    varying = {tensor for tensor in node.inputs if tensor.value is None or tensor.info.size > 1}
    if len(varying) != 1:
        return None
    (x,) = varying
    per_axis = any(t.info.quantization and t.info.quantization.axis is not None for t in (x, output))
    if not x.info.quantization or per_axis or x.dtype.itemsize > widest:
        return None

    def compute(codes: Array) -> Array:
        values = [codes if tensor is x else np.reshape(np.asarray(tensor.value), 1) for tensor in node.inputs]
        infos = [tensor.info.with_shape(value.shape) for tensor, value in zip(node.inputs, values, strict=True)]
        return node.layer.compute(values, infos, [output.info.with_shape(codes.shape)])[0]

    return looked_up(b, x, compute, output)
