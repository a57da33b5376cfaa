"""What goes wrong between a host and its board, against a real OpenSSH server."""

import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import crossnn
from crossnn import builder, measure
from crossnn.devices import deployment
from crossnn.files import sha256
from tests.support.models import running, scaling
from tests.support.ssh import eventually, programs_under, started

FEED = {"x": np.zeros(1, np.float32)}


@pytest.fixture(scope="module")
def hanging():
    return builder.build(running('for (;;) __asm__ volatile("");'), builder.BuildOptions())


@pytest.fixture(scope="module")
def releases():
    return [builder.build(scaling(factor, 20_000), builder.BuildOptions()) for factor in (2, 3)]


def test_a_crash_is_named_by_its_signal(connect):
    crashing = builder.build(running("*(volatile int *)8 = 1;"), builder.BuildOptions())
    with connect() as board, pytest.raises(crossnn.DeviceError, match="SIGSEGV"):
        measure.run(crashing, board, FEED)


def test_a_hung_program_is_killed(connect, hanging, board_folder):
    with connect(timeout=2) as board, pytest.raises(crossnn.DeviceError, match="did not finish"):
        measure.run(hanging, board, FEED)
    assert not programs_under(board_folder)


@pytest.mark.parametrize(("fault", "message"), [("cut", "was lost"), ("silence", "stopped answering")])
def test_losing_the_connection_during_a_run(connect, cable, hanging, board_folder, fault, message):
    with connect(patience=4) as board, ThreadPoolExecutor() as pool:
        run = pool.submit(measure.run, hanging, board, FEED)
        eventually(lambda: programs_under(board_folder))
        cable.is_silent = fault == "silence"
        if fault == "cut":
            cable.cut()
        with pytest.raises(crossnn.DeviceError, match=message):
            run.result(60)
    eventually(lambda: not programs_under(board_folder))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_stops_its_program(cable, hanging, board_folder, tmp_path, number):
    np.savez(tmp_path / "in.npz", **FEED)
    arguments = [
        "run",
        hanging.folder,
        "--inputs",
        tmp_path / "in.npz",
        "--device",
        "ssh://board",
        "--folder",
        board_folder,
    ]
    # A test runner in the background may ignore Ctrl-C, and would pass that on.
    as_in_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "stderr": subprocess.PIPE}
    with started(sys.executable, "-m", "crossnn.cli", *arguments, **as_in_a_terminal) as process:
        eventually(lambda: programs_under(board_folder), 60)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    eventually(lambda: not programs_under(board_folder))


def test_a_cut_upload_keeps_the_old_file(connect, cable, board_folder):
    with connect() as board:
        board.put(b"old", f"{board_folder}/file")
        cable.budget = 200_000
        with pytest.raises(crossnn.DeviceError, match="was lost"):
            board.put(bytes(1_000_000), f"{board_folder}/file")
    eventually(lambda: [path.name for path in board_folder.iterdir()] == ["file"])
    assert (board_folder / "file").read_bytes() == b"old"


def test_a_second_user_waits_for_a_benchmark(connect, board_folder):
    log = board_folder / "log"
    with connect() as first, connect() as second, ThreadPoolExecutor() as pool:
        script = 'echo begin >"$0"; sleep 2; echo end >>"$0"'
        first.probe()
        benchmark = pool.submit(first.run, ["sh", "-c", script, str(log)], alone=True)
        eventually(log.exists)
        second.run(["sh", "-c", 'echo other >>"$0"', str(log)])
        benchmark.result()
    assert log.read_text().split() == ["begin", "end", "other"]


def installed_release(folder, releases):
    """Which of them `current` is, in every file."""
    [index] = [
        index
        for index, build in enumerate(releases)
        if all(sha256(folder / name) == sha256(path) for name, path in deployment.release_files(build).items())
    ]
    return index


def test_deploy_keeps_a_release_to_roll_back_to(command, cable, releases, board_folder):
    where, current = ["--device", "ssh://board", "--prefix", board_folder], board_folder / "model/current"
    for build in releases:
        command("deploy", build.folder, *where)
    assert installed_release(current, releases) == 1
    command("deploy", "model", "--rollback", *where)
    assert installed_release(current, releases) == 0
    assert deployment.release_id(releases[1]) in command("deploy", "model", "--status", *where)


@pytest.mark.parametrize("cuts", [6, pytest.param(50, marks=pytest.mark.slow)])
def test_cut_deployments_leave_one_whole_release(connect, cable, releases, board_folder, cuts):
    with connect() as board:
        board.probe()
        start = cable.sent
        current = Path(deployment.deploy(releases[0], board).folder, "current")
        whole = cable.sent - start
    rng, failures = random.Random(cuts), 0
    while failures < cuts:
        before, cable.budget = installed_release(current, releases), float("inf")
        with connect() as board, suppress(crossnn.DeviceError):
            board.probe()
            # Files that arrived before are not sent again, so some tries get through.
            cable.budget = rng.randrange(whole) // rng.choice([1, 2, 8])
            failures += 1
            deployment.deploy(releases[1 - before], board)
            failures -= 1
            assert installed_release(current, releases) == 1 - before
    assert installed_release(current, releases) in (0, 1)
