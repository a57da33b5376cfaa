"""Prints the names, enumerations and defaults of the module that is its argument, as JSON."""

import importlib
import inspect
import json
import sys

ann, found = importlib.import_module(sys.argv[1]), {}
for name in dir(ann):
    value = getattr(ann, name)
    if name[0].isupper() or (inspect.isfunction(value) and name[0] != "_"):
        found[name] = value if isinstance(value, int) else "present"
    if inspect.isclass(value) and name[0].isupper():
        has_defaults = name.endswith(("Descriptor", "Params", "Options")) or name.startswith("INetwork")
        instance = value() if has_defaults else value
        for member in dir(instance):
            if member[0] != "_" and not member.startswith("this"):
                default = getattr(instance, member) if has_defaults and name != "CreationOptions" else None
                found[f"{name}.{member}"] = f"{default:.6g}" if isinstance(default, int | float) else "present"
found.pop("obj", None)
print(json.dumps(found))
