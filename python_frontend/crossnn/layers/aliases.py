"""Arm NN's names for layers that are one setting of a more general descriptor."""

from functools import partial

from crossnn.layers.conversion import Cast
from crossnn.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary
from crossnn.layers.reduction import Reduce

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
