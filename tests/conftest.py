import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from crossnn import cli
from crossnn.resources import cache_folder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests that move HOME keep the same caches.
os.environ["CROSSNN_CACHE"] = str(cache_folder(""))
os.environ.setdefault("CROSSNN_OPENCL_CACHE", str(cache_folder("opencl")))
os.environ.setdefault("POCL_CACHE_DIR", str(cache_folder("pocl")))
os.environ.pop("CROSSNN_TRACEBACK", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party models beside the checkout."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the corpus of third-party models, ../shared/corpus, is absent")
    return SHARED


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `crossnn` in an empty folder, checks its exit status, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            cli.main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert (ended.value.code or 0) == status, printed
        assert "Internal error" not in printed
        return printed

    return run
