"""The same programs, on Debian's real PyArmNN and on crossnn."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from crossnn.compat import pyarmnn as ann
from tests.support import tflite_models
from tests.support.models import tool

HERE = Path(__file__).parent
REAL, OURS = ("/usr/bin/python3", "pyarmnn"), (sys.executable, "crossnn.compat.pyarmnn")
INFO = ann.TensorInfo(ann.TensorShape((1, 2)), ann.DataType_Float32)


def test_every_name_enumeration_and_default_is_there():
    real, ours = (json.loads(tool(python, HERE / "surface.py", module)) for python, module in (REAL, OURS))
    assert len(real) > 400
    assert {name: value for name, value in real.items() if ours.get(name) != value} == {}


@pytest.mark.parametrize(("backend", "seeds"), [("CpuRef", 12), ("CpuAcc", 1)])
def test_random_layers_agree_with_cpuref(tmp_path, monkeypatch, backend, seeds):
    monkeypatch.setenv("CROSSNN_DEVICE", "qemu:cortex-a53")
    tool(REAL[0], HERE / "program.py", REAL[1], "CpuRef", seeds, tmp_path / "real.npz")
    tool(OURS[0], HERE / "program.py", OURS[1], backend, seeds, tmp_path / "ours.npz")
    real, ours = np.load(tmp_path / "real.npz"), np.load(tmp_path / "ours.npz")
    errors = {name: np.abs(ours[name].astype(float) - expected).max() for name, expected in real.items()}
    bounds = {"float32": 1e-4, "uint8": 1, "int32": 0}
    assert len(errors) > 100 * seeds
    assert {name: error for name, error in errors.items() if not error <= bounds[real[name].dtype.name]} == {}


def floor_network(output_info=INFO):
    network = ann.INetwork()
    sink, floor, source = (
        network.AddOutputLayer(7, "out"),
        network.AddFloorLayer("floor"),
        network.AddInputLayer(3, "in"),
    )
    for layer, reader, info in ((floor, sink, output_info), (source, floor, INFO)):
        layer.GetOutputSlot(0).SetTensorInfo(info)
        layer.GetOutputSlot(0).Connect(reader.GetInputSlot(0))
    return network, floor


def test_bad_graphs_are_refused_with_the_layers_name():
    network, floor = floor_network()
    other = network.AddAdditionLayer("sum")
    floor.GetOutputSlot(0).Connect(other.GetInputSlot(0))
    with pytest.raises(RuntimeError, match=r"'sum'.*cycle"):
        other.GetOutputSlot(0).Connect(other.GetInputSlot(1))
    with pytest.raises(RuntimeError, match="slot 1 of the Addition layer 'sum' is not connected"):
        network.to_crossnn()
    with pytest.raises(RuntimeError, match=r"\[1, 2\], but the slot says \[3\].*'floor'"):
        floor_network(ann.TensorInfo((3,)))[0].to_crossnn()
    with pytest.raises(AttributeError):
        ann.Pooling2dDescriptor().m_Stride = 2


def test_a_visitor_sees_the_layers_in_order_and_the_graph_prints(capsys):
    class Visitor:
        def VisitInputLayer(self, layer, id, name):
            seen.append((id, name))

        def DefaultAction(self, layer):
            seen.append(layer.GetName())

    seen, (network, _) = [], floor_network()
    network.Accept(Visitor())
    network.PrintGraph()
    assert seen == [(3, "in"), "floor", "out"]
    assert "'floor' ElementwiseUnary" in capsys.readouterr().out


def test_switch_and_merge_choose_at_run_time():
    network, flag = ann.INetwork(), ann.TensorInfo((1,), ann.DataType_Boolean)
    switch, merge, sides = (
        network.AddSwitchLayer(),
        network.AddMergeLayer(),
        [network.AddFloorLayer(), network.AddAbsLayer()],
    )
    for slot, (side, info) in enumerate(zip(sides, (INFO, flag), strict=True)):
        source = network.AddInputLayer(slot).GetOutputSlot(0)
        source.SetTensorInfo(info)
        source.Connect(switch.GetInputSlot(slot))
        switch.GetOutputSlot(slot).Connect(side.GetInputSlot(0))
        side.GetOutputSlot(0).Connect(merge.GetInputSlot(1 - slot))
    merge.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    runtime = ann.IRuntime(ann.CreationOptions())
    id, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])
    for choice, expected in ((False, [-2, 2]), (True, [1.5, 2.5])):
        inputs = ann.make_input_tensors([(0, INFO), (1, flag)], [np.float32([-1.5, 2.5]), np.array([choice])])
        runtime.EnqueueWorkload(id, inputs, outputs := ann.make_output_tensors([(0, INFO)]))
        assert outputs[0][1].get_memory_area().tolist() == expected


def test_a_parsed_model_runs_and_is_profiled(tmp_path):
    model = tflite_models.Model()
    model.output(model.op("TANH", [model.input("x", (1, 2))], tflite_models.Out(name="y")))
    parser, runtime = ann.ITfLiteParser(), ann.IRuntime(ann.CreationOptions())
    network = parser.CreateNetworkFromBinaryFile(str(model.save(tmp_path / "m.tflite")))
    [name], values = parser.GetSubgraphInputTensorNames(parser.GetSubgraphCount() - 1), np.float32([[1, -2]])
    optimized, messages = ann.Optimize(
        network, [ann.BackendId("CpuAcc"), ann.BackendId("CpuRef")], runtime.GetDeviceSpec()
    )
    id, _ = runtime.LoadNetwork(optimized)
    runtime.GetProfiler(id).EnableProfiling(True)
    outputs = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, "y")])
    for _ in range(2):
        runtime.EnqueueWorkload(
            id, ann.make_input_tensors([parser.GetNetworkInputBindingInfo(0, name)], [values]), outputs
        )
    np.testing.assert_allclose(ann.workload_tensors_to_ndarray(outputs)[0], np.tanh(values), 1e-6)
    [workload] = ann.get_profiling_data(runtime.GetProfiler(id)).per_workload_execution_data.values()
    assert (workload["backend"], len(workload["execution_time"])) == ("CpuAcc", 2)
    assert "Execute_#2" in json.loads(runtime.GetProfiler(id).as_json())["ArmNN"]["inference_measurements_#1"]
    assert all("NEON" in message for message in messages)


def test_quantize_rounds_ties_away_from_zero():
    assert [ann.quantize(value, 1, 0, "int8") for value in (2.5, -2.5, 300)] == [3, -3, 127]
    assert ann.dequantize(130, 0.5, 128, "uint8") == 1
