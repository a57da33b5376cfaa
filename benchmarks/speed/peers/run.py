"""Runs a peer under emulation, on a made-up machine with one core, so that it chooses that core's own kernels."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossnn.errors import CheckError
from crossnn.files import write_file

from .. import emulate
from ..cases import corpus_folder
from ..cores import Core
from ..emulate import Region
from . import install
from .convert import convert

_FEATURES = {
    "aarch64": "fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid",
    "armv7": "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm",
}
_ARMV8_2_FEATURES = " atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
_CPU_LISTS = ("core_id", "physical_package_id", "core_siblings_list", "thread_siblings_list", "cluster_cpus_list")
# Peers round in their own ways. This only shows that each computed the right network.
_TOLERANCE = 0.15


def _system_files(core: Core) -> dict[str, object]:
    """What libraries read from /proc and /sys. QEMU would show the host's for any that is missing."""
    cpu, arch, midr = core.machine.cpu, core.machine.arch, core.midr
    files: dict[str, object] = dict.fromkeys(("kernel_max", "possible", "present", "online"), 0)
    files |= {f"cpu0/topology/{name}": 0 for name in (*_CPU_LISTS, "core_cpus_list")}
    files |= {f"cpu0/cpufreq/cpuinfo_{end}_freq": 1500000 for end in ("min", "max")}
    files |= {
        "cpu0/online": 1,
        "cpu0/topology/thread_siblings": 1,
        "cpu0/regs/identification/midr_el1": f"{midr:#018x}",
    }
    caches = [(1, "Data", cpu.l1_kib), (1, "Instruction", cpu.l1_kib), (2, "Unified", cpu.l2_kib)]
    for index, (level, kind, kib) in enumerate([*caches, (3, "Unified", core.l3_kib)]):
        about = {"level": level, "type": kind, "size": f"{kib}K", "shared_cpu_map": 1, "shared_cpu_list": 0}
        about |= {"coherency_line_size": 64, "ways_of_associativity": 4, "number_of_sets": kib * 4}
        files |= {f"cpu0/cache/index{index}/{name}": value if kib else "" for name, value in about.items()}
    cpuinfo = {
        "processor\t": 0,
        "BogoMIPS\t": "100.00",
        "Features\t": _FEATURES[arch] + _ARMV8_2_FEATURES * ("dotprod" in cpu.features),
        "CPU implementer\t": "0x41",
        "CPU architecture": 8 if arch == "aarch64" else 7,
        "CPU variant\t": hex(midr >> 20 & 15),
        "CPU part\t": hex(cpu.part),
        "CPU revision\t": midr & 15,
    }
    return {f"sys/devices/system/cpu/{name}": value for name, value in files.items()} | {
        "proc/cpuinfo": "".join(f"{key}: {value}\n" for key, value in cpuinfo.items())
    }


def _stage_model(name: str, folder: Path) -> Path:
    case, model = corpus_folder(name), folder / f"{name}.tflite"
    shutil.copyfile(case / "model.tflite", model)
    np.save(model.with_suffix(".npy"), *np.load(case / "inputs.npz").values())
    convert(model)
    return model


def _check(peer: str, name: str, output: list[float]) -> None:
    expected = next(iter(np.load(corpus_folder(name) / "expected.npz").values())).ravel()
    spread = np.abs(expected).max() if expected.dtype.kind == "f" else 255
    if (error := np.abs(np.array(output) - expected).max()) > _TOLERANCE * spread:
        raise CheckError(f"{peer} is off by {error:.4g} on {name}.")


def _without_interpreter(region: Region, maps: str) -> Region:
    """Python and NumPy are no part of the peer."""
    spans = [line.split()[0].split("-") for line in maps.splitlines() if re.search("/bin/python3|/numpy/", line)]
    outside = [range(int(start, 16), int(end, 16)) for start, end in spans]
    return replace(region, blocks=tuple(b for b in region.blocks if not any(b.pc in span for span in outside)))


def run_peer(peer: str, core: Core, models: Sequence[str], caches: bool = False) -> dict[str, Region]:
    """One warm inference of each of these cases of the corpus."""
    arch = core.machine.target.debian_arch
    root = install.debian_root(arch, "trixie" if peer == "armnn-23.08" else "bookworm")
    libraries = next(root.glob("usr/lib/*-linux-gnu*/blas")).parent
    with tempfile.TemporaryDirectory() as temporary:
        machine = Path(temporary)
        for path, value in _system_files(core).items():
            write_file(machine / path, f"{value}\n")
        for folder in ("lib", "usr", "etc"):
            (machine / folder).symlink_to(root / folder)
        settings = [f"HOME={machine}", f"LD_LIBRARY_PATH={libraries}/blas:{libraries}/lapack", "PYTHONHASHSEED=0"]
        settings += ["OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", "ORT_DISABLE_TELEMETRY=1"]
        if not peer.startswith("armnn"):  # pyarmnn needs Debian's NumPy.
            settings.append(f"PYTHONPATH={install.wheels(arch)}")
        files = [_stage_model(name, machine) for name in models]
        said, regions = emulate.run(
            core,
            [root / "usr/bin/python3", Path(__file__).with_name("guest.py"), peer, *files],
            qemu_options=["-L", machine, *(word for setting in settings for word in ("-E", setting))],
            launcher=["taskset", "-c", "0"],  # The Compute Library indexes its table of cores by the host's getcpu().
            caches=caches,
        )
    records = [json.loads(line) for line in said.splitlines() if line.startswith("{")]
    results = {}
    for name, record, region in zip(models, records, regions, strict=True):
        _check(peer, name, record["output"])
        results[name] = _without_interpreter(region, record["maps"])
    return results
