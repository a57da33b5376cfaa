"""Offsets for blocks of memory, such that two blocks overlap only if they are never alive together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

# Placed blocks are indexed by period, so that a long network costs no more for each block than a short one.
_STEPS_PER_PERIOD = 16


class Block(NamedTuple):
    nbytes: int
    first: int
    last: int
    """It is alive from step `first` to step `last`, both included."""


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def pack(blocks: Sequence[Block], alignment: int = 64) -> tuple[list[int], int]:
    """Each block's offset, and the total size. No one greedy order always wins, so the best of three is taken."""
    sized = [block._replace(nbytes=aligned(block.nbytes, alignment)) for block in blocks]
    orders = (
        [(-block.nbytes, block.first) for block in sized],
        [(-block.nbytes * (block.last - block.first + 1), block.first) for block in sized],
        [(block.first, -block.nbytes) for block in sized],
    )
    attempts = (_lowest_fit(sized, sorted(range(len(sized)), key=order.__getitem__)) for order in orders)
    return min(attempts, key=lambda attempt: attempt[1])


def _lowest_fit(blocks: Sequence[Block], order: Sequence[int]) -> tuple[list[int], int]:
    offsets = [0] * len(blocks)
    placed: dict[int, list[int]] = defaultdict(list)
    for index in order:
        nbytes, first, last = blocks[index]
        periods = range(first // _STEPS_PER_PERIOD, last // _STEPS_PER_PERIOD + 1)
        rivals = {i for p in periods for i in placed[p] if blocks[i].first <= last and blocks[i].last >= first}
        offset = 0
        for rival in sorted(rivals, key=offsets.__getitem__):
            if offsets[rival] >= offset + nbytes:
                break
            offset = max(offset, offsets[rival] + blocks[rival].nbytes)
        offsets[index] = offset
        for period in periods:
            placed[period].append(index)
    return offsets, max((offset + block.nbytes for offset, block in zip(offsets, blocks, strict=True)), default=0)
