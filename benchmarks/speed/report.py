"""The table and the chart of docs/performance.md."""

import re
from collections.abc import Sequence
from pathlib import Path

from crossnn.files import read_text, write_file

from .compare import Result, mean_speedup

_PEER_NAMES = {"litert": "LiteRT", "onnxruntime": "ORT", "armnn": "Arm NN", "ncnn": "ncnn"}
_COLOURS = {"a53": "#0072b2", "a55": "#56b4e9", "a72": "#d55e00", "a76": "#e69f00"}
_LEFT, _TOP, _BAR, _GAP, _PER_SPEEDUP = 150, 64, 11, 12, 150


def _millions(count: float) -> str:
    return f"{count / 1e6:#.3g}".removesuffix(".")


def _row_name(result: Result) -> str:
    return result.model if result.precision == "fp32" else result.model.replace("f32", "fp16")


def _cell(result: Result) -> str:
    return (
        f"**{result.speedup:.2f}x** {_millions(result.ours)} / {_millions(result.theirs)} "
        + _PEER_NAMES[result.peer.split("-")[0]]
    )


def table(results: Sequence[Result]) -> str:
    cores = list(dict.fromkeys(result.core.name for result in results))
    cells = {(_row_name(result), result.core.name): _cell(result) for result in results}
    rows = [["Model", *(f"Cortex-{core.upper()}" for core in cores)], ["---"] * (len(cores) + 1)]
    rows += [
        [name, *(cells.get((name, core), "") for core in cores)] for name in dict.fromkeys(map(_row_name, results))
    ]
    means = [mean_speedup(r for r in results if r.core.name == core and r.precision == "fp32") for core in cores]
    rows.append(["Geometric mean, without ad01 and fp16", *(f"**{mean:.2f}x**" for mean in means)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def chart(results: Sequence[Result]) -> str:
    """Bars of speed-ups, in SVG, for the cores that have a cycle model."""
    shown = [result for result in results if result.core.name in _COLOURS]
    marks = [f'<text x="{_LEFT}" y="20" font-size="14">Speed-up over the best peer, in modelled cycles</text>']
    for index, (core, colour) in enumerate(_COLOURS.items()):
        x = _LEFT + 100 * index
        marks.append(f'<rect x="{x}" y="32" width="10" height="10" fill="{colour}"/>')
        marks.append(f'<text x="{x + 14}" y="41">Cortex-{core.upper()}</text>')
    y = _TOP
    for name in dict.fromkeys(map(_row_name, shown)):
        bars = [result for result in shown if _row_name(result) == name]
        marks.append(f'<text x="{_LEFT - 8}" y="{y + _BAR * len(bars) // 2 + 4}" text-anchor="end">{name}</text>')
        for bar in bars:
            length, colour = round(bar.speedup * _PER_SPEEDUP), _COLOURS[bar.core.name]
            marks.append(f'<rect x="{_LEFT}" y="{y}" width="{length}" height="{_BAR - 1}" fill="{colour}"/>')
            marks.append(f'<text x="{_LEFT + length + 4}" y="{y + 9}" font-size="10">{bar.speedup:.2f}</text>')
            y += _BAR
        y += _GAP
    parity = _LEFT + _PER_SPEEDUP
    marks.append(f'<path d="M{parity} {_TOP - 6}V{y - 6}" stroke="black" stroke-dasharray="3"/>')
    marks.append(f'<text x="{parity}" y="{y + 8}" text-anchor="middle">best peer</text>')
    width = _LEFT + round(max(3, *(result.speedup for result in shown)) * _PER_SPEEDUP) + 40
    size = f'width="{width}" height="{y + 20}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *marks, "</svg>", ""])


def update(page: Path, results: Sequence[Result]) -> None:
    """Replaces the page's table, and the chart beside it."""
    between_marks = r"(?s)(?<=<!-- comparison -->\n).*(?=<!-- end of comparison -->)"
    write_file(page, re.sub(between_marks, f"\n{table(results)}\n", read_text(page)))
    write_file(page.with_suffix(".svg"), chart(results))
