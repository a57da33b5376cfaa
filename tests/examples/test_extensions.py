import sys

import numpy as np

import crossnn
from crossnn import layers
from tests.support.models import EXAMPLES, tool


def test_a_stand_in_runs_on_a_device():
    assert tool(sys.executable, EXAMPLES / "stand_in.py", "qemu:cortex-a7").strip() == "[0. 0. 1. 0. 4. 1.]"


def test_a_backend_from_another_package_claims_a_subgraph(tmp_path, monkeypatch):
    (installed := tmp_path / "crossnn_libm-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: crossnn-libm\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[crossnn.backends]\nlibm = crossnn_libm:BACKEND\n")
    for folder in (tmp_path, EXAMPLES / "backend_plugin"):
        monkeypatch.syspath_prepend(folder)
    network, values = crossnn.Network(), np.linspace(-3, 3, 9, dtype=np.float32)
    x = network.add_input("x", (9,))
    for operator in ("sin", "cos", "exp"):
        x = network.add(layers.ElementwiseUnary(operator), x, name=operator)
    network.add_output("y", x)
    steps = crossnn.explain(network, backends="libm,c")
    assert [(step.backend, step.layers) for step in steps] == [("libm", ("sin", "cos")), ("c", ("exp",))]
    with crossnn.compile(network, backends="libm,c") as model:
        np.testing.assert_allclose(model.run({"x": values})["y"], np.exp(np.cos(np.sin(values))), rtol=1e-6)
