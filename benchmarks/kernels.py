"""python -m benchmarks.kernels --device D: each NEON kernel, forced by name, on typical layers."""

from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import crossnn
from crossnn import layers, measure
from crossnn.backends import Kernel, context_for, find_backend
from crossnn.backends.neon import BACKEND
from crossnn.builder import BuildOptions
from crossnn.builder.building import build_program
from crossnn.builder.pipeline import compile_network
from crossnn.reports.table import print_table
from crossnn.targets import Machine
from crossnn.workloads import lower
from device_tests.catalogue.sample import Sample, fixed, info, sample
from device_tests.harness import forced, merged


def typical_layers() -> Iterator[tuple[str, Sample]]:
    for kind in ("float32", "qint8"):
        image, rows, out = info((1, 28, 28, 64), kind), info((64, 256), kind), info((), kind, 40)

        def weights(*shape: int, kind: str = kind) -> crossnn.Tensor:
            values = np.asarray(fixed(info(shape, kind)).value)
            if kind == "float32":
                return crossnn.Network().add_constant(values)
            return crossnn.Network().add_constant(np.maximum(values, -127), crossnn.Quantization(0.01))

        cases = {
            "1x1, 28x28x64": sample(layers.Convolution2d(), image, weights(64, 1, 1, 64), out=out),
            "3x3, 28x28x64": sample(layers.Convolution2d(padding="same"), image, weights(64, 3, 3, 64), out=out),
            "depthwise 3x3": sample(
                layers.DepthwiseConvolution2d(padding="same"), image, weights(1, 3, 3, 64), out=out
            ),
            "depthwise x2": sample(layers.DepthwiseConvolution2d(), image, weights(1, 3, 3, 128), out=out),
            "64x256x64": sample(layers.BatchMatMul(transpose_right=True), rows, rows, out=out),
            "add": sample(layers.Addition(), image, image),
            "tanh": sample(layers.Activation("tanh"), image),
            "transpose": sample(layers.Transpose((1, 0)), rows),
            "gather": sample(layers.Gather(), rows, np.arange(64, dtype=np.int32) ** 2 % 64),
            "max 3x3": sample(layers.Pooling2d("max", 3, 2), image),
            "mean": sample(layers.Mean(-1), rows),
            "softmax": sample(layers.Softmax(), rows),
            "layer norm": sample(layers.LayerNormalization(), rows),
            "bilinear x2": sample(layers.Resize((56, 56)), image),
        }
        yield from ((f"{kind.removeprefix('q')} {label}", case) for label, case in cases.items())


def _takes(kernel: Kernel[Any], network: crossnn.Network, machine: Machine) -> bool:
    workloads = lower(network)
    context = context_for(workloads, network.results(), machine)
    suited = [workload for workload in workloads if isinstance(workload, kernel.workload)]
    return kernel.runs_on(machine) and bool(suited) and not any(kernel.refusal(each, context) for each in suited)


@click.command()
@click.option("--device", "spec", default="qemu:cortex-a53", show_default=True)
def main(spec: str) -> None:
    rows, cases = [], dict(typical_layers())
    with crossnn.connect(spec) as device:
        options = BuildOptions(threads=1).for_machine(device.machine)
        for kernel in BACKEND.kernels:
            taken = {label: case for label, case in cases.items() if _takes(kernel, case.network, device.machine)}
            for label, case in taken.items():
                network = merged({label: case.network})
                program = compile_network(network, options, [forced(BACKEND, kernel.name), find_backend("c")])
                if not any(kernel.name in step.kernel for step in program.variants[0].plan.steps):
                    continue  # The optimizer gave the layer another form.
                result = measure.bench(build_program(network, options, program), device, seconds=0.3)
                cost, macs = sum(layer.cost for layer in result.layers), sum(layer.macs for layer in result.layers)
                figures = (f"{cost:.3f}", macs / cost / 1e6) if result.latency else (int(cost), macs / cost)
                rows.append([kernel.name, label, figures[0], f"{figures[1]:.2f}" if macs else "-", result.passed])
    if not rows:
        raise click.ClickException(f"{spec} has no NEON.")
    units = ["Instructions", "MACs each"] if result.method == "instructions" else [f"ms of {result.method}", "GMAC/s"]
    print_table(f"Kernels on {spec}", ["Kernel", "Layer", *units, "Right"], rows)
    if not all(row[-1] for row in rows):
        raise click.ClickException("A kernel gave a wrong answer.")


if __name__ == "__main__":
    main()
