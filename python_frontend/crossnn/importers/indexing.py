"""Operators on positions that several formats have, composed from gathers, scatters and selections."""

from typing import Any

import numpy as np

from crossnn import layers
from crossnn.importers.algebra import along, binary, broadcast, counting, like, select
from crossnn.importers.idioms import cast, expand_dims, full, reshape
from crossnn.importers.site import Site
from crossnn.layers import checks
from crossnn.tensors import Shape, Tensor


def one_hot(site: Site, indices: Tensor, depth: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    """An index that is out of range gives a row of `off`."""
    checks.expect(depth >= 0, "a depth that is not negative", depth)
    column = expand_dims(site, indices if indices.dtype.itemsize >= 4 else cast(site, indices, np.int32), [axis])
    positions = along(site, counting(site, depth, column.dtype), axis, column.info.rank)
    return select(site, site.add(layers.Equal(), column, positions), reshape(site, on, ()), reshape(site, off, ()))


def reversed_sequences(site: Site, x: Tensor, lengths: Tensor, batch_axis: int, time_axis: int) -> Tensor:
    """With the first lengths[i] steps of each batch i in reverse."""
    rank, lengths = x.info.rank, cast(site, lengths, np.int32)
    checks.shape(lengths.info, [x.shape[batch_axis]], "the lengths")
    steps = along(site, counting(site, x.shape[time_axis], np.int32), time_axis, rank)
    mirrored = binary(site, "subtract", binary(site, "subtract", along(site, lengths, batch_axis, rank), 1), steps)
    sources = select(site, site.add(layers.Comparison("less"), mirrored, like(site, 0, steps)), steps, mirrored)
    return site.add(layers.GatherElements(time_axis), x, broadcast(site, sources, x.shape))


def band(site: Site, x: Tensor, lowest: Tensor | None, highest: Tensor | None) -> Tensor:
    """Zeros all but the diagonals from `lowest` to `highest` of each matrix. Diagonal k is where column = row + k."""
    rows, columns = x.shape[-2:]
    row_numbers = reshape(site, counting(site, rows, np.int32), (rows, 1))
    for bound, comparison in ((lowest, layers.Comparison("greater_equal")), (highest, layers.Comparison("less_equal"))):
        if bound is not None:
            limits = binary(site, "add", row_numbers, reshape(site, cast(site, bound, np.int32), ()))
            x = select(site, site.add(comparison, counting(site, columns, np.int32), limits), x, 0)
    return x


def with_diagonal(site: Site, x: Tensor | None, diagonal: Tensor) -> Tensor:
    """Matrices, square and of zeros by default, with their main diagonals replaced."""
    rows, columns = x.shape[-2:] if x else diagonal.shape[-1:] * 2
    site.reserve(rows * columns)
    spread = expand_dims(site, diagonal, [-1 if rows <= columns else -2])
    return select(site, site.constant(np.eye(rows, columns, dtype=bool)), spread, x or 0)


def scattered(site: Site, indices: Tensor, updates: Tensor, shape: Shape) -> Tensor:
    """The sums of the updates at their indices, and zeros elsewhere."""
    return site.add(layers.ScatterNd("add"), full(site, shape, 0, updates.dtype), indices, updates)


def by_segments(site: Site, operator: Any, x: Tensor, segments: Tensor, count: int) -> Tensor:
    """Combines the rows of `x` that have the same segment number. Those with a negative one are left out."""
    limits = np.finfo(x.dtype) if x.info.is_float else np.iinfo(x.dtype)
    neutral = {"add": 0, "multiply": 1, "max": limits.min, "min": limits.max}[operator]
    is_kept = site.add(layers.Comparison("greater_equal"), segments, like(site, 0, segments))
    indices = expand_dims(site, select(site, is_kept, segments, count), [-1])
    start = full(site, (count, *x.shape[segments.info.rank :]), neutral, x.dtype)
    return site.add(layers.ScatterNd(operator), start, indices, x)


def sorted_segment_sum(site: Site) -> Tensor:
    """The converter of TensorFlow's and TFLite's operator, where the last number gives the size of the result."""
    count = int(site.value(1, "the number of segments").max(initial=-1)) + 1
    return by_segments(site, "add", site.input(0), site.input(1), count)


def sparse_to_dense(site: Site) -> Tensor:
    """The converter of TensorFlow's and TFLite's operator."""
    indices, _, values, default = site.inputs
    shape = site.integers(1, "the shape")
    indices = reshape(site, indices, (indices.info.size // len(shape), len(shape)))
    start = broadcast(site, reshape(site, default, ()), shape)
    return site.add(layers.ScatterNd("update"), start, indices, broadcast(site, values, indices.shape[:1]))
