"""A file that cannot be imported is named for what it is, with the cure."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save

from crossnn import importers, layers, reference
from crossnn.errors import InputError
from crossnn.network.graph import Network
from tests.support.graphdefs import Graph
from tests.support.tflite_models import Model


def archive(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name in names:
            file.writestr(zipfile.ZipInfo(name), "{}")
    return buffer.getvalue()


def tflite_relu(kind="RELU"):
    model = Model()
    return model.output(model.op(kind, [model.input("x", (2,))])).bytes()


def graph_relu():
    graph = Graph()
    graph.node("Relu", graph.placeholder("x", (2,)))
    return graph


FILES = {
    "empty": (b"", "is empty"),
    "stub": (b"\x1c\0\0\0TF", "truncated"),
    "half a tflite": (tflite_relu()[:200], "truncated or corrupt(?s:.*)Download"),
    "half a graph": (graph_relu().bytes()[:30], "truncated or corrupt"),
    "half a text graph": (graph_relu().text()[:60].encode(), "not a valid text GraphDef"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "page": (b"\n<!DOCTYPE html><html>", "web page"),
    "h5": (b"\x89HDF\r\n\x1a\n" + bytes(100), "Keras(?s:.*)from_keras_model"),
    "keras": (archive("metadata.json", "config.json", "model.weights.h5"), "Keras"),
    "torch": (archive("model/data.pkl", "model/version"), "PyTorch(?s:.*)torch.onnx.export"),
    "pickle": (pickle.dumps({"weight": 1}, 2), "PyTorch"),
    "npz": (archive("x.npy"), "--inputs"),
    "zip": (archive("model.tflite"), "Unpack"),
    "gzip": (gzip.compress(tflite_relu(), mtime=0), "Unpack"),
    "weights": (save({"w": np.zeros(2)}), "no graph"),
    "saved model": (b"\x08\x01\x12\x85\x01\x0a" + bytes(200), "SavedModel"),
    "edge tpu": (tflite_relu("edgetpu-custom-op"), "Edge TPU(?s:.*)edgetpu_compiler"),
    "utf-16": (graph_relu().text().encode("utf-16"), "UTF-8"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(50), "not a model(?s:.*)TFLite, ONNX"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_named_for_what_it_is(name, tmp_path):
    content, message = FILES[name]
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(InputError, match=message):
        importers.load(tmp_path / "model.tflite")


def test_paths_that_are_not_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [(tmp_path / "no", "No such file"), (tmp_path, "a folder"), (tmp_path / "pipe", "regular")]:
        with pytest.raises(InputError, match=message):
            importers.load(path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(InputError, match=r"SavedModel(?s:.*)from_saved_model"):
        importers.load(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        tflite_relu(),
        tflite_relu() + archive("labels.txt"),
        graph_relu().bytes(),
        graph_relu().text().encode(),
        b"\xef\xbb\xbf\r\n# A comment\r\n" + graph_relu().text().replace("\n", "\r\n").encode(),
    ],
    ids=["tflite", "tflite with metadata", "binary graph", "text graph", "text graph from Windows"],
)
def test_the_content_decides_the_format_and_not_the_name(content, tmp_path):
    (tmp_path / "my model.onnx").write_bytes(content)
    (result,) = reference.evaluate(importers.load(tmp_path / "my model.onnx"), {"x": np.float32([-1, 2])}).values()
    assert result.tolist() == [0, 2]


def test_a_saved_network_is_cut_like_any_model(tmp_path):
    network, path = Network(), tmp_path / "saved"
    x = network.add_input("x", (2,))
    for name in "abc":
        x = network.add(layers.Addition(), x, np.float32(1), name=name)
    network.add_output("y", x)
    network.save(path)

    assert reference.evaluate(importers.load(path, {"x": (2,)}), {"x": np.float32([0, 1])})["y"].tolist() == [3, 4]
    middle = importers.load(path, {"a": (2,)}, ["b"])
    assert list(middle.inputs) == ["a"]
    assert reference.evaluate(middle, {"a": np.float32([0, 1])})["b"].tolist() == [1, 2]
    with pytest.raises(InputError, match=r"has the shape \[2\]; got \[3\]"):
        importers.load(path, {"x": (3,)})
    with pytest.raises(InputError, match="only TFLite"):
        importers.load(path, signature="main")
