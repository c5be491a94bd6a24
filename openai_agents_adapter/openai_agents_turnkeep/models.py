"""The SDK's models, for a memory's own use."""

from collections.abc import Awaitable, Callable

from agents import Agent, Model, RunConfig, Runner

from turnkeep import InputError, SummaryRequest


def summarizer(model: Model | str) -> Callable[[SummaryRequest], Awaitable[str]]:
    """For `CompactMemory(summarizer=summarizer(model))`, with a model or a name for one."""
    if not isinstance(model, Model | str):
        raise InputError(f"model must be a Model or a name, not {type(model).__name__}")
    agent = Agent[None](name="Summarizer", model=model)

    async def summarize(request: SummaryRequest) -> str:
        # A trace would export the conversation, also from a run that has turned tracing off.
        config = RunConfig(tracing_disabled=True)
        return str((await Runner.run(agent, request.prompt, run_config=config)).final_output)

    return summarize
