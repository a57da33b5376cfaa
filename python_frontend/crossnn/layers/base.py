"""What every layer is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from crossnn.tensors import Array, TensorInfo

LAYER_TYPES: dict[str, type["Layer"]] = {}
"""Every descriptor class by name. Saving, printing and visiting are derived from it."""


@dataclass(frozen=True)
class Layer(ABC):
    """A layer's descriptor, and the one home of what the layer means.

    Weights are ordinary inputs that happen to be constant. Fields are None, bool, int, float, str, other descriptors
    or tuples of these, so that a descriptor can be hashed and saved. Methods raise `InputError` saying what was
    expected and what was given; the network adds the layer's name.
    """

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            LAYER_TYPES[cls.__name__] = cls

    @abstractmethod
    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        """Validates the inputs and describes the outputs, with the quantization they have unless one is given."""

    def check_outputs(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> None:  # noqa: B027
        """Refuses output types and quantizations, given to `Network.add`, that the layer cannot produce."""

    @abstractmethod
    def compute(
        self, values: Sequence[Array], inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]
    ) -> list[Array]:
        """The reference result. Quantized tensors come and go as their integer codes."""

    def macs(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        """Multiply-accumulates in one run."""
        return 0
