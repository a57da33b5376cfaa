"""From a TFLite file to the source graph of one of its entry points."""

from pathlib import Path

from crossnn import progress
from crossnn.errors import InputError
from crossnn.importers import formats
from crossnn.importers.problems import MALFORMED
from crossnn.importers.source import Declared, SourceGraph
from crossnn.importers.tflite.file import ModelFile, Signature, TensorRecord
from crossnn.importers.tflite.flattening import Flattened


def source_graph(path: Path, signature: str | None) -> SourceGraph:
    content = path.read_bytes()
    try:
        model = ModelFile(content)
    except MALFORMED as error:
        raise formats.damaged(path, _evidence(error)) from error
    entry = _entry_point(model, signature, path)
    try:
        flat = Flattened(model, entry.subgraph)
    except MALFORMED as error:
        raise formats.damaged(path, "its operators do not fit their tensors") from error
    if any(operation.kind == "CUSTOM:edgetpu-custom-op" for operation in flat.operations):
        raise InputError(
            f"{path} is compiled for the Edge TPU, and only that chip can run it.",
            "Give the .tflite file that edgetpu_compiler started from: the one without _edgetpu in its name.",
        )
    tensors = {tensor.name: tensor for tensor in model.subgraphs[entry.subgraph].tensors}

    def declare(name: str) -> Declared:
        try:
            return _declared(tensors[name], is_input=name in flat.inputs)
        except (InputError, KeyError) as error:
            raise InputError(f"The tensor {name!r} of {path} cannot be fed: {error}") from error

    return SourceGraph(
        str(path), len(content), flat.operations, flat.inputs, flat.outputs, declare, flat.constants, entry.names
    )


def _evidence(error: Exception) -> str:
    """Our own checks say "it has ..."; the libraries' complaints about offsets would mean nothing to a user."""
    return str(error) if str(error).startswith(("it ", "its ", "a ")) else "an offset or index points outside it"


def _entry_point(model: ModelFile, wanted: str | None, path: Path) -> Signature:
    keys = list(model.signatures)
    if wanted is not None:
        if wanted not in keys:
            cure = f"Choose one of {keys}." if keys else "It has none: leave the signature out."
            raise InputError(f"{path} has no signature {wanted!r}.", cure)
        return model.signatures[wanted]
    if not keys:
        return Signature(0, {})
    chosen = "serving_default" if "serving_default" in keys else min(keys, key=lambda k: model.signatures[k].subgraph)
    if len(keys) > 1:
        progress.notice(f"{path} has the signatures {keys}. Using {chosen!r}; choose another with --signature.")
    return model.signatures[chosen]


def _declared(tensor: TensorRecord, is_input: bool) -> Declared:
    dimensions = [None if size < 0 else size for size in tensor.signature]
    # The converter stores 1 for every size that may change, which is a fair guess only for the batch.
    is_guess = any(size is None and stored == 1 for size, stored in zip(dimensions[1:], tensor.shape[1:], strict=False))
    has_rank = is_input or bool(dimensions)
    return Declared(
        dimensions if has_rank else None, tensor.dtype, tensor.quantization, None if is_guess else tensor.shape
    )
