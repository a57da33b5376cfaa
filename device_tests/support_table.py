"""python -m device_tests.support_table: writes docs/support.md from the catalogue and the kernels' records."""

import importlib
from collections import defaultdict

import crossnn
from crossnn.backends import find_backend
from crossnn.resources import ROOT
from device_tests import catalogue
from device_tests.catalogue.sample import ALL_TYPES

PAGE = ROOT / "docs/support.md"
COLUMNS = {
    "AArch64": {"cpu": "cortex-a53"},
    "ARMv7": {"cpu": "cortex-a7"},
    "OpenCL": {"backends": "opencl,c"},
}
INTRODUCTION = """# What is supported

`python -m device_tests.support_table` writes this page.

## Layers

Each layer runs in every type listed: on `reference`, as portable C on the host under ASan and UBSan, and compiled for
AArch64 and ARMv7. `device_tests/test_catalogue.py` checks all of that, on the very samples that make this table. The
last three columns say which backends take those samples; `c` is the fallback, and a dash means that nothing is left to
run. A `q` marks a quantized type. `help(crossnn.layers.NAME)` gives a layer's inputs and fields.
"""


def table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])


def layer_rows():
    by_layer = defaultdict(list)
    for group in catalogue.GROUPS:
        for sample in catalogue.samples(group).values():
            by_layer[type(sample.layer).__name__].append(sample)
    for name, samples in sorted(by_layer.items()):
        kinds = {sample.kind for sample in samples}
        cells = [name, " ".join([*(kind for kind in ALL_TYPES if kind in kinds), *sorted(kinds - set(ALL_TYPES))])]
        for options in COLUMNS.values():
            takers = {step.backend for sample in samples for step in crossnn.explain(sample.network, **options)}
            cells.append(", ".join(sorted(takers, reverse=True)) or "-")
        yield cells


def kernel_rows():
    for backend in ("neon", "opencl", "c"):
        for kernel in find_backend(backend).kernels:
            needs = " ".join([*kernel.archs, *sorted(kernel.features - {"neon"})])
            yield [backend, f"`{kernel.name}`", kernel.workload.__name__, kernel.summary, needs]


def operators(title, module):
    kinds = importlib.import_module(f"crossnn.importers.{module}").OPERATORS.kinds()
    return f"### {title}\n\n{', '.join(f'`{kind}`' for kind in kinds)}\n"


def page():
    importlib.import_module("crossnn.importers.armnn")
    formats = {"TFLite": "tflite", "ONNX": "onnx", "TensorFlow GraphDef": "tensorflow", "Arm NN": "armnn.graph"}
    return "\n".join(
        [
            INTRODUCTION,
            table(["Layer", "Types", *COLUMNS], layer_rows()),
            "## Kernels\n",
            table(["Backend", "Kernel", "Workload", "Accepts", "Needs"], kernel_rows()),
            "## Operators\n",
            *(operators(*item) for item in formats.items()),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
