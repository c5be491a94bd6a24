"""turnkeep's memories in Pydantic AI's agents. docs/pydantic-ai.md is the manual."""

from turnkeep.errors import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai_turnkeep.capability import TurnkeepCapability
    from pydantic_ai_turnkeep.messages import history, import_messages
    from pydantic_ai_turnkeep.models import summarizer

__all__ = ["TurnkeepCapability", "history", "import_messages", "summarizer"]
