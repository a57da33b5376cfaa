"""A real labgrid coordinator and exporter, on loopback."""

import getpass
import shutil
import subprocess

import pytest

import crossnn
from tests.support.models import DIGITS, tool
from tests.support.ssh import eventually, free_port, is_listening, started


@pytest.fixture
def farm(server, ssh_folder, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("LG_COORDINATOR", f"127.0.0.1:{port}")
    (ssh_folder / "known_hosts").write_text(server.known_host())
    shutil.copy(server.key, ssh_folder / "id_ed25519")
    service = f"{{address: 127.0.0.1, port: {server.port}, username: {getpass.getuser()}}}"
    (tmp_path / "exports.yaml").write_text(f"shelf:\n  NetworkService: {service}\n")
    quietly = {"cwd": tmp_path, "stderr": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with started("labgrid-coordinator", "-l", f"127.0.0.1:{port}", **quietly):
        eventually(lambda: is_listening(port))
        with started(
            "labgrid-exporter", "-c", f"127.0.0.1:{port}", "--hostname", "127.0.0.1", "exports.yaml", **quietly
        ):
            eventually(lambda: "NetworkService" in tool("labgrid-client", "resources"))
            tool("labgrid-client", "-p", "bench", "create")
            tool("labgrid-client", "-p", "bench", "add-match", "*/shelf/NetworkService")
            yield


def is_held():
    return "bench" in tool("labgrid-client", "who")


def test_a_place_is_acquired_used_and_always_released(farm, command, ssh_folder, monkeypatch):
    command("verify", DIGITS, "--device", "labgrid://bench", "--outputs-only")
    with crossnn.connect("labgrid://bench"):
        assert is_held()
        with monkeypatch.context() as as_another_user:
            as_another_user.setenv("LG_USERNAME", "other")
            assert "has it" in command("devices", "--device", "labgrid://bench", status=3)
    assert not is_held()
    (ssh_folder / "id_ed25519").unlink()
    assert "refused the login" in command("devices", "--device", "labgrid://bench", status=3)
    assert not is_held()
    assert "no such place" in command("devices", "--device", "labgrid://nowhere", status=3)
