"""Reorders a block of instructions so that loads and results arrive in time and issue slots are filled.

The written order of the arithmetic sets a deadline for every instruction. Each cycle then issues the most urgent
instructions whose operands are ready and whose units are free.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence

from crossnn.backends.neon.assembler.pipelines import CAPACITY, Timing, timing

_LOOKAHEAD = 24
"""How many of the most urgent instructions compete for a cycle. It keeps the time linear in the block's length."""


def _successors(timings: Sequence[Timing]) -> list[dict[int, int]]:
    """For each instruction, those that must follow it, and by how many cycles."""
    successors: list[dict[int, int]] = [{} for _ in timings]
    writer: dict[str, int] = {}
    readers: defaultdict[str, list[int]] = defaultdict(list)
    for at, this in enumerate(timings):
        for name in (*this.writes, *this.reads):
            if (source := writer.get(name)) is not None:
                other = timings[source]
                chained = this.sum_latency and other.sum_latency and name in this.writes
                delay = 1 if name == other.pointer else other.sum_latency if chained else other.latency
                successors[source][at] = max(delay, successors[source].get(at, 0))
        for name in this.reads:
            readers[name].append(at)
        for name in (*this.writes, this.pointer) if this.pointer else this.writes:
            for reader in readers.pop(name, ()):
                if reader != at:
                    successors[reader].setdefault(at, 0)
            writer[name] = at
    return successors


def _deadlines(timings: Sequence[Timing], successors: Sequence[dict[int, int]]) -> list[float]:
    """The last cycle at which each instruction can start without holding up the NEON units."""
    deadlines, now = [], 0.0
    for this in timings:
        deadlines.append(now)
        now += dict(this.units).get("neon", 0) / 2
    for at in reversed(range(len(timings))):
        deadlines[at] = min([deadlines[at], *(deadlines[later] - delay for later, delay in successors[at].items())])
    return deadlines


def schedule(pipeline: str, armv7: bool, block: Sequence[str]) -> list[str]:
    timings = [timing(pipeline, armv7, instruction) for instruction in block]
    successors = _successors(timings)
    deadlines = _deadlines(timings, successors)
    waiting_for, earliest = [0] * len(block), [0] * len(block)
    for following in successors:
        for later in following:
            waiting_for[later] += 1

    capacity = CAPACITY[pipeline]
    free = dict(capacity)
    candidates = sorted((deadlines[at], at) for at, count in enumerate(waiting_for) if not count)

    def can_start(at: int) -> bool:
        return all(free[unit] >= min(need, capacity[unit]) for unit, need in timings[at].units if need)

    order: list[str] = []
    now = 0
    while candidates:
        ready = (entry for entry in candidates[:_LOOKAHEAD] if earliest[entry[1]] <= now and can_start(entry[1]))
        if not free["slot"] or (chosen := next(ready, None)) is None:
            now += 1
            for unit, most in capacity.items():
                free[unit] = min(free[unit] + most, most)
            continue
        candidates.remove(chosen)
        at = chosen[1]
        order.append(block[at])
        for unit, need in timings[at].units:
            free[unit] -= need
        for later, delay in successors[at].items():
            earliest[later] = max(earliest[later], now + delay)
            waiting_for[later] -= 1
            if not waiting_for[later]:
                insort(candidates, (deadlines[later], later))
    return order
