"""Things that run compiled models: this machine, emulators and boards."""

import importlib
from dataclasses import replace
from typing import Any

from crossnn.devices.base import Device
from crossnn.devices.settings import find_settings

__all__ = ["Device", "connect"]

# Imported on demand: SSH alone takes longer to import than a small model takes to run.
_KINDS = {
    "local": ("local", "LocalDevice"),
    "qemu": ("local", "QemuDevice"),
    "ssh": ("ssh", "SshDevice"),
    "vm": ("vm", "VirtualBoard"),
    "adb": ("adb", "AdbDevice"),
    "labgrid": ("labgrid", "LabgridDevice"),
}


def find_device(spec: str, **overrides: Any) -> Device:
    """A device that is not open yet."""
    settings = replace(find_settings(spec), **{key: value for key, value in overrides.items() if value is not None})
    module, kind = _KINDS[settings.scheme]
    device: Device = getattr(importlib.import_module(f"{__name__}.{module}"), kind)(settings)
    return device


def connect(spec: str = "local", **overrides: Any) -> Device:
    """Opens a device by its address, or its name in crossnn.toml. Close it, or use it in a `with` statement.

    `overrides` are keys of crossnn.toml, such as `timeout`; those that are None are left out.
    """
    device = find_device(spec, **overrides)
    try:
        device.open()
    except BaseException:
        device.close()
        raise
    return device
