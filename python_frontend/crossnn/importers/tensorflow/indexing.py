"""Gathers, scatters, and other operators on positions."""

from typing import Any

from crossnn import layers
from crossnn.importers import indexing, parts
from crossnn.importers.site import Site
from crossnn.importers.tensorflow.table import OPERATORS
from crossnn.tensors import Tensor

_SCATTERS: dict[str, Any] = {"Update": "update", "Add": "add", "Sub": "subtract", "Max": "max", "Min": "min"}
_SEGMENTS: dict[str, Any] = {"Sum": "add", "Prod": "multiply", "Max": "max", "Min": "min"}

# These attributes choose what happens to indices that are out of range or out of order: here, never an error.
_CHECKS = ["validate_indices", "bad_indices_policy"]

OPERATORS.converts("SegmentSum")(indexing.sorted_segment_sum)
OPERATORS.converts("SparseToDense", ignored=_CHECKS)(indexing.sparse_to_dense)


@OPERATORS.converts("Gather", "GatherV2", ignored=_CHECKS)
def gather(site: Site, *, batch_dims: int = 0) -> Tensor:
    x, indices, axis = site.input(0), site.input(1), site.integer(2, "the axis") if site.kind == "GatherV2" else 0
    return site.add(layers.Gather(axis, batch_dims + indices.info.rank * (batch_dims < 0)), x, indices)


@OPERATORS.converts("GatherNd", ignored=_CHECKS)
def gather_nd(site: Site) -> Tensor:
    return site.add(layers.GatherNd(), *site.inputs)


@OPERATORS.converts("ScatterNd", ignored=_CHECKS)
def scatter_nd(site: Site) -> Tensor:
    return indexing.scattered(site, site.input(0), site.input(1), site.integers(2, "the shape"))


@OPERATORS.converts(*(f"TensorScatter{name}" for name in _SCATTERS), ignored=_CHECKS)
def scatter_into(site: Site) -> Tensor:
    return site.add(layers.ScatterNd(_SCATTERS[site.kind.removeprefix("TensorScatter")]), *site.inputs)


@OPERATORS.converts(*(f"UnsortedSegment{name}" for name in _SEGMENTS), ignored=["Tnumsegments"])
def segments(site: Site) -> Tensor:
    operator, count = _SEGMENTS[site.kind.removeprefix("UnsortedSegment")], site.integer(2, "the number of segments")
    return indexing.by_segments(site, operator, site.input(0), site.input(1), count)


@OPERATORS.converts("OneHot")
def one_hot(site: Site, *, axis: int = -1) -> Tensor:
    return indexing.one_hot(site, site.input(0), site.integer(1, "the depth"), site.input(2), site.input(3), axis)


@OPERATORS.converts("ReverseSequence")
def reverse_sequence(site: Site, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    return indexing.reversed_sequences(site, site.input(0), site.input(1), batch_dim, seq_dim)


@OPERATORS.converts("MatrixBandPart", ignored=["Tindex"])
def band_part(site: Site) -> Tensor:
    below, above = site.integer(1, "the band"), site.integer(2, "the band")
    lowest, highest = (site.constant(-below) if below >= 0 else None, site.constant(above) if above >= 0 else None)
    return indexing.band(site, site.input(0), lowest, highest)


@OPERATORS.converts("MatrixDiag")
def diagonal(site: Site) -> Tensor:
    return indexing.with_diagonal(site, None, site.input(0))


@OPERATORS.converts("MatrixSetDiag")
def set_diagonal(site: Site) -> Tensor:
    return indexing.with_diagonal(site, site.input(0), site.input(1))


@OPERATORS.converts("Roll")
def roll(site: Site) -> Tensor:
    x = site.input(0)
    for shift, axis in zip(site.integers(1, "the shift"), site.integers(2, "the axis"), strict=True):
        if moved := shift % max(x.shape[axis], 1):
            x = parts.concat(site, parts.split(site, x, axis, [-1, moved])[::-1], axis)
    return x
