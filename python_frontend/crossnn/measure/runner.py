"""Driving a build's runner on a device. sdk/runner is the other side."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossnn import progress
from crossnn.builder.manifest import Build, VariantRecord
from crossnn.builder.options import MAX_THREADS
from crossnn.devices import Device
from crossnn.devices.compatibility import require_compatible
from crossnn.errors import DeviceError, InputError
from crossnn.reference import checked_inputs
from crossnn.tensors import Array, TensorInfo

Tensors = dict[str, Array]

NOTE = "#crossnn "
"""Begins the lines that a job's own shell code prints."""


@dataclass(frozen=True)
class Outcome:
    outputs: list[Tensors]
    """For each sample."""
    report: dict[str, Any]
    variant: VariantRecord
    """The one that the device chose."""
    notes: list[str]


def run(build: Build, device: Device, inputs: Mapping[str, ArrayLike], threads: int = 0) -> Tensors:
    """One inference, from the initial state."""
    return execute(build, device, [inputs], threads=threads).outputs[0]


def execute(
    build: Build,
    device: Device,
    samples: Sequence[Mapping[str, ArrayLike]],
    *,
    threads: int = 0,
    options: Sequence[str] = (),
    **run_options: Any,
) -> Outcome:
    """Runs the samples in one process. `options` are the runner's; the rest go to `Device.run`."""
    if not 0 <= threads <= MAX_THREADS:
        raise InputError(f"Expected 0 to {MAX_THREADS} threads; got {threads}.")
    infos = build.inputs
    checked = [checked_inputs(infos, sample) for sample in samples]
    require_compatible(build, device)
    program = device.stage(build.runner)
    with device.scratch() as folder:
        device.put(b"".join(sample[name].tobytes() for sample in checked for name in infos), f"{folder}/input")
        files = [word for name in ("input", "output", "report") for word in (f"--{name}", f"{folder}/{name}")]
        command = [program, *files, "--samples", str(len(samples)), "--threads", str(threads), *options]
        with progress.stage(f"Running {build.name} on {device.name}"):
            said = device.run(command, **run_options)
        data, report_text = device.get(f"{folder}/output"), device.get(f"{folder}/report")

    lines = [line for line in said.splitlines() if line.strip()]
    for line in dict.fromkeys(lines):
        if not line.startswith(NOTE):
            progress.notice(f"{device.name}: {line}")
    try:
        report = json.loads(report_text)
        variant = {variant["name"]: variant for variant in build.manifest["variants"]}[report["variant"]]
    except (ValueError, KeyError) as error:
        raise DeviceError(f"The report from {device.name} is damaged: {error}.") from error
    notes = [line.removeprefix(NOTE) for line in lines if line.startswith(NOTE)]
    return Outcome(unpack_outputs(data, build.outputs, len(samples), device.name), report, variant, notes)


def unpack_outputs(data: bytes, infos: Mapping[str, TensorInfo], count: int, device: str) -> list[Tensors]:
    expected = count * sum(info.nbytes for info in infos.values())
    if len(data) != expected:
        raise DeviceError(f"Expected {expected} bytes of output from {device}; got {len(data)}.")
    samples: list[Tensors] = [{} for _ in range(count)]
    offset = 0
    for sample in samples:
        for name, info in infos.items():
            sample[name] = np.frombuffer(data, info.dtype, info.size, offset).reshape(info.shape).copy()
            offset += info.nbytes
    return samples
