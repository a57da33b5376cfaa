"""crossnn devices"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crossnn.cli.device_options import DeviceChoice, device_options
from crossnn.cli.reporting import file_to_write

if TYPE_CHECKING:
    from crossnn.devices import Device

FORMAT_VERSION = 1

_COLUMNS: dict[str, Callable[[dict[str, Any]], object]] = {
    "Device": lambda found: found["device"] + " (emulated)" * found["emulated"],
    "Target": lambda found: found["target"],
    "CPU": lambda found: found["cpu"],
    "C library": lambda found: f"{found['libc']} {found['libc_version']}",
    "Cores": lambda found: ", ".join(f"{len(each['cpus'])} {each['core']}" for each in found["clusters"]),
    "Features": lambda found: " ".join(found["features"]) or "-",
    "Memory": lambda found: f"{found['memory_bytes'] / 2**30:.1f} GiB",
    "OpenCL": lambda found: found["opencl"] or "-",
    "Runs from": lambda found: found["folder"],
}


@click.command("devices")
@device_options
@click.option("--json", "json_file", type=Path, callback=file_to_write, metavar="FILE", help="Write all that is found.")
def command(devices: DeviceChoice, json_file: Path | None) -> int:
    """Probe each --device; or else this machine and every board in crossnn.toml."""
    from crossnn.devices.fleet import Failure
    from crossnn.devices.settings import named_boards
    from crossnn.files import write_file
    from crossnn.reports.documents import plain
    from crossnn.reports.table import print_table

    def probe(device: "Device") -> dict[str, Any]:
        machine = device.machine
        chosen = {"target": machine.target.name, "cpu": machine.cpu.name, "folder": device.folder.path}
        return {"device": device.name} | plain(device.probe()) | chosen | {"emulated": device.emulated}

    results = replace(devices, given=devices.given or ("local", *named_boards())).on_each(probe)
    if json_file:
        write_file(json_file, json.dumps({"format_version": FORMAT_VERSION, "devices": plain(results)}, indent=1))
    if found := [result for result in results if not isinstance(result, Failure)]:
        print_table("Devices", list(_COLUMNS), [[cell(each) for cell in _COLUMNS.values()] for each in found])
    return devices.report_failures(results)
