"""Backends that compile whole parts of a network by their own means."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from crossnn import reference
from crossnn.backends.base import Backend, Context
from crossnn.backends.c.calls import call_step
from crossnn.backends.steps import Step
from crossnn.layers import PreCompiled
from crossnn.network import Network, Node
from crossnn.targets import Machine
from crossnn.tensors import Array, Tensor
from crossnn.workloads.kinds import Call, Workload


class SubgraphBackend(Backend):
    """Claims layers. Each run of claimed layers, in the network's order, becomes one PreCompiled layer."""

    function = "run_subgraph"

    @abstractmethod
    def claims(self, node: Node, machine: Machine) -> bool:
        """Whether it runs this layer of the optimized network."""

    @abstractmethod
    def compile(self, subgraph: Network, machine: Machine) -> str:
        """C that defines `void run_subgraph(const void *const *inputs, void *const *outputs)`.

        The pointers follow the order of the subgraph's inputs and outputs. Constants are not among them.
        """

    def precompile(self, network: Network, machine: Machine) -> Network:
        readers, results, nodes = network.readers(), set(network.results()), list[Node]()
        for claimed, group in itertools.groupby(network.nodes, lambda node: self.claims(node, machine)):
            run = list(group)
            nodes += [self._replacement(run, readers, results, machine)] if claimed else run
        return network.rebuilt(nodes)

    def _replacement(
        self, run: Sequence[Node], readers: Mapping[Tensor, Sequence[Node]], results: set[Tensor], machine: Machine
    ) -> Node:
        members, made = set(run), dict.fromkeys(tensor for node in run for tensor in node.outputs)
        inputs = tuple(dict.fromkeys(t for node in run for t in node.inputs if t.value is None and t not in made))
        outputs = tuple(t for t in made if t in results or not members.issuperset(readers.get(t, ())))
        shell = Network()
        shell.inputs = {f"input{index}": tensor for index, tensor in enumerate(inputs)}
        shell.outputs = {f"output{index}": tensor for index, tensor in enumerate(outputs)}
        subgraph = shell.rebuilt(run)

        def compute(*values: Array) -> list[Array]:
            return list(reference.evaluate(subgraph, dict(zip(subgraph.inputs, values, strict=True))).values())

        layer = PreCompiled(
            outputs=tuple(tensor.info for tensor in outputs),
            c_source=self.compile(subgraph, machine),
            c_function=self.function,
            function=compute,
            backend=self.name,
        )
        first, *others = dict.fromkeys(name for node in run for name in (node.name, *node.absorbed))
        return Node(run[0].id, first, layer, inputs, outputs, tuple(others))

    def refusal(self, workload: Workload, context: Context) -> str | None:
        is_own = isinstance(workload, Call) and workload.backend == self.name
        return None if is_own else "it did not claim the layer"

    def steps(self, workloads: Sequence[Workload], context: Context) -> list[Step]:
        return [call_step(workload, self.name) for workload in workloads if isinstance(workload, Call)]
