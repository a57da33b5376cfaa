import sys

from tests.support.models import tool


def test_a_users_suite_runs_on_each_device_or_is_spread_over_them(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "def test_it(device):\n    print(device.machine.arch, file=open('seen', 'a'))\n\n\ntest_again = test_it\n"
    )
    pytest = [sys.executable, "-m", "pytest", "--device", "qemu:cortex-a53", "--device", "qemu:cortex-a7"]
    assert "4 passed" in tool(*pytest, cwd=tmp_path)
    (tmp_path / "seen").unlink()
    assert "2 passed" in tool(*pytest, "--spread", "-n2", cwd=tmp_path)
    assert sorted((tmp_path / "seen").read_text().split()) == ["aarch64", "armv7"]
