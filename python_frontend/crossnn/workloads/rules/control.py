"""Branches, layers whose result is known beforehand, and calls to outside code."""

import numpy as np

from crossnn import layers
from crossnn.errors import InputError
from crossnn.network.graph import Node
from crossnn.tensors import Tensor
from crossnn.workloads.builder import Builder
from crossnn.workloads.formula import Value, load
from crossnn.workloads.kinds import Call
from crossnn.workloads.rules.registry import lowers


def _holds(b: Builder, predicate: Tensor) -> Value:
    return load(b.reshaped(predicate, ()))


@lowers(layers.Switch)
def _switch(b: Builder, layer: layers.Switch, node: Node) -> list[Tensor]:
    x, predicate = node.inputs
    holds, zero = _holds(b, predicate), x.info.zero_point
    return [b.map(holds.select(zero, load(x)), x), b.map(holds.select(load(x), zero), x)]


@lowers(layers.Merge)
def _merge(b: Builder, layer: layers.Merge, node: Node) -> Tensor:
    if_false, if_true, predicate = node.inputs
    return b.map(_holds(b, predicate).select(load(if_true), load(if_false)), node.outputs[0])


@lowers(layers.Fill)
def _fill(b: Builder, layer: layers.Fill, node: Node) -> Tensor:
    (out,) = node.outputs
    (element,) = layers.Fill((), layer.value, layer.dtype).compute([], [], [out.info.with_shape(())])
    return b.map(load(b.constant(element, out.dtype)), out)


@lowers(layers.Shape, layers.Rank)
def _known(b: Builder, layer: layers.Shape | layers.Rank, node: Node) -> Tensor:
    return b.constant(layer.compute([np.empty(0)], node.input_infos, node.output_infos)[0], node.outputs[0].dtype)


@lowers(layers.StandIn, layers.PreCompiled)
def _call(b: Builder, layer: layers.StandIn | layers.PreCompiled, node: Node) -> list[Tensor]:
    if not layer.c_function:
        raise InputError("It has no C function.", "Attach one with Network.attach(name, c_source=..., c_function=...).")
    first, *others = results = [Tensor(out.name, out.info) for out in node.outputs]
    b.add(
        Call,
        first,
        arguments=node.inputs,
        more_outputs=tuple(others),
        source=layer.c_source,
        function=layer.c_function,
        backend=layer.backend if isinstance(layer, layers.PreCompiled) else "",
    )
    return results
