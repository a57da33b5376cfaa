"""Turning a float network into int8, from sample inputs."""

from crossnn.quantization.calibration import Sample
from crossnn.quantization.quantizer import quantize
from crossnn.quantization.ranges import Method
from crossnn.quantization.report import Quantized

__all__ = ["Method", "Quantized", "Sample", "quantize"]
