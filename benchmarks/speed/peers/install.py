"""Unpacks the peers, for Arm, from Debian's and their makers' packages. Nothing is installed on the host."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from crossnn.files import read_text
from crossnn.progress import stage
from crossnn.resources import cache_folder
from crossnn.tools import require_tool, run_tool

_APT_SOURCES = Path("/etc/apt/sources.list.d/debian.sources")
_DEBIAN_PACKAGES = {
    ("arm64", "bookworm"): "python3-pyarmnn,libarmnn-cpuacc-backend22,libarmnn-cpuref-backend22",
    ("arm64", "trixie"): "python3-pyarmnn,libarmnn-cpuacc-backend33,libarmnn-cpuref-backend33",
    ("armhf", "bookworm"): "libgcc-s1",
}
_WHEELS = {
    "arm64": [
        *("ai-edge-litert==2.4.1", "onnxruntime==1.32.0", "ncnn==1.0.20261020", "numpy==2.4.6"),
        *("flatbuffers", "typing_extensions", "backports.strenum", "ml_dtypes"),
    ],
    "armhf": ["tflite-runtime==2.14.0"],
}
_WHEEL_ARCH = {"arm64": "aarch64", "armhf": "armv7l"}


def _once(name: str, fill: Callable[[Path], None]) -> Path:
    folder = cache_folder("speed/peers") / name
    if not folder.exists():
        with stage(f"Unpacking {name}"), tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            fill(Path(temporary) / name)
            shutil.move(Path(temporary) / name, folder)
    return folder


def debian_root(arch: str, suite: str) -> Path:
    """Python, NumPy and Arm NN, from the mirror that this Debian host already uses."""

    def fill(root: Path) -> None:
        first_source = read_text(_APT_SOURCES).split("\n\n")[0].splitlines()
        sources = "\n".join(f"Suites: {suite}" if line.startswith("Suites:") else line for line in first_source)
        include = f"--include=python3,python3-numpy,libstdc++6,{_DEBIAN_PACKAGES[arch, suite]}"
        tool = require_tool("mmdebstrap", "mmdebstrap")
        run_tool([tool, "--variant=extract", f"--arch={arch}", include, suite, root, "-"], stdin=sources + "\n")
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")

    return _once(f"root-{arch}-{suite}", fill)


def wheels(arch: str) -> Path:
    """LiteRT, ONNX Runtime and ncnn, for bookworm's Python."""

    def fill(site: Path) -> None:
        versions = ["2014", *(f"_2_{minor}" for minor in range(17, 37))]
        options = ["--only-binary=:all:", "--python-version=3.11", "--no-deps", "--no-compile", "--quiet"]
        options += [f"--platform=manylinux{version}_{_WHEEL_ARCH[arch]}" for version in versions]
        run_tool([sys.executable, "-m", "pip", "install", "--target", site, *options, *_WHEELS[arch]])

    return _once(f"site-{arch}", fill)
