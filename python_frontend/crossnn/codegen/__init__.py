"""Renders planned steps as C and assembly."""

from crossnn.codegen.program import Program, Source, Variant
from crossnn.codegen.sources import Generated, generate

__all__ = ["Generated", "Program", "Source", "Variant", "generate"]
