"""Building, saving, printing and visiting networks."""

import json

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import crossnn
from crossnn import InputError, Quantization, layers, reference
from crossnn.layers.base import LAYER_TYPES
from crossnn.network import storage
from crossnn.network.printing import to_dot, to_text
from device_tests import catalogue
from tests.support.models import convolutions, tool


def every_sample():
    return [sample for group in catalogue.GROUPS for sample in catalogue.samples(group).values()]


def test_the_catalogue_has_every_layer():
    found = {type(node.layer).__name__ for sample in every_sample() for node in sample.network.nodes}
    assert LAYER_TYPES.keys() - found <= {"PreCompiled"}


def test_saving_loses_nothing(tmp_path):
    for sample in every_sample():
        sample.network.save(tmp_path / "saved")
        loaded = crossnn.load(tmp_path / "saved")
        assert storage.fingerprint(loaded) == storage.fingerprint(sample.network)
        if not any(hasattr(node.layer, "c_source") for node in loaded.nodes):
            assert to_text(loaded) == to_text(sample.network)
            np.testing.assert_equal(*(reference.evaluate(each, sample.inputs) for each in (loaded, sample.network)))


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    convolutions().save(path := tmp_path / "saved")
    content = path.read_bytes()
    with safetensors.safe_open(path, "np") as file:
        graph = json.loads(file.metadata()["crossnn"])
    save_file(load_file(path), tmp_path / "newer", {"crossnn": json.dumps(graph | {"format_version": 99})})
    with pytest.raises(InputError, match="newer"):
        crossnn.load(tmp_path / "newer")
    path.write_bytes(content[:-5])
    with pytest.raises(InputError, match=r"damaged|corrupt"):
        crossnn.load(path)


@pytest.mark.parametrize(
    ("layer", "constants", "words"),
    [
        (layers.Convolution2d(), [np.ones((4, 1, 1, 5))], ["3", "5"]),
        (layers.Pooling3d("max"), [], ["rank 5", "[1, 8, 8, 3]"]),
        (layers.Softmax(axis=-5), [], ["-5"]),
        (layers.Addition(), [np.ones(2)], ["broadcast", "[2]"]),
        (layers.Quantize(), [], ["quantiz"]),
    ],
)
def test_a_wrong_layer_is_refused_as_it_is_added(layer, constants, words):
    network = crossnn.Network()
    with pytest.raises(InputError) as refusal:
        network.add(layer, network.add_input("x", (1, 8, 8, 3)), *constants, name="mine")
    assert all(word in str(refusal.value) for word in ["'mine'", *words])
    assert not network.nodes


def test_tensors_of_another_network_and_bad_quantizations_are_refused():
    with pytest.raises(InputError, match="not made earlier"):
        crossnn.Network().add(layers.Floor(), crossnn.Network().add_input("x", (1,)))
    with pytest.raises(InputError, match="do not fit"):
        crossnn.Network().add_input("x", (2, 3), "int8", Quantization([1, 2], axis=1))


def test_a_visitor_gets_a_call_for_each_layer():
    class Names(crossnn.LayerVisitor):
        def visit_convolution2d(self, node):
            seen.append(node.name)

    class Misspelt(crossnn.LayerVisitor):
        def visit_conv2d(self, node):
            pass

    seen, network = [], convolutions()
    network.add(layers.Floor(), network.outputs["y"])
    with pytest.raises(InputError, match="visit_elementwise_unary"):
        Names().visit(network)
    Names.unhandled = "ignore"
    Names().visit(network)
    assert seen == ["first", "second", "third"] * 2
    with pytest.raises(InputError, match="visit_convolution2d"):
        Misspelt().visit(network)


def test_graphviz_reads_any_name():
    network = crossnn.Network()
    network.add_output("y", network.add(layers.Floor(), network.add_input('a"b\\', (1,)), name="} \\N <&>"))
    drawing = tool("dot", "-Tsvg", input=to_dot(network).encode())
    assert "a&quot;b\\" in drawing
    assert "} \\N &lt;&amp;&gt;" in drawing
