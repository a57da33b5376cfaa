"""Gathers, scatters, and other operators on positions."""

from typing import Any

import numpy as np

from crossnn import layers
from crossnn.importers import idioms, indexing, parts
from crossnn.importers.algebra import binary
from crossnn.importers.site import Site
from crossnn.importers.tflite.table import OPERATORS, output
from crossnn.layers import checks
from crossnn.tensors import Tensor

_SEGMENTS: dict[str, Any] = {"SUM": "add", "PROD": "multiply", "MAX": "max", "MIN": "min"}

OPERATORS.converts("SEGMENT_SUM")(indexing.sorted_segment_sum)
OPERATORS.converts("SPARSE_TO_DENSE", ignored=["validate_indices"])(indexing.sparse_to_dense)


@OPERATORS.converts("GATHER")
def gather(site: Site, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    x, indices = site.inputs
    return site.add(layers.Gather(axis, batch_dims + indices.info.rank * (batch_dims < 0)), x, indices)


@OPERATORS.converts("GATHER_ND")
def gather_nd(site: Site) -> Tensor:
    return site.add(layers.GatherNd(), *site.inputs)


@OPERATORS.converts("EMBEDDING_LOOKUP")
def embedding(site: Site) -> Tensor:
    """A quantized table stays so, being most of a language model's size: only the rows that are read become floats."""
    indices, table = site.inputs
    rows, scheme = site.add(layers.Gather(0), idioms.relabel(site, table, None), indices), table.info.quantization
    if scheme is None or output(site).dtype.kind != "f":
        return rows
    if scheme.axis is None:
        return site.add(layers.Dequantize(), idioms.relabel(site, rows, scheme))
    checks.expect(scheme.axis == 0 and not any(scheme.zero_points), "a scale for each row, and no zero point", scheme)
    scales = site.add(layers.Gather(0), site.constant(scheme.broadcast(table.info.rank)[0]), indices)
    return binary(site, "multiply", idioms.cast(site, rows, np.float32), scales)


@OPERATORS.converts("SCATTER_ND")
def scatter_nd(site: Site) -> Tensor:
    updates = idioms.relabel(site, site.input(1), None)
    return indexing.scattered(site, site.input(0), updates, site.integers(2, "the shape"))


@OPERATORS.converts(*(f"UNSORTED_SEGMENT_{name}" for name in _SEGMENTS))
def segments(site: Site) -> Tensor:
    operator, count = _SEGMENTS[site.kind.rpartition("_")[2]], site.integer(2, "the number of segments")
    return indexing.by_segments(site, operator, site.input(0), site.input(1), count)


@OPERATORS.converts("ONE_HOT")
def one_hot(site: Site, *, axis: int = 0) -> Tensor:
    return indexing.one_hot(site, site.input(0), site.integer(1, "the depth"), site.input(2), site.input(3), axis)


@OPERATORS.converts("REVERSE_SEQUENCE")
def reverse_sequence(site: Site, *, seq_dim: int, batch_dim: int) -> Tensor:
    return indexing.reversed_sequences(site, site.input(0), site.input(1), batch_dim, seq_dim)


@OPERATORS.converts("MATRIX_DIAG")
def diagonal(site: Site) -> Tensor:
    return indexing.with_diagonal(site, None, idioms.relabel(site, site.input(0), None))


@OPERATORS.converts("MATRIX_SET_DIAG")
def set_diagonal(site: Site) -> Tensor:
    return indexing.with_diagonal(site, site.input(0), site.input(1))


@OPERATORS.converts("DYNAMIC_UPDATE_SLICE")
def update_slice(site: Site) -> Tensor:
    """A start from which the update would not fit is moved until it does."""
    x, update, start = site.inputs
    room = np.subtract(x.shape, update.shape)
    checks.expect(update.info.rank == x.info.rank and (room >= 0).all(), f"an update within {x.info}", update.info)
    start = binary(site, "minimum", binary(site, "maximum", start, 0), site.constant(room, start.dtype))
    # The axes after the last one that is partly replaced are copied whole, with no index of their own.
    indexed = int(np.flatnonzero(room).max(initial=0)) + 1
    site.reserve(8 * indexed * int(np.prod(update.shape[:indexed])))
    offsets = site.constant(np.moveaxis(np.indices(update.shape[:indexed]), 0, -1), start.dtype)
    indices = binary(site, "add", offsets, parts.part(site, start, 0, 0, indexed))
    return site.add(layers.ScatterNd("update"), x, indices, idioms.relabel(site, update, x.info.quantization))
