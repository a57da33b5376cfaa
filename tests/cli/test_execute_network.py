"""ExecuteNetwork's flags and text files."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from crossnn import cli, layers
from crossnn.network import Network
from crossnn.tensors import Quantization
from tests.importers.onnx.onnx_models import model, node


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = model([node("Sub", "a,b", "less"), node("Mul", "a,b", "times")], {}, outputs="less,times")
    proto.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "ab")
    Path("pair.onnx").write_bytes(proto.SerializeToString())
    Path("a").write_text("5 7.5\n")
    Path("b").write_bytes(b"\xef\xbb\xbf1\r\n\r\n2\r\n")


@pytest.fixture
def execute(capsys):
    def run(flags, status=0):
        with pytest.raises(SystemExit) as ended:
            cli.main(["execute-network", *flags.split()])
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed

    return run


PAIR = "-m pair.onnx -s 2:2"


def test_names_give_the_order_of_files(execute):
    printed = execute(f"{PAIR} -c CpuRef -i b,a -d a,b -o times,less -w t,l")
    assert printed.out == "times: 5.0 15.0\nless: -4.0 -5.5\n"
    assert (Path("t").read_text(), Path("l").read_text()) == ("times: 5.0 15.0\n", "less: -4.0 -5.5\n")


def test_iterations_cycle_through_the_sets_of_inputs(execute):
    assert execute(f"{PAIR} -c CpuRef -d a,b,b,a -o less -I 3 -w 1,2,3 -N").out == ""
    assert [Path(name).read_text() for name in "123"] == ["less: 4.0 5.5\n", "less: -4.0 -5.5\n", "less: 4.0 5.5\n"]
    execute(f"{PAIR} -c CpuRef -d a,b,b,a -o less -I 4 -w last")
    assert Path("last").read_text() == "less: -4.0 -5.5\n"


def test_without_data_the_inputs_are_zeros(execute):
    printed = execute(f"{PAIR} -c CpuRef -o times")
    assert printed.out == "times: 0.0 0.0\n" and "zeros" in printed.err


def test_codes_and_real_values(execute):
    network = Network()
    x = network.add_input("x", [2], np.uint8, Quantization(0.5, 10))
    network.add_output("y", network.add(layers.ReverseV2((0,)), x))
    network.save("codes.crossnn")
    flags = "-m codes.crossnn -c CpuRef -d b"
    assert [execute(f"{flags} {more}").out for more in ("", "-q", "-l")] == ["y: 2 1\n", "y: 14 12\n", "y: -4.0 -4.5\n"]


def test_flags_with_no_meaning_are_named(execute):
    printed = execute(f"{PAIR} -c CpuRef -d a,b -f onnx-binary -R --tuning-level 2")
    assert all(f"{flag} has no meaning here" in printed.err for flag in ("-format", "-buffers", "--tuning-level"))
    assert printed.out.startswith("less: 4.0 5.5\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-B CpuRef", "crossnn verify"),
        ("-x 1", "--signature"),
        ("-d a", "a file for each of ['a', 'b']"),
        ("-d a,gone", "gone"),
        ("-d a,b -w one", "a file for each of ['less', 'times']"),
        ("-s 2", "a shape for each of"),
        ("-s 3:3 -d a,b", "Expected 3 numbers"),
        ("-r 5", "compiled backend"),
    ],
)
def test_refusals(execute, flags, cause):
    assert cause in execute(f"{PAIR} -c CpuRef {flags}", status=2).err


def test_a_compiled_run_is_timed_profiled_and_held_to_the_threshold(execute):
    flags = f"{PAIR} -c c,CpuRef -d a,b -I 3 --number-of-threads 2 --enable-fast-math"
    printed = execute(f"{flags} -e -r 60000").out
    assert printed.startswith("less: 4.0 5.5\ntimes: 5.0 15.0\n") and "Inference time: " in printed
    assert "threshold" in execute(f"{flags} -r 1e-9", status=1).err
