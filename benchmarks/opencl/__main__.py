"""python -m benchmarks.opencl: float MobileNetV2 on this machine's OpenCL, beside plain kernels and CLBlast."""

import math
import sys
import tempfile
from pathlib import Path

import crossnn
from benchmarks.speed.cases import Case
from crossnn import measure
from crossnn.backends.opencl.tuning import EVERY_LAUNCH, Choice
from crossnn.builder import BuildOptions, build
from crossnn.tools import run_tool
from crossnn.workloads.kinds import Convolution, Window


def clblast_ms(shapes: list[tuple[int, int, int]]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "sgemm")
        run_tool(["gcc", "-O2", Path(__file__).with_name("sgemm.c"), "-lclblast", "-lOpenCL", "-o", program])
        return sum(map(float, run_tool([program, *(str(size) for shape in shapes for size in shape)]).split()))


def main() -> bool:
    case = Case.find("mobilenet_v2_f32")
    with crossnn.connect("local") as device:
        ours, plain = (
            measure.bench(build(case.network, BuildOptions(backends=("opencl",), tuning=tuning)), device, case.inputs)
            for tuning in ({}, {EVERY_LAUNCH: Choice(plain=True)})
        )
    shapes, pointwise_ms = [], 0.0
    for step, layer in zip(crossnn.explain(case.network, backends="opencl"), ours.layers, strict=True):
        for workload in step.workloads:
            if isinstance(workload, Convolution) and workload.window == Window():
                shapes.append((math.prod(workload.output.shape[:3]), workload.output.shape[3], workload.input.shape[3]))
                pointwise_ms += layer.cost
    theirs = clblast_ms(shapes)
    for what, own, rival, cost in (
        ("The model", ours.cost, "with one output for each work item", plain.cost),
        (f"Its {len(shapes)} pointwise layers", pointwise_ms, "as CLBlast's SGEMM", theirs),
    ):
        print(f"{what}: {own:.1f} ms, and {rival} {cost:.1f} ms: {cost / own:.1f}x")
    return ours.passed and plain.passed and plain.cost >= 3 * ours.cost and theirs >= pointwise_ms


if __name__ == "__main__":
    sys.exit(not main())
