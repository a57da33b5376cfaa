"""Short ways to write the small layers that converters compose. Each adds nothing if it has nothing to do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from crossnn import layers
from crossnn.importers.idioms import cast, full, reshape, transpose
from crossnn.importers.site import Site
from crossnn.layers import checks
from crossnn.layers.elementwise import BinaryOperator, UnaryOperator
from crossnn.tensors import Tensor


def binary(site: Site, operator: BinaryOperator, left: Tensor, right: Tensor | float) -> Tensor:
    return site.add(layers.ElementwiseBinary(operator), left, like(site, right, left))


def unary(site: Site, operator: UnaryOperator, x: Tensor) -> Tensor:
    return site.add(layers.ElementwiseUnary(operator), x)


def select(site: Site, condition: Tensor, if_true: Tensor, if_false: Tensor | float) -> Tensor:
    return site.add(layers.Select(), condition, if_true, like(site, if_false, if_true))


def scaled(site: Site, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else binary(site, "multiply", x, factor)


def like(site: Site, value: Tensor | float, model: Tensor) -> Tensor:
    """A number as a constant of the model's type."""
    return value if isinstance(value, Tensor) else site.constant(value, model.dtype)


def widened(site: Site, x: Tensor) -> Tensor:
    """float16 as float32, for sums that would overflow it."""
    return cast(site, x, np.float32) if x.dtype == np.float16 else x


def broadcast(site: Site, x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else site.add(layers.BroadcastTo(tuple(shape)), x)


def along(site: Site, x: Tensor, axis: int, rank: int) -> Tensor:
    """A scalar or a list, shaped to broadcast along one axis of a tensor of this rank."""
    if x.info.size == 1:
        return reshape(site, x, ())
    return reshape(site, x, (x.info.size, *[1] * (rank - 1 - checks.axis(axis, rank))))


def matmul(site: Site, left: Tensor, right: Tensor, swap_left: bool = False, swap_right: bool = False) -> Tensor:
    """As NumPy's `matmul`, of operands that may each have their last two axes swapped first."""
    left, right = (
        swap_last_axes(site, left) if swap_left else left,
        swap_last_axes(site, right) if swap_right else right,
    )
    checks.expect(left.shape and right.shape, "inputs of rank 1 or more", f"{left.info} and {right.info}")
    if right.info.rank == 1:
        return reshape(site, matmul(site, left, reshape(site, right, (*right.shape, 1))), left.shape[:-1])
    if left.info.rank == 1:
        result = matmul(site, reshape(site, left, (1, *left.shape)), right)
        return reshape(site, result, (*result.shape[:-2], result.shape[-1]))
    if not left.info.is_float and left.dtype.itemsize > 2:
        rows = reshape(site, left, (*left.shape, 1))
        columns = reshape(site, right, (*right.shape[:-2], 1, *right.shape[-2:]))
        return site.add(layers.Reduce("sum", -2), binary(site, "multiply", rows, columns))
    if right.value is not None and right.info.rank == 2:
        return site.add(layers.FullyConnected(), left, transpose(site, right, (1, 0)))
    return site.add(layers.BatchMatMul(), left, right)


def swap_last_axes(site: Site, x: Tensor) -> Tensor:
    rank = x.info.rank
    return transpose(site, x, (*range(rank - 2), rank - 1, rank - 2)) if rank > 1 else x


def counting(site: Site, count: int, dtype: DTypeLike) -> Tensor:
    """0, 1, ... count - 1."""
    site.reserve(count * np.dtype(dtype).itemsize)
    return site.constant(np.arange(count, dtype=dtype))


def padded(site: Site, x: Tensor, padding: Sequence[tuple[int, int]], value: Tensor | float = 0) -> Tensor:
    """Padded with a value that need not be known until the model runs."""
    if not any(map(any, padding)):
        return x
    if not isinstance(value, Tensor) or value.value is not None:
        number = site.scalar(value, "the padding value") if isinstance(value, Tensor) else value
        return site.add(layers.Pad(tuple(padding), value=number), x)
    mask_shape = [length if any(pads) else 1 for length, pads in zip(x.shape, padding, strict=True)]
    inside = site.add(layers.Pad(tuple(padding)), full(site, mask_shape, True, bool))
    return select(site, inside, site.add(layers.Pad(tuple(padding)), x), reshape(site, value, ()))
