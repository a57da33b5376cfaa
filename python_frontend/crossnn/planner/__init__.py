"""Memory planning: where each tensor lives."""

from crossnn.planner.arena import Buffer, Plan, plan
from crossnn.planner.packing import Block, pack
from crossnn.planner.weights import Weights

__all__ = ["Block", "Buffer", "Plan", "Weights", "pack", "plan"]
