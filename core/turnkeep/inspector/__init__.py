"""Shows what the model saw at each turn, and where the rest went."""

from turnkeep.inspector.comparison import compare
from turnkeep.inspector.notebook import notebook_html
from turnkeep.inspector.standalone import page

__all__ = ["compare", "notebook_html", "page"]
