"""A small assembler toolkit, for the loops that compilers schedule badly.

A kernel's generator writes plain instructions, in their natural order and on virtual registers, into a `Routine`.
`registers` then picks real registers, and `scheduling` reorders each block by the core's issue rules in `pipelines`.
"""

from crossnn.backends.neon.assembler.registers import OutOfRegisters, Vector
from crossnn.backends.neon.assembler.routine import Pointer, Routine

__all__ = ["OutOfRegisters", "Pointer", "Routine", "Vector"]
