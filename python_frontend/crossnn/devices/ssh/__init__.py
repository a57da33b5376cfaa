"""Boards reached over SSH, with the user's own configuration, keys and known hosts."""

from crossnn.devices.ssh.device import SshDevice

__all__ = ["SshDevice"]
