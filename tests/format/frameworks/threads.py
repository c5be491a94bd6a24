"""The graphs whose threads a release has checkpointed. They use only what that release had."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from langchain_turnkeep import TurnkeepMiddleware, view_of
from turnkeep import CompactMemory

KINDS = ["agent", "short", "node", "view_of", "deep"]


@tool
def look_up(city: str) -> str:
    """Looks a city up."""
    return f"Rain in {city}"


def memory_for(kind):
    return CompactMemory(kind, store="chat.db", scope={"user": "ada"})


class Echo(BaseChatModel):
    thread: object

    @property
    def _llm_type(self):
        return "echo"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        self.thread.sent = [each.text for each in messages if each.type != "system"]
        text = "PIN" if "PIN" in messages[-1].text else messages[-1].text
        reply = AIMessage(f"On {text}")
        if text.startswith("Look up") and self.thread.kind != "view_of":
            asks = {"name": "look_up", "args": {"city": text[8:]}, "id": text[8:]}
            reply = AIMessage("", tool_calls=[asks])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Thread:
    def __init__(self, kind, saver):
        self.kind, self.config = kind, {"configurable": {"thread_id": kind}}
        model, keep = Echo(thread=self), 2 if kind == "short" else None
        keeps = TurnkeepMiddleware(lambda run: memory_for(kind), tools=False, keep_in_state=keep)

        def answer(state):
            reply = model.invoke(view_of(memory_for(kind), state["messages"]))
            view_of(memory_for(kind), [*state["messages"], reply])
            return {"messages": [reply]}

        if kind == "deep":
            from deepagents import create_deep_agent

            self.graph = create_deep_agent(model, [look_up], middleware=[keeps], checkpointer=saver)
        elif kind in ("agent", "short"):
            self.graph = create_agent(model, [look_up], middleware=[keeps], checkpointer=saver)
        else:
            node = (
                answer if kind == "view_of" else create_agent(model, [look_up], middleware=[keeps])
            )
            graph = StateGraph(MessagesState).add_node("only", node).add_edge(START, "only")
            self.graph = graph.compile(saver)

    @property
    def messages(self):
        return self.graph.get_state(self.config).values["messages"]

    def ask(self, request, config=None):
        """Run one turn, and return the texts that the model got."""
        self.graph.invoke({"messages": request}, config or self.config)
        return self.sent
