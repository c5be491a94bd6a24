"""turnkeep's memories in the OpenAI Agents SDK. docs/openai-agents.md is the manual."""

from turnkeep.errors import needs_extra

with needs_extra("openai-agents"):
    from openai_agents_turnkeep.models import summarizer
    from openai_agents_turnkeep.session import TurnkeepSession
    from openai_agents_turnkeep.tools import memory_tools

__all__ = ["TurnkeepSession", "memory_tools", "summarizer"]
