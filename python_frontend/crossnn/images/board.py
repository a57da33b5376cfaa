"""The virtual board's system: Debian's kernel, BusyBox and dropbear, prepared once and cached."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from crossnn import progress
from crossnn.images import debian
from crossnn.images.kernel import unpack_kernel
from crossnn.images.tree import RootTree
from crossnn.resources import cache_folder

READY = "crossnn: ready"
"""What init.sh prints on the console once SSH is listening."""

_FORMAT = 1
"""Raise it when what is cached changes."""
_PACKAGES = ("busybox", "dropbear-bin")
_MODULES = ("virtio_mmio", "virtio_net", "virtio_rng")
_UNNEEDED = ("/usr/share", "/usr/lib/*/gconv")


@dataclass(frozen=True)
class BoardImage:
    kernel: Path
    archives: tuple[Path, ...]

    def initramfs(self, host_key: bytes, authorized_key: str) -> bytes:
        """With keys for one boot: the board's own, in dropbear's format, and the public one that may log in as root."""
        tree = RootTree()
        for folder in ("dev", "proc", "sys", "run", "tmp", "var/run"):
            tree.add_folder(folder)
        tree.add_folder("var/tmp", 0o1777)
        tree.add_file("init", Path(__file__).with_name("init.sh").read_bytes(), 0o755)
        tree.add_file("etc/inittab", "")
        tree.add_file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n")
        tree.add_file("etc/group", "root:x:0:\n")
        tree.add_file("etc/dropbear/host_key", host_key, 0o600)
        tree.add_file("root/.ssh/authorized_keys", f"{authorized_key}\n", 0o600)
        return b"".join(archive.read_bytes() for archive in self.archives) + tree.cpio()


def board_image(kernel_arch: str, arch: str, extra_packages: Sequence[str] = ()) -> BoardImage:
    """Takes Debian's names for architectures. The programs may be armhf under an arm64 kernel."""
    packages = (*_PACKAGES, *extra_packages)

    def make_kernel(folder: Path, archive: debian.Archive) -> None:
        kernel, tree = unpack_kernel(archive.fetch_kernel(), _MODULES), RootTree()
        for index, (name, module) in enumerate(kernel.modules.items()):
            tree.add_file(f"modules/{index:02}-{name}.ko", module)
        (folder / "vmlinuz").write_bytes(kernel.image)
        (folder / "modules.cpio").write_bytes(tree.cpio())

    def make_root(folder: Path, archive: debian.Archive) -> None:
        tree = RootTree()
        for package in archive.fetch(packages):
            tree.add_package(package, without=_UNNEEDED)
        (folder / "root.cpio").write_bytes(tree.cpio())

    with tempfile.TemporaryDirectory(prefix="crossnn-apt-") as scratch:
        archives: dict[str, debian.Archive] = {}

        def prepared(
            part: str, arch: str, contents: Sequence[str], make: Callable[[Path, debian.Archive], None]
        ) -> Path:
            def fill(folder: Path) -> None:
                if arch not in archives:
                    backports = any(name.endswith("-backports") for name in packages)
                    archives[arch] = debian.Archive.open(arch, Path(scratch, arch), backports)
                make(folder, archives[arch])

            recipe = hashlib.sha256(repr((_FORMAT, contents)).encode()).hexdigest()[:12]
            return cached_folder(f"{part}-{debian.release()}-{arch}-{recipe}", fill)

        with progress.stage(f"Preparing the virtual board from Debian's {arch} packages, this once"):
            kernel = prepared("kernel", kernel_arch, _MODULES, make_kernel)
            root = prepared("root", arch, packages, make_root)
    return BoardImage(kernel / "vmlinuz", (root / "root.cpio", kernel / "modules.cpio"))


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache that `fill` makes once. It appears whole, however many ask for it at once."""
    folder = cache_folder("images") / name
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (made := Path(scratch, name)).mkdir()
                fill(made)
                made.rename(folder)
    return folder
