"""Arm NN's names for layers that are one setting of a more general descriptor."""

from collections.abc import Sequence
from functools import partial

from crossnn.layers import checks
from crossnn.layers.conversion import Cast
from crossnn.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary
from crossnn.layers.joining import Concat
from crossnn.layers.movement import Transpose
from crossnn.layers.reduction import Reduce
from crossnn.layers.resize import Resize

Addition = partial(ElementwiseBinary, "add")
Subtraction = partial(ElementwiseBinary, "subtract")
Multiplication = partial(ElementwiseBinary, "multiply")
Division = partial(ElementwiseBinary, "divide")
Maximum = partial(ElementwiseBinary, "maximum")
Minimum = partial(ElementwiseBinary, "minimum")
Abs = partial(ElementwiseUnary, "abs")
Floor = partial(ElementwiseUnary, "floor")
Rsqrt = partial(ElementwiseUnary, "rsqrt")
Equal = partial(Comparison, "equal")
Greater = partial(Comparison, "greater")
Mean = partial(Reduce, "mean")
ConvertFp16ToFp32 = partial(Cast, "float32")
ConvertFp32ToFp16 = partial(Cast, "float16")
Merger = Concat
ResizeBilinear = partial(Resize, method="bilinear", coordinates="asymmetric")


def Permute(mappings: Sequence[int]) -> Transpose:
    """The Transpose that sends input axis i to output axis mappings[i]."""
    destinations = checks.axes(mappings, len(mappings))
    return Transpose(tuple(destinations.index(axis) for axis in range(len(destinations))))
