"""The reference backend: the layers' own NumPy code, run on the host. The oracle for every other backend."""

from crossnn.reference.inputs import checked_inputs
from crossnn.reference.interpreter import Interpreter, compute_node, evaluate

__all__ = ["Interpreter", "checked_inputs", "compute_node", "evaluate"]
