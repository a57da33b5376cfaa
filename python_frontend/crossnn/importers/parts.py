"""Cutting tensors into parts and joining them. Each part is a layer of its own, so unused ones cost nothing."""

from collections.abc import Sequence

from crossnn import layers
from crossnn.importers.idioms import expand_dims, squeeze
from crossnn.importers.site import Site
from crossnn.layers import checks
from crossnn.tensors import Tensor


def part(site: Site, x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """`length` elements from `start` on one axis."""
    begin, size = [0] * len(x.shape), list(x.shape)
    begin[axis], size[axis] = start, length
    return x if (start, length) == (0, x.shape[axis]) else site.add(layers.Slice(tuple(begin), tuple(size)), x)


def item(site: Site, x: Tensor, axis: int, index: int) -> Tensor:
    """One index on an axis, without that axis."""
    return squeeze(site, part(site, x, axis, index, 1), [axis])


def split(site: Site, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    """One size may be -1, for the rest."""
    total = x.shape[checks.axis(axis, x.info.rank)]
    rest = total - sum(sizes) - 1
    lengths = [rest if size == -1 else size for size in sizes]
    checks.expect(sum(lengths) == total and min(lengths) >= 0, f"sizes that add up to {total}", list(sizes[:16]))
    pieces, start = [], 0
    for index in site.repeat(len(lengths)):
        pieces.append(part(site, x, axis, start, lengths[index]))
        start += lengths[index]
    return pieces


def split_evenly(site: Site, x: Tensor, axis: int, count: int) -> list[Tensor]:
    total = x.shape[checks.axis(axis, x.info.rank)]
    checks.expect(count > 0 and total % count == 0, f"a number of parts that divides {total}", count)
    return [part(site, x, axis, index * (total // count), total // count) for index in site.repeat(count)]


def unstack(site: Site, x: Tensor, axis: int) -> list[Tensor]:
    return [item(site, x, axis, index) for index in site.repeat(x.shape[checks.axis(axis, x.info.rank)])]


def concat(site: Site, pieces: Sequence[Tensor], axis: int) -> Tensor:
    return pieces[0] if len(pieces) == 1 else site.add(layers.Concat(axis), *pieces)


def stack(site: Site, pieces: Sequence[Tensor], axis: int) -> Tensor:
    return expand_dims(site, pieces[0], [axis]) if len(pieces) == 1 else site.add(layers.Stack(axis), *pieces)
