"""Builds a case, runs it once under emulation, checks its answer, and says what each step cost."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from crossnn import builder
from crossnn.builder.manifest import Build, StepRecord
from crossnn.builder.options import BuildOptions
from crossnn.tools import require_tool, run_tool

from . import cycles, emulate
from .cases import Case
from .cores import Core
from .emulate import Region

_COPYING = StepRecord(backend="", kernel="(copying the inputs)", layers=[], tensors=[], macs=0, refusals={})


@dataclass(frozen=True)
class StepCost:
    step: StepRecord
    cost: int
    """In the core's unit: modelled cycles, or else instructions."""
    limit: int
    """Its multiplies at the core's peak rate. Winograd's algorithm does fewer, and can beat this."""
    region: Region
    stretches: Sequence[cycles.Stretch]


@dataclass(frozen=True)
class Profile:
    core: Core
    steps: Sequence[StepCost]

    @property
    def cost(self) -> int:
        return sum(step.cost for step in self.steps)

    @property
    def limit(self) -> int:
        return sum(step.limit for step in self.steps)

    @property
    def portable_share(self) -> float:
        """How much of the cost is in the portable C backend."""
        return sum(step.cost for step in self.steps if step.step["backend"] == "c") / self.cost

    @property
    def misses(self) -> tuple[int, int]:
        """In L1 and in L2, if caches were simulated."""
        return sum(step.region.l1_misses for step in self.steps), sum(step.region.l2_misses for step in self.steps)


def _build(case: Case, core: Core, precision: str, fast_math: bool = True) -> Build:
    cpus = (core.machine.cpu.name,)
    return builder.build(case.network, BuildOptions(name="net", cpus=cpus, precision=precision, fast_math=fast_math))


def _link(build: Build, folder: Path) -> Path:
    prefix = build.target.gcc_prefix
    compiler = require_tool(f"{prefix}gcc", f"gcc-{prefix.rstrip('-')}")
    libraries = [f"-L{build.folder}/lib", "-lnet", "-lcrossnn", "-lm", "-lpthread"]
    sources = [emulate.HERE / "harness.c", f"-I{build.folder}/include"]
    run_tool([compiler, "-O2", "-static", *sources, *libraries, "-o", folder / "harness"])
    return folder / "harness"


def _run(case: Case, core: Core, build: Build, harness: Path, threads: int = 1, caches: bool = False) -> list[Region]:
    given, produced = harness.with_name("inputs"), harness.with_name("outputs")
    given.write_bytes(b"".join(case.inputs[name].tobytes() for name in build.inputs))
    _, regions = emulate.run(core, [harness, str(threads), given, produced], caches=caches, threads=threads > 1)
    with produced.open("rb") as file:
        outputs = {name: np.frombuffer(file.read(info.nbytes), info.dtype) for name, info in build.outputs.items()}
    case.check(outputs, build.manifest["precision"])
    return regions


def profile(case: Case, core: Core, precision: str = "fp32", fast_math: bool = True, caches: bool = False) -> Profile:
    build = _build(case, core, precision, fast_math)
    with tempfile.TemporaryDirectory() as folder:
        regions = _run(case, core, build, _link(build, Path(folder)), caches=caches)
    stretches = cycles.stretches(core.cycle_model, regions) if core.cycle_model else [[] for _ in regions]
    dtype = "int8" if case.is_quantized else "float16" if precision == "fp16" else "float32"
    peak = core.peak_macs.get(dtype, core.peak_macs["float32"])
    steps = []
    for step, region, hot in zip([_COPYING, *build.manifest["variants"][0]["steps"]], regions, stretches, strict=True):
        cost = round(sum(stretch.cycles for stretch in hot)) if core.cycle_model else region.instructions
        steps.append(StepCost(step, cost, step["macs"] // peak, region, hot))
    return Profile(core, steps)


def _kernel_addresses(build: Build, harness: Path) -> list[range]:
    listing = run_tool([f"{build.target.gcc_prefix}nm", "--defined-only", "--just-symbols", build.file("lib/libnet.a")])
    names = set(listing.split())
    with harness.open("rb") as file:
        symbols = [s for s in ELFFile(file).get_section_by_name(".symtab").iter_symbols() if s.name in names]
    return [range(s["st_value"] & ~1, s["st_value"] + s["st_size"]) for s in symbols if s["st_info"].type == "STT_FUNC"]


def thread_shares(case: Case, core: Core, threads: int) -> list[float]:
    """Each thread's share of the instructions in the model's kernels. Waiting, in the runtime, does not count."""
    build = _build(case, core, "fp32")
    with tempfile.TemporaryDirectory() as folder:
        harness = _link(build, Path(folder))
        regions, kernels = _run(case, core, build, harness, threads), _kernel_addresses(build, harness)
    blocks = [block for region in regions for block in region.blocks if any(block.pc in span for span in kernels)]
    totals = np.sum([np.multiply(block.counts, len(block.code)) for block in blocks], axis=0)
    return (totals[:threads] / totals.sum()).tolist()


def describe(measured: Profile, hottest: int = 0, listings: bool = False) -> str:
    """A line for each step, each followed by its `hottest` stretches of code."""
    unit, caches = measured.core.unit, any(measured.misses)
    lines = [f"step {unit:>12} {'limit':>12}  ratio share    code{'  L1 misses  L2 misses' * caches}  kernel: layers"]
    for index, step in enumerate(measured.steps, -1):
        ratio = f"{step.cost / step.limit:6.2f}" if step.limit else " " * 6
        misses = f" {step.region.l1_misses:10,} {step.region.l2_misses:10,}" * caches
        layers = ", ".join(name[-30:] for name in step.step["layers"])
        lines.append(
            f"{index if index >= 0 else '':4} {step.cost:12,} {step.limit:12,} {ratio} {step.cost / measured.cost:5.1%}"
            f" {step.region.code_bytes:7,}{misses}  {step.step['backend']} {step.step['kernel']}: {layers}"
        )
        for stretch in step.stretches[:hottest]:
            shape = f"{stretch.count:,} x {stretch.cycles_each:.1f} cycles for {len(stretch.code)} instructions"
            lines.append(f"{stretch.cycles:17,.0f} = {shape}, ending in {stretch.code[-1]}")
            lines += [f"{'':24}{instruction}" for instruction in stretch.code if listings]
    portable = f"{measured.portable_share:.1%} in portable C"
    return "\n".join([*lines, f"all  {measured.cost:12,} {measured.limit:12,} on {measured.core.name}; {portable}"])
