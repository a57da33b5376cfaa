"""Operators that work along axes."""

from typing import Any

from crossnn import layers
from crossnn.importers import idioms
from crossnn.importers.site import Site
from crossnn.importers.tflite.table import OPERATORS, emit, output, record
from crossnn.tensors import Tensor

_REDUCTIONS: dict[str, Any] = {
    "MEAN": "mean",
    "SUM": "sum",
    "REDUCE_PROD": "product",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_ANY": "any",
    "REDUCE_ALL": "all",
}


@OPERATORS.converts(*_REDUCTIONS)
def reduce(site: Site, *, keep_dims: bool = False) -> Tensor:
    x = site.input(0)
    axes = idioms.distinct_axes(site.integers(1, "the axes"), x)
    return emit(site, layers.Reduce(_REDUCTIONS[site.kind], axes, keep_dims), x)


@OPERATORS.converts("ARG_MAX", "ARG_MIN", ignored=["output_type"])
def arg_extreme(site: Site) -> Tensor:
    operator: Any = site.kind.removeprefix("ARG_").lower()
    dtype: Any = output(site).dtype.name
    return site.add(layers.ArgMinMax(operator, site.integer(1, "the axis"), dtype=dtype), site.input(0))


@OPERATORS.converts("TOPK_V2")
def top_k(site: Site) -> list[Tensor]:
    values, indices = site.add_many(layers.TopK(site.integer(1, "k")), site.input(0))
    return [values, idioms.cast(site, indices, record(site).outputs[1].dtype)]


@OPERATORS.converts("CUMSUM")
def cumulative_sum(site: Site, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return site.add(layers.CumulativeSum(site.integer(1, "the axis"), exclusive, reverse), site.input(0))


@OPERATORS.converts("SOFTMAX")
def softmax(site: Site, *, beta: float) -> Tensor:
    return emit(site, layers.Softmax(beta=beta), site.input(0))


@OPERATORS.converts("LOG_SOFTMAX")
def log_softmax(site: Site) -> Tensor:
    return emit(site, layers.LogSoftmax(), site.input(0))
