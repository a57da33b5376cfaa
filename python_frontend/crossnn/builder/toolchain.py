"""Compilers: zig from pip, Debian's cross GCC, or one that the user names."""

import importlib.util
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from crossnn.errors import InputError, ToolError
from crossnn.resources import cache_folder
from crossnn.targets import Machine, Target
from crossnn.tools import find_tool, require_tool, run_tool

_TUNED_FOR = {"a7": "cortex-a7", "a15": "cortex-a15", "a53": "cortex-a53", "a55": "cortex-a55", "a72": "cortex-a72"}
_EXTENSIONS = ("dotprod", "fp16", "i8mm")
_TRIPLE_STARTS = {"aarch64": ("aarch64", "arm64"), "armv7": ("arm-", "armv7", "thumbv7"), "x86_64": ("x86_64",)}

# Not CPATH, LIBRARY_PATH or CFLAGS, through which the host's headers and archives would reach a cross build.
_INHERITED_VARIABLES = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH")


def portable_cpu_flags(target: Target, machine: Machine | None) -> list[str]:
    """For GCC or Clang. With no machine, only what every CPU of the architecture has."""
    features = machine.features if machine else frozenset()
    if target.arch == "aarch64":
        extensions = "".join(f"+{name}" for name in _EXTENSIONS if name in features)
        flags = [f"-march=armv8.2-a{extensions}" if extensions else "-march=armv8-a"]
    elif target.arch == "armv7":
        unit = "neon-vfpv4" if "fma" in features else "neon" if "neon" in features else "vfpv3-d16"
        flags = ["-march=armv7-a", f"-mfpu={unit}", "-marm"]
    else:
        return []
    return [*flags, f"-mtune={_tuning(machine)}"] if machine else flags


def _tuning(machine: Machine) -> str:
    # LLVM gives cortex-a76 the A57's scheduling tables; the Neoverse N1 is the same core with tables of its own.
    return _TUNED_FOR.get(machine.cpu.pipeline, "neoverse-n1")


@dataclass(frozen=True)
class Toolchain:
    """A compiler that takes GCC's flags."""

    target: Target
    description: str
    """Its name and version: two toolchains with the same description and command make the same bytes."""
    cc: tuple[str, ...]
    ar: tuple[str, ...]

    def compile_command(self, machine: Machine | None) -> list[str]:
        return [*self.cc, *portable_cpu_flags(self.target, machine)]

    def link_command(self, objects: list[str], output: str, flags: list[str]) -> list[str]:
        return [*self.compile_command(None), "-o", output, *objects, *flags]

    def environment(self, scratch: Path) -> dict[str, str]:
        return {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ} | {"LC_ALL": "C"}


class Zig(Toolchain):
    """`zig cc` ignores -mfpu, and spells CPUs its own way."""

    def compile_command(self, machine: Machine | None) -> list[str]:
        features = machine.features if machine else frozenset()
        if self.target.arch == "aarch64":
            extensions = "".join(f"+{name}".replace("fp16", "fullfp16") for name in _EXTENSIONS if name in features)
            cpu = f"generic+v8_2a{extensions}" if extensions else "generic+fix_cortex_a53_835769"
        elif self.target.arch == "armv7":
            cpu = (
                "generic+v7a" + ("+neon" if "neon" in features else "+vfp3d16-neon-d32") + "+vfp4" * ("fma" in features)
            )
        else:
            cpu = "x86_64"
        tuning = ["-Xclang", "-tune-cpu", "-Xclang", _tuning(machine)] if machine and machine.arch == "aarch64" else []
        return [*self.cc, f"-mcpu={cpu}", *tuning]

    def environment(self, scratch: Path) -> dict[str, str]:
        # The global cache keeps each target's C library. The local one would keep a copy of every object.
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder("zig")), "ZIG_LOCAL_CACHE_DIR": str(scratch / "zig")}
        return super().environment(scratch) | caches


def zig_folder() -> Path:
    if not (spec := importlib.util.find_spec("ziglang")) or not spec.origin:
        raise ToolError("The zig compiler is not installed.", "Install crossnn again with pip, or use --toolchain gcc.")
    return Path(spec.origin).parent


def _zig(target: Target) -> Toolchain:
    zig = str(zig_folder() / "zig")
    description = f"zig {run_tool([zig, 'version']).strip()}"
    return Zig(target, description, (zig, "cc", "-target", target.zig_triple), (zig, "ar"))


def _debian_gcc(target: Target) -> str:
    if target.name == "host":
        return require_tool("gcc", "gcc")
    if not target.gcc_prefix:
        raise InputError(f"Debian has no cross GCC for {target.name}.", "Use zig, or name a compiler with --toolchain.")
    packages = f"gcc-{target.gcc_prefix.rstrip('-')} libc6-dev-{target.debian_arch}-cross"
    return require_tool(f"{target.gcc_prefix}gcc", packages)


def _given(target: Target, words: list[str], sysroot: str | None) -> Toolchain:
    if not words or not (program := find_tool(words[0])):
        raise ToolError(f"The compiler {shlex.join(words)!r} was not found.", "Check --toolchain, or CC and PATH.")
    cc = (str(Path(program).absolute()), *words[1:], *([f"--sysroot={sysroot}"] if sysroot else []))
    triple = run_tool([*cc, "-dumpmachine"]).strip()
    if not triple.startswith(_TRIPLE_STARTS[target.arch]):
        raise InputError(f"{words[0]} compiles for {triple}, not for {target.name}.", "Give the matching --target.")
    archiver = find_tool(run_tool([*cc, "-print-prog-name=ar"]).strip())
    ar = (archiver,) if archiver else (str(zig_folder() / "zig"), "ar")
    return Toolchain(target, run_tool([*cc, "--version"]).partition("\n")[0], cc, ar)


def find_toolchain(target: Target, choice: str = "zig", sysroot: str | None = None) -> Toolchain:
    if choice == "zig":
        if sysroot:
            raise InputError("zig brings its own C library, and takes no sysroot.", "Name a compiler with --toolchain.")
        return _zig(target)
    if choice == "gcc":
        return _given(target, [_debian_gcc(target)], sysroot)
    return _given(target, shlex.split(os.environ.get("CC", "") if choice == "env" else choice), sysroot)
