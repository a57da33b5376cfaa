"""Finished builds, kept by a hash of all that went into them."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from crossnn.resources import PACKAGE, ROOT, cache_folder

MOST_BUILDS = 100
"""Beyond this many, the least recently used go, unless they were used within the hour."""

_HOUR = 3600
_OBJECT_LIFE = 30 * 24 * _HOUR
_SHIPPED_FOLDERS = ("kernels_c", "kernels_cl", "kernels_neon", "sdk", "toolchains")
_COMPILER_PACKAGES = ("layers", "network", "optimizer", "workloads", "backends", "planner", "codegen", "builder")


def digest_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(hashlib.sha256(path.name.encode() + path.read_bytes()).digest())
    return digest.hexdigest()


@cache
def compiler_digest() -> str:
    """Changes whenever crossnn itself might generate something else."""
    folders = [ROOT / name for name in _SHIPPED_FOLDERS] + [PACKAGE / name for name in _COMPILER_PACKAGES]
    return digest_files([*PACKAGE.glob("*.py"), *(path for folder in folders for path in folder.rglob("*"))])


def cached_folder(key: str, fill: Callable[[Path], None], is_whole: Callable[[Path], bool]) -> Path:
    """The folder for this key, filled first if need be. It appears whole or not at all."""
    builds = cache_folder("builds")
    folder, partial = builds / key, builds / f"{key}.partial"
    with _lock(folder):
        if folder.is_dir() and is_whole(folder):
            folder.touch()
            return folder
        for stale in (folder, partial):
            shutil.rmtree(stale, ignore_errors=True)
        partial.mkdir()
        try:
            fill(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    _prune(builds)
    return folder


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    # A fixed set of lock files: deleting one would race with whoever waits for it.
    return FileLock(cache_folder("locks") / f"build-{folder.name[:3]}", timeout=timeout)


def _ages(entries: Iterable[Path]) -> dict[Path, float]:
    ages = {}
    for path in entries:
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        ages[path] = time.time() - status.st_mtime
    return ages


def _prune(builds: Path) -> None:
    """At most once an hour."""
    stamp = cache_folder("locks") / "pruned"
    if _ages([stamp]).get(stamp, _HOUR) < _HOUR:
        return
    stamp.touch()
    ages = _ages(builds.iterdir())
    for folder in sorted(ages, key=ages.__getitem__)[MOST_BUILDS:]:
        try:
            with _lock(folder, timeout=0):
                if _ages([folder]).get(folder, 0) > _HOUR:
                    shutil.rmtree(folder, ignore_errors=True)
        except Timeout:
            continue
    for path, age in _ages(cache_folder("objects").glob("??/*")).items():
        if age > _OBJECT_LIFE:
            path.unlink(missing_ok=True)
