"""What float code costs on each pipeline, for choosing between tiles and between algorithms."""

from crossnn.targets import Machine

_CYCLES_PER_OPERATION = {"a7": 4.0, "a76": 0.5}
"""For an operation on a whole vector; 1 on the other pipelines."""
_ACCUMULATION_LATENCY = {"a7": 8, "a76": 2}
"""Between two additions to one sum; 4 on the other pipelines."""
_CACHE_TRAFFIC = 0.08
"""Even a load that hides behind arithmetic costs this much, as some of them miss."""


def is_in_order(machine: Machine) -> bool:
    return machine.cpu.pipeline in ("a7", "a53", "a55")


def splits_loads(machine: Machine) -> bool:
    return machine.arch == "aarch64" and is_in_order(machine)


def vector_registers(machine: Machine) -> int:
    return 32 if machine.arch == "aarch64" else 16


def block_cycles(machine: Machine, operations: float, loads: float, stores: float, chain: float = 0) -> float:
    """For straight code with this many of each on whole vectors, and a `chain` of additions to one sum."""
    pipeline = machine.cpu.pipeline
    arithmetic = operations * _CYCLES_PER_OPERATION.get(pipeline, 1.0)
    if not is_in_order(machine):
        cycles = max(arithmetic, (loads + stores) / (2 if pipeline == "a76" else 1))
    elif not splits_loads(machine):
        cycles = arithmetic + 2 * (loads + stores)
    elif pipeline == "a53":
        cycles = max(arithmetic + loads, 2 * loads + stores)  # Each load keeps NEON busy for one cycle.
    else:
        cycles = max(arithmetic, (arithmetic + 3.6 * loads + stores) / 2)  # Three pieces, and the odd prefetch.
    return max(cycles, chain * _ACCUMULATION_LATENCY.get(pipeline, 4)) + _CACHE_TRAFFIC * loads


def ramp_cycles(machine: Machine) -> int:
    """What is lost at the start and the end of a block: waiting for the first loads and the last results."""
    return 16 if is_in_order(machine) else 2
