"""Where crossnn's own files are: the shipped sources, and the cache."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent

# A wheel carries kernels_*, sdk, toolchains and packaging under `data`; a checkout has them at its top.
ROOT = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent.parent


def cache_folder(name: str) -> Path:
    """A folder of the cache, which is `$CROSSNN_CACHE` or the user's usual cache."""
    folder = Path(os.environ.get("CROSSNN_CACHE") or platformdirs.user_cache_dir("crossnn")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
