"""What is measured: a network, inputs for it, and the answer that it must give."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from crossnn import importers, reference
from crossnn.errors import CheckError, InputError
from crossnn.files import read_text
from crossnn.network import Network
from crossnn.resources import ROOT
from crossnn.tensors import Array, TensorInfo

CORPUS = ROOT.parent / "shared" / "corpus" / "models"

_FLOAT_TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}
"""As a share of the largest expected value."""


def _random_values(info: TensorInfo, random: np.random.Generator) -> Array:
    if info.dtype.itemsize == 1 and info.dtype.kind in "iu":
        return random.integers(0, 256, info.shape, np.uint8).view(info.dtype)
    return random.uniform(0, 1, info.shape).astype(info.dtype)


@dataclass(frozen=True)
class Case:
    network: Network
    inputs: Mapping[str, Array]
    expected: Mapping[str, Array]
    tolerance: Mapping[str, float] = field(default_factory=dict)
    """`relative` for floats, `steps` for 8-bit codes, and the share of `outliers` beyond those."""

    @classmethod
    def of(cls, network: Network) -> "Case":
        """Random inputs, and the reference backend's answer."""
        random = np.random.default_rng(0)
        inputs = {name: _random_values(tensor.info, random) for name, tensor in network.inputs.items()}
        return cls(network, inputs, reference.evaluate(network, inputs))

    @classmethod
    def find(cls, model: str | Path) -> "Case":
        """A model file, or a case of the corpus by its folder or its name, such as vww_f32."""
        if Path(model).is_file():
            return cls.of(importers.load(Path(model)))
        folder = corpus_folder(model)
        about = json.loads(read_text(folder / "case.json"))
        inputs, expected = dict(np.load(folder / "inputs.npz")), dict(np.load(folder / "expected.npz"))
        shapes = {name: array.shape for name, array in inputs.items()}
        network = importers.load(folder / about["model"], shapes=shapes, outputs=list(expected))
        return cls(network, inputs, expected, about["tolerance"])

    @property
    def is_quantized(self) -> bool:
        """Whether most of its multiplies are on integers."""
        return sum(node.macs * (-1 if node.inputs[0].info.is_float else 1) for node in self.network.nodes) > 0

    def check(self, outputs: Mapping[str, Array], precision: str) -> None:
        for name, expected in self.expected.items():
            wanted, actual = expected.astype(np.float64), outputs[name].astype(np.float64).reshape(expected.shape)
            bound = self.tolerance.get("steps", 0)
            if expected.dtype.kind == "f":
                relative = max(self.tolerance.get("relative", 0), _FLOAT_TOLERANCE[precision])
                bound = relative * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) + 1e-6
            wrong = ~np.isclose(actual, wanted, rtol=0, atol=bound, equal_nan=True)
            if wrong.sum() > self.tolerance.get("outliers", 0) * wrong.size:
                worst = np.abs(actual - wanted)[wrong].max()
                raise CheckError(f"{name}: {wrong.sum()} of {wrong.size} values are off by up to {worst:.4g}.")


def corpus_folder(model: str | Path) -> Path:
    for folder in (Path(model), CORPUS / model, CORPUS / f"tflite_{model}"):
        if (folder / "case.json").is_file():
            return folder
    raise InputError(f"{model} is neither a model file nor a case in {CORPUS}.")
