"""A backend in a package of its own. Once it is installed, `--backends libm,neon` gives it sines and cosines."""

from crossnn import Network, layers
from crossnn.backends.subgraphs import SubgraphBackend
from crossnn.network import Node
from crossnn.targets import Machine


class Libm(SubgraphBackend):
    name = "libm"

    def claims(self, node: Node, machine: Machine) -> bool:
        is_known = isinstance(node.layer, layers.ElementwiseUnary) and node.layer.operator in ("sin", "cos")
        return is_known and node.inputs[0].dtype == "float32" and node.inputs[0].value is None

    def compile(self, subgraph: Network, machine: Machine) -> str:
        formulas = {t: f"((const float *)inputs[{index}])[i]" for index, t in enumerate(subgraph.inputs.values())}
        for node in subgraph.nodes:
            formulas[node.outputs[0]] = f"__builtin_{node.layer.operator}f({formulas[node.inputs[0]]})"
        loops = "".join(
            f"    for (int i = 0; i < {tensor.info.size}; i++) ((float *)outputs[{index}])[i] = {formulas[tensor]};\n"
            for index, tensor in enumerate(subgraph.outputs.values())
        )
        return f"void run_subgraph(const void *const *inputs, void *const *outputs) {{\n{loops}}}\n"


BACKEND = Libm()
