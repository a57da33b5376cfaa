from contextlib import closing

import pytest

import crossnn
from tests.support.ssh import Cable, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sshd")).running() as running:
        yield running


@pytest.fixture
def ssh_folder(tmp_path, monkeypatch):
    """An empty ~/.ssh, and no agent."""
    monkeypatch.setenv("HOME", str(tmp_path / "my home"))
    for name in ("SSH_AUTH_SOCK", "CROSSNN_CONFIG", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path / "my home/.ssh").mkdir(parents=True)
    return folder


@pytest.fixture
def cable(server, ssh_folder):
    """ssh://board leads through it to the server."""
    with closing(Cable(server.port)) as cable:
        (ssh_folder / "known_hosts").write_text(server.known_host(cable.port) + server.known_host())
        settings = f"HostName 127.0.0.1\n  Port {cable.port}\n  IdentityFile {server.key}"
        (ssh_folder / "config").write_text(f"Host board\n  {settings}\n")
        yield cable


@pytest.fixture
def board_folder(tmp_path):
    return tmp_path / "on the board's disk"


@pytest.fixture
def connect(cable, board_folder):
    def open_board(**settings):
        return crossnn.connect("ssh://board", folder=str(board_folder), prefix=str(board_folder / "opt"), **settings)

    return open_board
