"""Turns executed AArch64 blocks into modelled cycles: the sum of each block's count times its steady-state cost."""

import hashlib
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

from crossnn.files import sha256
from crossnn.resources import cache_folder
from crossnn.tools import require_tool, run_tool

from . import inorder
from .emulate import HERE, Region

Code = tuple[str, ...]

_FEATURES = "-mattr=+v8.2a,+dotprod,+fullfp16,+rcpc,+crypto"
# Enough passes over a block, and enough instructions, for the pipeline to settle.
_PASSES = (3, 6, 12, 24)
_INSTRUCTIONS = 1500


@dataclass(frozen=True)
class Stretch:
    """Instructions up to a branch."""

    code: Code
    count: int
    cycles_each: float

    @property
    def cycles(self) -> float:
        return self.count * self.cycles_each


def _disassemble(words: Sequence[str]) -> dict[str, str]:
    source = "\n".join("0x" + bytes.fromhex(word).hex(" ").replace(" ", " 0x") for word in words)
    command = [require_tool("llvm-mc-19", "llvm-19"), "-triple=aarch64", _FEATURES, "--disassemble"]
    lines = [" ".join(line.split("//")[0].split()) for line in run_tool(command, stdin=source).splitlines()]
    return dict(zip(words, [line for line in lines if line and line != ".text"], strict=True))


def _join(region: Region, text: dict[str, str]) -> Counter[Code]:
    """QEMU also cuts blocks at the ends of pages and after 512 instructions. This undoes that."""
    starting: dict[int, Counter[Code]] = defaultdict(Counter)
    for block in region.blocks:
        starting[block.pc][tuple(text[word] for word in block.code)] += block.count
    joined: Counter[Code] = Counter()
    for pc in sorted(starting):
        for code, count in starting[pc].items():
            while count and not inorder.BRANCH.match(code[-1].split()[0]):
                following = starting.get(pc + 4 * len(code), Counter())
                tail = next((other for other, times in following.items() if times >= count), None)
                if tail is None:
                    break
                following[tail] -= count
                code += tail
            joined[code] += count
    return +joined


def _mca_totals(cpu: str, codes: Iterable[Code], passes: int) -> list[int]:
    source = "".join("# LLVM-MCA-BEGIN\n" + "\n".join(code) + "\n# LLVM-MCA-END\n" for code in codes)
    source = re.sub(r"(?m)^bl(r?) ", r"b\1 ", source)  # llvm-mca would charge 100 cycles for a call.
    source = re.sub(r"(?m)^(swp|cas|ldadd|ldclr|ldset).*", "nop", source)  # It has no timing for atomics.
    # It makes a pointer's update wait for the data of the load or store; the cores split the two.
    source = re.sub(r"(?m)\[(x\d+|sp)(?:, #-?\d+\]!|\], (?:#-?\d+|x\d+))$", r"[\1]\nadd \1, \1, #16", source)
    options = ["-mtriple=aarch64", f"-mcpu={cpu}", _FEATURES, f"-iterations={passes}", "-all-views=false"]
    report = run_tool([require_tool("llvm-mca-19", "llvm-19"), *options, "-summary-view"], stdin=source)
    return [int(total) for total in re.findall(r"Total Cycles: +(\d+)", report)]


def _simulate(model: str, codes: Sequence[Code], passes: int) -> list[float]:
    """Cycles for each pass. The difference between two lengths cancels the filling and draining of the pipeline."""
    kind, cpu = model.split(":")
    if kind == "mca":
        short, long = _mca_totals(cpu, codes, passes), _mca_totals(cpu, codes, 2 * passes)
        return [(b - a) / passes for a, b in zip(short, long, strict=True)]
    issued = (list(inorder.issue_cycles(cpu, code * 2 * passes)) for code in codes)
    return [(cycles[-1] - cycles[len(cycles) // 2 - 1]) / passes for cycles in issued]


def steady_cycles(model: str, codes: Iterable[Code]) -> dict[Code, float]:
    """What each sequence costs when it runs back to back. Results are kept on disk."""
    version = model + sha256(HERE / "cycles.py") + sha256(HERE / "inorder.py")
    keys = {code: hashlib.sha256("\n".join([version, *code]).encode()).digest()[:16] for code in codes}
    known: dict[Code, float] = {}
    unknown: dict[int, list[Code]] = defaultdict(list)
    with closing(sqlite3.connect(cache_folder("speed") / "cycles.sqlite", timeout=60, isolation_level=None)) as store:
        store.execute("pragma synchronous = off")
        store.execute("create table if not exists steady (key blob primary key, cycles real)")
        for code, key in keys.items():
            if row := store.execute("select cycles from steady where key = ?", [key]).fetchone():
                known[code] = row[0]
            else:
                unknown[next((n for n in _PASSES if n * len(code) >= _INSTRUCTIONS), _PASSES[-1])].append(code)
        for passes, group in unknown.items():
            known.update(zip(group, _simulate(model, group, passes), strict=True))
            store.executemany("replace into steady values (?, ?)", [(keys[code], known[code]) for code in group])
    return known


def stretches(model: str, regions: Sequence[Region]) -> list[list[Stretch]]:
    """For each region, what it ran, the costliest first."""
    text = _disassemble(sorted({word for region in regions for block in region.blocks for word in block.code}))
    joined = [_join(region, text) for region in regions]
    each = steady_cycles(model, {code for counts in joined for code in counts})
    found = ([Stretch(code, count, each[code]) for code, count in counts.items()] for counts in joined)
    return [sorted(group, key=lambda stretch: -stretch.cycles) for group in found]
