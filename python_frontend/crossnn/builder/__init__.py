"""Builds: a network compiled into libraries and a runner."""

from crossnn.builder.building import build, options_of
from crossnn.builder.export import export
from crossnn.builder.host import compile_host_library
from crossnn.builder.manifest import Build
from crossnn.builder.options import BuildOptions

__all__ = ["Build", "BuildOptions", "build", "compile_host_library", "export", "options_of"]
