"""Moved to message.py."""

from turnkeep._messages.message import detached as detached
