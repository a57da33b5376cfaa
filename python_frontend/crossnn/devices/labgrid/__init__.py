"""Boards in a labgrid farm: a place is acquired, reached over SSH, and released."""

from crossnn.devices.labgrid.device import LabgridDevice

__all__ = ["LabgridDevice"]
