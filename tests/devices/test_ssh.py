"""Logging in to a real OpenSSH server."""

import json

import numpy as np
import pytest

import crossnn
from crossnn import measure
from tests.support.models import DIGITS, SEVEN, assert_scores_of_seven, digits_build, tool
from tests.support.ssh import eventually, free_port, new_key, started


def log_in(address, **settings):
    with crossnn.connect(address, **settings) as board:
        assert board.shell("echo here").text.strip() == "here"


def test_a_model_runs_despite_banners_over_one_connection(server, connect):
    logins = server.log.read_text().count("Accepted")
    with connect() as board:
        assert_scores_of_seven(measure.run(digits_build(), board, {"image": SEVEN})["scores"])
    assert server.log.read_text().count("Accepted") == logins + 1


def test_only_the_input_is_sent_again(connect):
    for expected in (digits_build().runner.stat().st_size + SEVEN.nbytes, SEVEN.nbytes):
        with connect() as board:
            measure.run(digits_build(), board, {"image": SEVEN})
            assert board.uploaded_bytes == expected


def test_any_bytes_and_any_name_survive_the_trip(connect, board_folder):
    content, path = np.random.default_rng(0).bytes(300_000), f"{board_folder}/$(reboot) `a`;'b\"\n.bin"
    with connect() as board:
        board.put(content, path)
        assert board.get(path) == content


def test_an_unknown_host_key_is_refused_until_accepted(server, ssh_folder):
    address, key = f"ssh://127.0.0.1:{server.port}", str(server.key)
    with pytest.raises(crossnn.DeviceError, match="--accept-host-key"):
        log_in(address, identity=key)
    log_in(address, identity=key, accept_host_key=True)
    log_in(address, identity=key)
    assert tool("ssh-keygen", "-F", f"[127.0.0.1]:{server.port}", "-f", ssh_folder / "known_hosts")


def test_a_changed_host_key_is_always_refused(server, ssh_folder):
    other = new_key(ssh_folder / "other").with_suffix(".pub").read_text()
    (ssh_folder / "known_hosts").write_text(f"[127.0.0.1]:{server.port} {other}")
    tool("ssh-keygen", "-H", "-f", ssh_folder / "known_hosts")
    with pytest.raises(crossnn.DeviceError, match="has changed"):
        log_in(f"ssh://127.0.0.1:{server.port}", identity=str(server.key), accept_host_key=True)


def test_proxy_jump(server, cable, ssh_folder):
    with (ssh_folder / "config").open("a") as file:
        file.write(
            f"Host inner\n HostName 127.0.0.1\n Port {server.port}\n IdentityFile {server.key}\n ProxyJump board\n"
        )
    log_in("ssh://inner")
    assert cable.sent


def test_a_locked_key_works_through_the_agent_or_its_passphrase(server, ssh_folder, monkeypatch, tmp_path_factory):
    (ssh_folder / "known_hosts").write_text(server.known_host())
    address, agent = f"ssh://127.0.0.1:{server.port}", tmp_path_factory.mktemp("agent") / "socket"
    with pytest.raises(crossnn.DeviceError, match="locked"):
        log_in(address, identity=str(server.locked_key))
    monkeypatch.setenv("CROSSNN_SSH_PASSPHRASE", "open sesame")
    log_in(address, identity=str(server.locked_key))
    with started("ssh-agent", "-D", "-a", agent):
        eventually(agent.exists)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
        tool("ssh-add", server.key)
        log_in(address)


def test_a_password_in_an_address_is_not_repeated(command):
    assert "hunter2" not in command("devices", "--device", "ssh://pi:hunter2@127.0.0.1", status=2)


def test_named_boards_are_probed_and_a_dead_one_stops_no_other(command, cable, tmp_path):
    boards = (
        f'[devices.lab]\r\naddress = "ssh://board"\r\n\r\n[devices.dead]\r\naddress = "ssh://127.0.0.1:{free_port()}"'
    )
    (tmp_path / "crossnn.toml").write_bytes(f"\ufeffformat_version = 1\r\n{boards}".encode())
    printed = command("devices", "--json", "found.json", status=3)
    assert "dead: Cannot connect" in printed
    found = json.loads((tmp_path / "found.json").read_text())["devices"]
    assert [(each["device"], each.get("libc")) for each in found] == [
        ("local", "glibc"),
        ("lab", "glibc"),
        ("dead", None),
    ]

    devices = [word for name in ("dead", "lab", "qemu:cortex-a53") for word in ("--device", name)]
    command("verify", DIGITS, *devices, "--outputs-only", "--json", "checked.json", status=3)
    assert [each["passed"] for each in json.loads((tmp_path / "checked.json").read_text())["results"]] == [
        False,
        True,
        True,
    ]


def test_a_build_for_another_machine_is_refused_before_upload(connect):
    with connect() as board:
        with pytest.raises(crossnn.InputError, match="cannot run on"):
            measure.run(digits_build("armv7-linux"), board, {"image": SEVEN})
        assert board.uploaded_bytes == 0
