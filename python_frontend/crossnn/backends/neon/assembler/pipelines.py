"""What each instruction reads, writes and occupies on each core, after Arm's software optimization guides.

In order (A53, A55), a cycle issues two instructions: at most one memory access, which loads 64 bits, and two 64-bit
NEON halves, of which a 128-bit operation takes both. A load wider than 64 bits takes a half on each of its cycles; on
the A53 so does every vector load and lane insert. Out of order (A72, A76) there are two NEON pipes, of which one does
all integer multiplies and the other all shifts.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

CAPACITY: Mapping[str, Mapping[str, int]] = {
    "a7": {"slot": 1, "memory": 1, "neon": 2},
    "a53": {"slot": 2, "memory": 1, "neon": 2},
    "a55": {"slot": 2, "memory": 1, "neon": 2},
    "a15": {"slot": 3, "memory": 1, "neon": 2, "multiply": 1, "shift": 1},
    "a72": {"slot": 3, "memory": 1, "neon": 2, "multiply": 1, "shift": 1},
    "a76": {"slot": 4, "memory": 2, "neon": 2, "multiply": 1, "shift": 1},
}
"""What a pipeline can start in one cycle."""

IN_ORDER = ("a7", "a53", "a55")

_REGISTER = re.compile(r"\b([vqdshbxwr])(\d+)\b")
_FULL_WIDTH = re.compile(r"\.(16b|8h|4s|2d)\b|\bq\d")
_WRITEBACK = re.compile(r"\](,|!)")
_FLOAT_SUM = re.compile(r"fml[as]|v(ml[as]|fm[as])\.f")
_INTEGER_SUM = re.compile(r"[suv]?(dot|mmla|ml[as]|p?adalp?|r?sra)")
_FLOAT = re.compile(r"f|.*cvt|v\w+\.f")
_MULTIPLY = re.compile(r"[suv]?(qr?d)?(mul|ml[as])")
_SHIFT = re.compile(r"[suv]?(q?r?sh[lr]|r?sra|qxt|qmov|p?adal|xtl)")
_EXCHANGE = ("vzip", "vuzp", "vtrn", "vswp")


@dataclass(frozen=True, slots=True)
class Timing:
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    """An instruction waits for the old value of what it writes too, so it need not be listed as read."""
    units: tuple[tuple[str, int], ...]
    """More than a unit's capacity keeps it busy in the cycles that follow."""
    latency: int
    sum_latency: int = 0
    """For an instruction that accumulates: how soon another one may add to its result."""
    pointer: str = ""
    """The address register, if it is updated. That takes one cycle."""


def _registers(text: str, armv7: bool) -> tuple[str, ...]:
    """One name for each piece of storage: on ARMv7 that is a 64-bit half."""
    names: list[str] = []
    for kind, digits in _REGISTER.findall(text):
        number = int(digits)
        if kind in "xwr":
            names.append(f"x{number}")
        elif armv7 and kind == "q":
            names += [f"v{2 * number}", f"v{2 * number + 1}"]
        else:
            names.append(f"v{number // 2 if armv7 and kind == 's' else number}")
    return tuple(names)


def _access(pipeline: str, armv7: bool, mnemonic: str, operands: str) -> Timing:
    data, _, address = operands.rpartition("[")
    values, bases = _registers(data, armv7), _registers(address, armv7)
    pointer = bases[0] if _WRITEBACK.search(address) else ""
    wide = (bool(_FULL_WIDTH.search(data)) and not mnemonic.endswith("r")) or data.startswith("q")
    words = max(len(values), 1) * (2 if wide and not armv7 else 1)
    in_order = pipeline in IN_ORDER
    if not mnemonic.startswith(("ld", "vld")):
        # Stores stay in order. They never alias loads, as a step's outputs never overlap its inputs.
        order = ("memory",) if mnemonic.startswith(("st", "vst")) else ()
        return Timing(values + bases, order, (("slot", 1), ("memory", (words + 1) // 2)), 0, pointer=pointer)
    vector = values[0][0] == "v"
    if not in_order:
        return Timing(bases, values, (("slot", 1), ("memory", (words + 1) // 2)), 5, pointer=pointer)
    halves = 2 * words - 1 if vector and (pipeline != "a55" or words > 1) else 0
    latency = words + (2 if vector or pipeline != "a55" else 1)
    return Timing(bases, values, (("slot", 1), ("memory", words), ("neon", halves)), latency, pointer=pointer)


def _vector_costs(pipeline: str, mnemonic: str, operands: str) -> tuple[dict[str, int], int, int]:
    """The units, latency and accumulation latency of a NEON operation."""
    in_order, floating = pipeline in IN_ORDER, _FLOAT.match(mnemonic)
    units = {"neon": 2 if in_order and _FULL_WIDTH.search(operands) else 1}
    if not in_order and not floating:
        if _MULTIPLY.match(mnemonic):
            passes = 1 if re.search(r"[la]l2?(\.|$)", mnemonic) else 2  # Widening ones read only 64 bits.
            units = {"neon": passes, "multiply": passes}
        elif _SHIFT.match(mnemonic):
            units["shift"] = 1
    slower = int(pipeline in ("a15", "a72"))
    if _FLOAT_SUM.match(mnemonic):
        return units, {"a55": 4, "a76": 4}.get(pipeline, 8), 2 if pipeline == "a76" else 4
    if _INTEGER_SUM.match(mnemonic):
        return units, 4 + slower, 1
    if floating or _MULTIPLY.match(mnemonic):
        return units, 4 + slower + int(units.get("multiply") == 2), 0
    if _SHIFT.match(mnemonic) or re.match("[suv][qr](?!ev)", mnemonic):
        return units, 3 if in_order else 4, 0
    return units, 2 + slower, 0


@lru_cache(maxsize=1 << 16)
def timing(pipeline: str, armv7: bool, instruction: str) -> Timing:
    mnemonic, _, operands = instruction.partition(" ")
    if mnemonic.startswith(("ld", "st", "prfm", "vld", "vst", "pld")):
        return _access(pipeline, armv7, mnemonic, operands)
    target, _, sources = operands.partition(",")
    writes, reads = _registers(target, armv7), _registers(sources, armv7)
    if all(name[0] == "x" for name in writes + reads):
        return Timing(reads, writes, (("slot", 1),), 1)
    if mnemonic == "mov" and "[" in target:
        return Timing(reads, writes, (("slot", 1), ("neon", int(pipeline != "a55"))), 2)
    if mnemonic.startswith(_EXCHANGE):
        writes += reads
    units, latency, sum_latency = _vector_costs(pipeline, mnemonic, operands)
    return Timing(reads, writes, (("slot", 1), *units.items()), latency, sum_latency)
