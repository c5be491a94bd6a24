"""The names of the tools through which an agent reads its own memory."""

MEMORY_TOOLS = ("inspect_memory", "search_memory", "expand_memory")
