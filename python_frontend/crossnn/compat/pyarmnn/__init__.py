"""PyArmNN 20.08, with the layers of later Arm NN releases. A program written for it changes only its import."""

from crossnn.compat.pyarmnn.descriptors import *
from crossnn.compat.pyarmnn.enums import FLAT_NAMES as _FLAT_NAMES
from crossnn.compat.pyarmnn.network import IConnectableLayer, IInputSlot, INetwork, IOutputSlot
from crossnn.compat.pyarmnn.parsers import *
from crossnn.compat.pyarmnn.profiler import IProfiler, ProfilerData, get_profiling_data
from crossnn.compat.pyarmnn.runtime import *
from crossnn.compat.pyarmnn.tensors import *
from crossnn.compat.pyarmnn.views import ConcatDescriptor, CreateDescriptorForConcatenation, SplitterDescriptor

globals().update(_FLAT_NAMES)


ARMNN_VERSION = "22.0.0"
"""That of the Arm NN library whose interface this is: release 20.08."""


def GetVersion() -> str:
    return ARMNN_VERSION


def GetMajorVersion() -> str:
    return GetVersion().split(".")[0]


def GetMinorVersion() -> str:
    return GetVersion().split(".")[1]
