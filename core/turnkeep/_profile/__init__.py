"""What the user laid down: finding it in messages, linking corrections, choosing and writing it."""

from turnkeep._profile.choosing import chosen, in_force, room
from turnkeep._profile.finding import statements
from turnkeep._profile.items import Item
from turnkeep._profile.linking import linked
from turnkeep._profile.writing import line, written

__all__ = ["Item", "chosen", "in_force", "line", "linked", "room", "statements", "written"]
