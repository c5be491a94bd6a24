"""Shows what the model saw at each turn, and where the rest went."""

from turnkeep.inspector.standalone import page

__all__ = ["page"]
