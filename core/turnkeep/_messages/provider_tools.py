"""Moved to references.py."""

from turnkeep._messages.references import replace_linked as replace_linked
