"""Putting finished files in the user's folder, with their checksums and a CycloneDX bill of materials."""

import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crossnn.builder import Build
from crossnn.errors import InputError
from crossnn.files import sha256
from crossnn.packages.archives import mode
from crossnn.packages.contents import Files, Package, timestamp
from crossnn.version import __version__


def write_files(folder: Path, files: Files) -> None:
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        path.chmod(mode(file))


@contextmanager
def staging() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crossnn-package-") as folder:
        yield Path(folder)


def publish(
    staged: Path, folder: Path, package: Package, kind: str, debian_packages: Mapping[str, str] | None = None
) -> list[Path]:
    """Moves the staged files, once all have reached the folder's file system. Returns what is new at its top."""
    found = {str(path.relative_to(staged)): path for path in sorted(staged.rglob("*"))}
    links = [name for name, path in found.items() if path.is_symlink()]
    digests = {name: sha256(path) for name, path in found.items() if path.is_file() and not path.is_symlink()}
    stem = f"{package.name}-{package.version}-{kind}"
    bill = staged / f"{stem}.cdx.json"
    bill.write_text(json.dumps(_bill_of_materials(package, digests, debian_packages or {}), indent=1) + "\n")
    digests[bill.name] = sha256(bill)
    (staged / f"{stem}.sha256").write_text("".join(f"{digest}  {name}\n" for name, digest in digests.items()))

    names, tops = [*digests, *links, f"{stem}.sha256"], [folder / path.name for path in sorted(staged.iterdir())]
    for name in names:
        path = folder / name
        if (path.is_dir() and not path.is_symlink()) or any(parent.is_file() for parent in path.parents):
            raise InputError(f"{path} cannot be written: something is in its way.", "Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".crossnn-", dir=folder) as nearby:
        moved = [Path(shutil.move(staged / name, Path(nearby, str(index)))) for index, name in enumerate(names)]
        for path, name in zip(moved, names, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(folder / name)
    return tops


def _hashes(digest: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": digest}]


def _model(build: Build) -> dict[str, Any]:
    manifest = build.manifest
    facts = {"target": manifest["target"], "toolchain": manifest["toolchain"], "release": manifest["crossnn_version"]}
    binaries = {name: digest for name, digest in manifest["files"].items() if name.startswith(("bin/", "lib/"))}
    return {
        "type": "machine-learning-model",
        "name": build.name,
        "hashes": _hashes(manifest["network_id"]),
        "properties": [{"name": f"crossnn:{key}", "value": value} for key, value in facts.items()],
        "components": _files(binaries.items()),
    }


def _files(digests: Iterable[tuple[str, str]]) -> list[dict[str, Any]]:
    return [{"type": "file", "name": name, "hashes": _hashes(digest)} for name, digest in digests]


def _bill_of_materials(package: Package, digests: Mapping[str, str], debian: Mapping[str, str]) -> dict[str, Any]:
    runtime = {"type": "library", "name": "crossnn", "version": __version__, "licenses": [{"license": {"id": "MIT"}}]}
    system = [{"type": "library", "supplier": {"name": "Debian"}, "name": n, "version": v} for n, v in debian.items()]
    models = [_model(build) for builds in package.builds.values() for build in builds]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(digests)).urn,
        "version": 1,
        "metadata": {
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(timestamp())),
            "component": {"type": "library", "name": package.name, "version": package.version},
        },
        "components": [*models, runtime, *system, *_files(digests.items())],
    }
