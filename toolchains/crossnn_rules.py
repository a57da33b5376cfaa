"""The SCons rules that SConstruct and `crossnn build` share.

They follow a recipe from `crossnn.builder.recipe`: each file to make, with its inputs and its command.
"""

import subprocess
from collections.abc import Mapping
from typing import Any

from SCons.Action import Action
from SCons.Environment import Environment
from SCons.Scanner.C import CScanner


def _run(target: Any, source: Any, env: Any) -> int:
    # No shell and no SCons substitution, so that any character may stand in a path or a flag.
    return subprocess.run(env["COMMAND"], cwd=env["FOLDER"], env=env["ENV"]).returncode


_ACTION = Action(_run, "Making $TARGET", varlist=["SIGNATURE"])


def follow(recipe: Mapping[str, Any], folder: str) -> list[Any]:
    """Declares the recipe's files, whose paths are relative to `folder`, and returns their nodes."""
    env = Environment(tools=[], ENV=recipe["environment"])
    root = env.Dir(folder)
    env.Replace(FOLDER=root.abspath, CPPPATH=[root.Dir(path) for path in recipe["include_folders"]])
    env.CacheDir(recipe["cache"])
    nodes = []
    for rule in recipe["rules"]:
        made = env.Command(
            root.File(rule["output"]),
            [root.File(path) for path in rule["inputs"]],
            _ACTION,
            COMMAND=rule["command"],
            SIGNATURE=rule["signature"],
            source_scanner=CScanner() if rule["scanned"] else None,
        )
        if not rule["cached"]:
            env.NoCache(made)
        nodes += made
    return nodes
