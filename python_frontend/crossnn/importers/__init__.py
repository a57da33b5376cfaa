"""Model files to networks. A format's reader is imported only when a file needs it."""

import importlib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from crossnn import progress
from crossnn.errors import InputError
from crossnn.importers import formats
from crossnn.importers.source import Request
from crossnn.network.graph import Network


def load(
    path: str | PathLike[str],
    shapes: Mapping[str, Iterable[int]] | None = None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
) -> Network:
    """Reads a TFLite, ONNX, GraphDef, .armnn or saved crossnn model, whatever its file is called.

    `shapes` binds the shapes of inputs, or cuts the graph at the inner tensors that it names. `outputs` names the
    tensors to compute, inner ones too. `signature` chooses among the entry points of a TFLite model.
    """
    file, request = Path(path), Request.of(shapes, outputs, signature)
    reader = formats.detect(file)
    if signature is not None and reader != "tflite":
        raise InputError(f"{file} has no signatures: only TFLite models do.", "Leave the signature out.")
    with progress.stage(f"Importing {file.name}"):
        network: Network = importlib.import_module(f"{__name__}.{reader}").read(file, request)
    return network
