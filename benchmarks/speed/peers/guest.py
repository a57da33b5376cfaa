"""Runs inside QEMU, on the peers' own Python: guest.py PEER MODEL.tflite...

For each model it warms the peer up, runs one inference between the plugin's marks, and prints a line of JSON.
"""

import gc
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

MARK_BEGIN, MARK_END = 0x51510012, 0x51520012
WARMUPS = 2

Inference = Callable[[], Any]


def channels_first(x: Any) -> Any:
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2)) if x.ndim == 4 else x


def litert(model: Path, x: Any) -> Inference:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:  # ARMv7 has only the older wheel.
        from tflite_runtime.interpreter import Interpreter
    net = Interpreter(str(model), num_threads=1)
    net.allocate_tensors()
    source, result = net.get_input_details()[0]["index"], net.get_output_details()[0]["index"]

    def run() -> Any:
        net.set_tensor(source, x)  # A run may overwrite its input.
        net.invoke()
        return net.get_tensor(result)

    return run


def onnxruntime(model: Path, x: Any) -> Inference:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    net = ort.InferenceSession(str(model.with_suffix(".onnx")), options, providers=["CPUExecutionProvider"])
    feed = {"input": channels_first(x) if x.dtype == np.float32 else x}
    return lambda: net.run(None, feed)[0]


def armnn(model: Path, x: Any) -> Inference:
    import pyarmnn as ann

    parser = ann.ITfLiteParser()
    graph = parser.CreateNetworkFromBinaryFile(str(model))
    options = ann.CreationOptions()
    options.m_DynamicBackendsPath = f"{next(Path(sys.prefix).glob('lib/aarch64-linux-gnu/armnn*'))}/"
    runtime = ann.IRuntime(options)
    backends = [ann.BackendId("CpuAcc"), ann.BackendId("CpuRef")]
    tuning = ann.OptimizerOptions()
    if hasattr(ann, "BackendOptions"):  # 20.08 has no fast math.
        fast = ann.BackendOptions(backends[0])
        fast.AddOption(ann.BackendOption("FastMathEnabled", True))
        tuning.m_ModelOptions = [fast]
    net_id, _ = runtime.LoadNetwork(ann.Optimize(graph, backends, runtime.GetDeviceSpec(), tuning)[0])
    source = parser.GetNetworkInputBindingInfo(0, parser.GetSubgraphInputTensorNames(0)[0])
    result = parser.GetNetworkOutputBindingInfo(0, parser.GetSubgraphOutputTensorNames(0)[0])
    inputs, outputs = ann.make_input_tensors([source], [x]), ann.make_output_tensors([result])

    def run() -> Any:
        runtime.EnqueueWorkload(net_id, inputs, outputs)
        return ann.workload_tensors_to_ndarray(outputs)[0]

    return run


def ncnn(model: Path, x: Any, fp16: bool = False) -> Inference:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = fp16
    if net.load_param(str(model.with_suffix(".param"))) or net.load_model(str(model.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {model.stem}")
    planes = channels_first(x)[0]
    source = ncnn.Mat(planes).clone()

    def run() -> Any:
        extractor = net.create_extractor()
        extractor.input("input", source)
        return extractor.extract("output")[1]

    return run


PEERS: dict[str, Callable[[Path, Any], Inference]] = {
    "litert": litert,
    "onnxruntime": onnxruntime,
    "armnn-23.08": armnn,
    "armnn-20.08": armnn,
    "ncnn": ncnn,
    "ncnn-fp16": partial(ncnn, fp16=True),
}


def main(peer: str, *models: str) -> None:
    gc.disable()
    for model in map(Path, models):
        run = PEERS[peer](model, np.load(model.with_suffix(".npy")))
        for _ in range(WARMUPS):
            run()
        os.umask(MARK_BEGIN)
        output = run()
        os.umask(MARK_END)
        if len(list(Path("/proc/self/task").iterdir())) != 2:
            raise RuntimeError(f"{peer} started a thread; there should be only this one and QEMU's own")
        print(json.dumps({"output": np.array(output).ravel().tolist(), "maps": Path("/proc/self/maps").read_text()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
