"""python -m tests.cli.reference_page: writes docs/cli.md from the commands themselves."""

import inspect
from collections import defaultdict

import click

from crossnn.cli import crossnn
from crossnn.resources import ROOT
from device_tests.support_table import table

PAGE = ROOT / "docs/cli.md"
INTRODUCTION = """# The command line

`python -m tests.cli.reference_page` writes this page. `crossnn --quiet COMMAND` shows no progress.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | A check failed: a wrong result, or a regression |
| 2 | Bad input or usage |
| 3 | A tool or a device failed |
"""


def rows(command):
    records = (parameter.get_help_record(click.Context(command)) for parameter in command.params)
    return [(f"`{flags}`".replace("|", "\\|"), text) for flags, text in filter(None, records)]


def page():
    commands = {name: crossnn.get_command(None, name) for name in crossnn.list_commands(None)}
    users = defaultdict(list)
    for name, command in commands.items():
        for row in rows(command):
            users[row].append(name)
    shared = defaultdict(list)
    for row, names in users.items():
        if len(names) > 2:
            shared[", ".join(names)].append(row)
    parts = [INTRODUCTION]
    for name, command in commands.items():
        own = [row for row in rows(command) if len(users[row]) <= 2]
        parts += [
            f"## {name}\n",
            f"{inspect.cleandoc(command.help)}\n",
            *[table(["Option", "Meaning"], own)] * bool(own),
        ]
    parts.append("## Shared options\n")
    for names, group in shared.items():
        parts += [f"For {names}:\n", table(["Option", "Meaning"], group)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
