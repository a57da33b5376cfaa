"""Runs a program under QEMU's user mode and returns what it executed."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from crossnn.files import replacing, sha256
from crossnn.resources import cache_folder
from crossnn.tools import require_tool, run_tool

from .cores import Core

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Block:
    """Instructions that run from start to end."""

    pc: int
    counts: tuple[int, ...]
    """How often each thread ran them."""
    code: tuple[str, ...]
    """The bytes of each, in hex."""

    @property
    def count(self) -> int:
        return sum(self.counts)


@dataclass(frozen=True)
class Region:
    """What happened between two of the program's marks."""

    blocks: tuple[Block, ...]
    l1_misses: int = 0
    l2_misses: int = 0

    @property
    def instructions(self) -> int:
        return sum(block.count * len(block.code) for block in self.blocks)

    @property
    def code_bytes(self) -> int:
        """The size of the code that ran, in whole cache lines."""
        ends = ((block.pc, block.pc + len("".join(block.code)) // 2) for block in self.blocks)
        return 64 * len({line for start, end in ends for line in range(start // 64, -(-end // 64))})


def _plugin() -> Path:
    source = HERE / "plugin.c"
    library = cache_folder("speed") / f"plugin-{sha256(source)[:12]}.so"
    if not library.exists():
        with replacing(library) as temporary:
            run_tool([require_tool("gcc", "gcc"), "-O2", "-Wall", "-shared", "-fPIC", source, "-o", temporary])
    return library


def _regions(lines: Iterable[str]) -> list[Region]:
    regions, blocks = [], []
    for kind, *fields in map(str.split, lines):
        if kind == "B":
            blocks.append(Block(int(fields[0], 16), tuple(map(int, fields[1].split(","))), tuple(fields[2:])))
        else:
            regions.append(Region(tuple(blocks), int(fields[0]), int(fields[1])))
            blocks = []
    return regions


def run(
    core: Core,
    command: Sequence[str | Path],
    *,
    qemu_options: Sequence[str | Path] = (),
    launcher: Sequence[str] = (),
    caches: bool = False,
    threads: bool = False,
) -> tuple[str, list[Region]]:
    """The program's standard output, and its marked regions."""
    machine = core.machine
    qemu = require_tool("qemu-aarch64" if machine.arch == "aarch64" else "qemu-arm", "qemu-user")
    with tempfile.NamedTemporaryFile("r") as log:
        plugin = f"{_plugin()},out={log.name}"
        plugin += f",l1={machine.cpu.l1_kib},l2={machine.cpu.l2_kib}" * caches + ",threads=on" * threads
        options = ["-cpu", machine.cpu.qemu, "-seed", "1", "-plugin", plugin, *qemu_options]
        # A fixed environment and fixed addresses make the counts repeat.
        said = run_tool([*launcher, "setarch", "-R", qemu, *options, *command], env={"PATH": "/usr/bin:/bin"})
        return said, _regions(log)
