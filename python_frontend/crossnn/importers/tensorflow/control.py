"""Constants, identities, and branches whose condition is a constant."""

from typing import Any

from crossnn.errors import InputError
from crossnn.importers.site import Site
from crossnn.importers.tensorflow import graph
from crossnn.importers.tensorflow.table import OPERATORS
from crossnn.tensors import Tensor


@OPERATORS.converts("Const", ignored=["dtype"])
def const(site: Site, *, value: Any) -> Tensor:
    info = graph.info_of(value)
    site.reserve(info.nbytes)
    return site.constant(graph.array_of(value, info))


@OPERATORS.converts("Identity", "IdentityN", "Snapshot", "StopGradient")
@OPERATORS.converts("CheckNumerics", "PreventGradient", ignored=["message"])
@OPERATORS.converts("PlaceholderWithDefault", "EnsureShape", ignored=["dtype", "shape"])
def identity(site: Site) -> list[Tensor]:
    return site.inputs


@OPERATORS.converts("Switch")
def switch(site: Site) -> list[Tensor | None]:
    """Reads the condition alone: see `graph._operations`."""
    if site.input(0).value is None:
        raise InputError(
            f"the branch to take depends on the fed value {site.conversion.origins[site.input(0)]!r}",
            "Make it a constant or a PlaceholderWithDefault, and do not feed it.",
        )
    taken = bool(site.scalar(0, "the condition"))
    site.conversion.untaken.add(site.operation.outputs[not taken])
    return [None, site.input(0)] if taken else [site.input(0), None]


@OPERATORS.converts("Merge")
def merge(site: Site) -> list[Tensor]:
    index = next(index for index in range(len(site.operation.inputs)) if site.optional(index))
    return [site.input(index), site.constant(index, "int32")]
