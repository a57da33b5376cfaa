"""Logging in: with the agent, with key files, then with a password."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm

from crossnn.devices.ssh.config import Endpoint
from crossnn.devices.ssh.prompts import ask
from crossnn.errors import DeviceError

_PASSPHRASE_VARIABLE = "CROSSNN_SSH_PASSPHRASE"
_UNREADABLE = (ValueError, OSError, UnsupportedAlgorithm, paramiko.SSHException, paramiko.UnknownKeyType)


def log_in(transport: paramiko.Transport, endpoint: Endpoint) -> None:
    user = endpoint.user
    try:
        transport.auth_none(user)  # Development images often let root in with no password.
        return
    except paramiko.BadAuthenticationType as refusal:
        methods = refusal.allowed_types
    tried: list[str] = []

    def succeeds(description: str, attempt: Callable[..., object], secret: object) -> bool:
        if not transport.is_active():
            return False
        tried.append(description)
        try:
            attempt(user, secret)
        except paramiko.AuthenticationException:
            return False
        return transport.is_authenticated()

    if "publickey" in methods:
        with closing(paramiko.Agent()) as agent:
            if any(succeeds(name, transport.auth_publickey, key) for name, key in _keys(endpoint, agent, tried)):
                return
    if {"password", "keyboard-interactive"} & set(methods) and transport.is_active():
        password = endpoint.password
        if password is None:
            password = ask(f"Password for {user} on {endpoint}: ", secret=True)
        if password is not None and succeeds("a password", transport.auth_password, password):
            return
    raise DeviceError(
        f"{endpoint} refused the login of {user}. It accepts {', '.join(methods)}; tried {', '.join(tried) or 'nothing'}.",
        "Check the user's name; give a key with --identity or in ~/.ssh/config; or set $CROSSNN_SSH_PASSWORD.",
    )


def _keys(endpoint: Endpoint, agent: paramiko.Agent, problems: list[str]) -> Iterator[tuple[str, paramiko.PKey]]:
    """Servers allow few attempts, so the keys that the user named come before the rest of the agent's."""
    yield from (("the board's own key", key) for key in endpoint.keys)
    held = {key.get_base64(): key for key in agent.get_keys()} if endpoint.use_agent else {}
    locked = []
    for path in filter(Path.is_file, endpoint.key_files):
        public = path if path.suffix == ".pub" else Path(f"{path}.pub")
        words = public.read_text(errors="replace").split() if public.is_file() else []
        try:
            key = held.pop(words[1]) if words[1:] and words[1] in held else paramiko.PKey.from_path(path)
        except (TypeError, paramiko.PasswordRequiredException):
            locked.append(path)
        except _UNREADABLE:
            problems.append(f"{path} (not a private key that can be read)")
        else:
            yield str(path), key
    if not endpoint.only_key_files:
        yield from (("a key from the agent", key) for key in held.values())
    for path in locked:
        phrase = os.environ.get(_PASSPHRASE_VARIABLE) or ask(f"Passphrase for {path}: ", secret=True) or ""
        try:
            key = paramiko.PKey.from_path(path, phrase.encode())
        except (TypeError, *_UNREADABLE):
            problems.append(f"{path} (locked: add it to the agent, or put its passphrase in ${_PASSPHRASE_VARIABLE})")
        else:
            yield str(path), key
