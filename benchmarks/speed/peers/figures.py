"""The peers' recorded costs. They repeat to within 2%, so a comparison need not run the peers again."""

import tomllib
from pathlib import Path

from crossnn.files import read_text, write_file

_PATH = Path(__file__).with_name("figures.toml")

Figures = dict[str, dict[str, dict[str, int]]]
"""By core, model and peer."""


def load() -> Figures:
    return tomllib.loads(read_text(_PATH))


def save(figures: Figures) -> None:
    lines = [line for line in read_text(_PATH).splitlines() if line.startswith("#")]
    for core, models in figures.items():
        lines.append(f"\n[{core}]")
        for model, costs in models.items():
            entries = ", ".join(f'"{peer}" = {cost}' for peer, cost in costs.items())
            lines.append(f"{model} = {{ {entries} }}")
    write_file(_PATH, "\n".join(lines) + "\n")
