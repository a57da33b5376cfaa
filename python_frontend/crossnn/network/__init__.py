"""Networks: building, saving, printing and visiting them."""

from crossnn.network.graph import Network, Node

__all__ = ["Network", "Node"]
