"""Builds the SDK alone, and runs the kernel tests and benchmarks on a device.

scons [target=aarch64-linux] [cpu=cortex-a53] [toolchain=zig] [sysroot=DIR] [cflags=FLAGS]
                                                                               libraries and headers, in build/TARGET
scons sdk [target=...]                                                         the same, as a package in build/
scons device-test device=D                                                     device_tests/, built for and run on D
scons device-bench device=D                                                    a benchmark of each kernel on D
"""

import shlex
import subprocess
import sys
from pathlib import Path

TOP = Path(Dir("#").abspath)
sys.path[:0] = [str(TOP / "python_frontend"), str(TOP / "toolchains")]

import crossnn_rules

from crossnn.builder import BuildOptions
from crossnn.builder.recipe import sdk_recipe
from crossnn.builder.toolchain import find_toolchain
from crossnn.codegen.sources import sdk_sources
from crossnn.errors import CrossnnError
from crossnn.packages.prefix import sdk_tarball
from crossnn.packages.publishing import publish, staging, write_files

Help(__doc__)
env = DefaultEnvironment(tools=[])
settings = {"target": None, "cpu": None, "toolchain": "zig", "sysroot": None, "cflags": "", "device": "qemu:cortex-a53"}
if unknown := ARGUMENTS.keys() - settings.keys():
    print(f"scons: unknown settings {sorted(unknown)}. Choose from {', '.join(settings)}.", file=sys.stderr)
    Exit(2)
settings |= ARGUMENTS

try:
    cpus, cflags = (settings["cpu"],) if settings["cpu"] else (), tuple(shlex.split(settings["cflags"]))
    options = BuildOptions(target=settings["target"], cpus=cpus, cflags=cflags)
    toolchain = find_toolchain(options.machines[0].target, settings["toolchain"], settings["sysroot"])
except CrossnnError as error:
    print(f"scons: {error}", file=sys.stderr)
    Exit(error.exit_status)


def write(target, source, env):
    Path(target[0].abspath).write_bytes(source[0].read())


def python(name, *arguments):
    def run(target, source, env):
        return subprocess.run([sys.executable, *arguments], cwd=TOP).returncode

    return AlwaysBuild(Alias(name, [], Action(run, f"Running {name}")))


folder = TOP / "build" / toolchain.target.name
files, sources = sdk_sources()
for name, content in files.items():
    env.Command(str(folder / "src" / name), Value(content), Action(write, None))
headers = [env.Command(str(folder / "include" / path.name), str(path), Copy("$TARGET", "$SOURCE")) for path in sorted((TOP / "sdk/include").iterdir())]
sdk = [crossnn_rules.follow(sdk_recipe(sources, toolchain, options).as_json(folder), str(folder / "src")), headers]
Default(sdk)


def package_sdk(target, source, env):
    package, files = sdk_tarball(folder, toolchain.target)
    with staging() as staged:
        write_files(staged, files)
        print(*publish(staged, folder.parent, package, toolchain.target.name), sep="\n")


AlwaysBuild(Alias("sdk", sdk, Action(package_sdk, None)))

python("device-test", "-m", "pytest", "device_tests", "-m", "not slow", "--device", settings["device"])
python("device-bench", "-m", "benchmarks.kernels", "--device", settings["device"])
