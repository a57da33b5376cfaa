"""Files from Arm NN's own serializer, against the answers of its CpuRef backend."""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

import crossnn
from crossnn import reference
from crossnn.compat import pyarmnn as ann

pytestmark = pytest.mark.xdist_group("armnn-files")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("armnn")
    source = Path(__file__).with_name("samples.cpp")
    subprocess.run(
        ["g++", "-std=c++17", "-w", source, "-larmnn", "-larmnnSerializer", "-o", folder / "samples"], check=True
    )
    backend = next(Path("/usr/lib").glob("*/armnn*/Arm_CpuRef_backend.so*"))
    subprocess.run([folder / "samples", backend.parent], cwd=folder, check=True)
    return folder


def stored(path, side, tensors):
    return {
        name: np.fromfile(path.with_suffix(f".{name}"), tensor.dtype).reshape(tensor.shape)
        for name, tensor in tensors.items()
        if name.startswith(side)
    }


def test_every_layer_gives_the_answer_of_cpuref(samples):
    wrong, paths = {}, [path for path in sorted(samples.glob("*.armnn")) if path.with_suffix(".out0").exists()]
    for path in paths:
        try:
            network = crossnn.load(path)
        except crossnn.InputError as error:
            wrong[path.stem] = str(error)
            continue
        actual = reference.evaluate(network, stored(path, "in", network.inputs))
        for name, expected in stored(path, "out", network.outputs).items():
            is_scratch = path.stem.startswith("lstm") and name == "out0"
            bound = 1e-4 if expected.dtype.kind == "f" else int(bool(network.outputs[name].info.quantization))
            if expected.dtype == np.int16:
                bound = 4  # An LSTM's cell state, in steps of 1/2048: CpuRef computes the gates in float.
            if not is_scratch and not np.allclose(actual[name].astype(float), expected.astype(float), 0, bound):
                wrong[f"{path.stem}/{name}"] = f"{actual[name].ravel()[:8]}, expected {expected.ravel()[:8]}"
    assert len(paths) >= 129
    assert not wrong, "\n".join(f"{name}: {why}" for name, why in wrong.items())


def test_layers_that_cpuref_cannot_run_are_imported(samples):
    assert [type(node.layer).__name__ for node in crossnn.load(samples / "quantized_lstm.armnn").nodes] == [
        "QuantizedLstm"
    ]
    network, x = crossnn.load(samples / "stand_in.armnn"), np.ones((2, 3, 4), np.float32)
    network.attach("custom", function=np.negative)
    np.testing.assert_array_equal(reference.evaluate(network, {"in0": x})["out0"], -x)


def test_the_deserializer_runs_a_file(samples):
    parser, runtime, path = ann.IDeserializer(), ann.IRuntime(ann.CreationOptions()), samples / "dense.armnn"
    network = parser.CreateNetworkFromBinary(str(path))
    id, _ = runtime.LoadNetwork(ann.Optimize(network, [ann.BackendId("CpuRef")], runtime.GetDeviceSpec())[0])
    inputs = ann.make_input_tensors(
        [parser.GetNetworkInputBindingInfo(0, "in0")], [np.fromfile(path.with_suffix(".in0"), "f4")]
    )
    outputs = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, "out0")])
    runtime.EnqueueWorkload(id, inputs, outputs)
    np.testing.assert_allclose(outputs[0][1].get_memory_area(), np.fromfile(path.with_suffix(".out0"), "f4"), atol=1e-4)


def test_mutated_files_are_imported_or_refused(samples, tmp_path):
    rng, paths, refused = random.Random(0), sorted(samples.glob("*.armnn")), 0
    for _ in range(600):
        content = bytearray(rng.choice(paths).read_bytes())
        for _ in range(rng.randint(1, 4)):
            content[rng.randrange(len(content))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        (tmp_path / "mutated.armnn").write_bytes(content)
        try:
            crossnn.load(tmp_path / "mutated.armnn")
        except crossnn.InputError:
            refused += 1
    assert 100 < refused < 600
