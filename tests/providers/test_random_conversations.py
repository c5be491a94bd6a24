"""Each provider's rules hold over random conversations, whatever breaks their views."""

import os

from hypothesis import given
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.chat import assistant, result, system, tokens, user
from tests.support.promises import KINDS
from tests.support.provider import Reply, call
from tests.support.provider_apis import ChatCompletions, Messages, Responses
from tests.support.provider_rules import blocks_of
from turnkeep import BudgetError, CompactMemory
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_openai, to_responses
from turnkeep.integration import Limits, MemoryTools, with_limits


def _claude(model, *, names_model):
    def read(reply):
        return from_anthropic([reply if names_model else _role_and_content(reply)])

    return Messages, lambda view: {"model": model, **to_anthropic(view)}, read


def _role_and_content(reply):
    return {"role": reply["role"], "content": reply["content"]}


# The API, the request for a view, and the messages for a response.
PROVIDERS = {
    **{
        f"{model} {known}": _claude(model, names_model=known != "unnamed")
        for model in ("claude-opus-5-5", "claude-sonnet-4-5")
        for known in ("declared", "named", "unnamed")
    },
    "deepseek": (
        ChatCompletions,
        lambda view: {"model": "deepseek-v4-pro", "messages": to_openai(view), "tools": [{}]},
        lambda completion: [completion["choices"][0]["message"]],
    ),
    "mistral-small declared": (
        ChatCompletions,
        lambda view: {"model": "mistral-small", "messages": to_openai(view)},
        lambda completion: [completion],
    ),
    **dict.fromkeys(
        ["gpt-5 declared", "gpt-5 named"],
        (Responses, lambda view: {"model": "gpt-5", "input": to_responses(view)}, from_responses),
    ),
}

_words = st.integers(1, 4).map(lambda size: "The ledger is long. " * size**3)
_perhaps = st.just("") | _words
_BREAKS = [*["none"] * 5, "expand", "pin", "erase", "rewind", "worker", "narrow"]
_BREAKS += ["system", "instruction", "tool change"]
_FEATURES = ["none", "citation", "toolset", "compaction", *["async", "late result", "code"] * 2]
_INSTRUCTIONS = ["Be terse.", "Never give refunds.", "Answer in German."]
_step = st.fixed_dictionaries(
    {
        "text": _perhaps,
        "thinking": _words | _perhaps,
        "searched": _perhaps,
        "outputs": st.lists(_words, max_size=2),
        "feature": st.sampled_from(_FEATURES),
        "then": st.sampled_from(_BREAKS),
        "which": st.integers(0, 50),
    }
)
_turn = st.tuples(
    _words, st.sampled_from([False, False, True]), st.booleans(), st.lists(_step, max_size=4)
)
_memory = st.sampled_from(list(KINDS)).flatmap(
    lambda kind: st.tuples(st.just(kind), strategies.limits[kind])
)


class Conversation:
    def __init__(self, provider, kind, limits):
        make_api, self.request_for, self.read = PROVIDERS[provider]
        self.api, self.limit = make_api(), limits.get("max_tokens")
        self.is_claude, self.is_responses = make_api is Messages, make_api is Responses
        self.model = provider.split()[0] if provider.endswith(" declared") else None
        self.takes_system = provider.startswith("claude-opus")
        session = os.urandom(6).hex()
        self.open = lambda: KINDS[kind](session, **limits)
        self.memory, self.window, self.replies = self.open(), None, 0
        self.erased, self.running, self.code = set(), [], None

    def ask(self, request, is_private, has_document):
        self.code, content = None, request
        if has_document and self.is_claude:
            source = {"type": "text", "media_type": "text/plain", "data": f"Page {self.replies}."}
            content = [{"type": "document", "source": source}, {"type": "text", "text": request}]
        [message] = from_anthropic(user(content)) if self.is_claude else [user(content)]
        self.memory.add(message, stored_as="[private]" if is_private else None)

    def step(self, text, thinking, searched, outputs, feature, then, which):
        view = with_limits(self.memory, Limits(model=self.model)).view(window=self.window)
        assert self.limit is None or tokens(view) <= min(self.limit, self.window or self.limit)
        self.api.check(request := self.request_for(view))
        self.replies += 1
        calls = [call("read", page=output) for output in outputs]
        text = f"{self.replies}. {text}" if text or not calls else ""
        reply = Reply(text, calls, thinking, searched)
        if self.is_claude:
            self._use_feature(feature, reply, request)
        elif self.is_responses and feature == "async" and calls:
            calls[0]["fields"] = {"async": True}
        self.memory.add(*self.read(self.api.answer(request, reply, 11)))
        if feature == "late result" and self.running:
            self._add_result(self.running.pop(0), "Finished.")
        for each, output in zip(calls, outputs, strict=True):
            is_async = feature == "async" and each is calls[0]
            if is_async and (self.is_claude or self.is_responses):
                self.running.append(each["id"])
            if is_async and self.is_claude:
                self._add_result(each["id"], output, status="running")
            elif not (is_async and self.is_responses):
                self.memory.add(result(each["id"], output))
        if feature == "compaction" and self.is_claude and not self.code:
            block = {"type": "compaction", "content": "All so far.", "signature": "c2ln"}
            self.memory.add(*from_anthropic(assistant([block])), user("Go on."))
        self._break(then, which)

    def _use_feature(self, feature, reply, request):
        """Code that Claude runs calls tools, and has its own result in a later reply."""
        blocks = [block for each in request["messages"] for block in blocks_of(each["content"])]
        if not any(block.get("id") == self.code for block in blocks if self.code):
            self.code = None
        if self.code and not (feature == "code" and reply.calls):
            done = {"type": "code_execution_tool_result", "content": {"stdout": "Done."}}
            reply.blocks.append(done | {"tool_use_id": self.code})
            self.code = None
        if feature == "code" and not self.code:
            self.code = f"srvtoolu_code{self.replies}"
            named = {"id": self.code, "name": "code_execution", "input": {"code": "read()"}}
            reply.blocks.append({"type": "server_tool_use", **named})
        caller = {"type": "code_execution_20260120", "tool_id": self.code}
        fields = {"code": {"caller": caller}, "toolset": {"toolset_name": "books"}}
        for each in reply.calls:
            each["fields"] = fields.get(feature, {})
        documents = [block["source"]["data"] for block in blocks if block["type"] == "document"]
        if documents and feature in ("none", "citation"):
            cited = {"cited_text": documents[-1], "document_index": len(documents) - 1}
            citations = [{"type": "char_location", **cited}]
            reply.blocks.append({"type": "text", "text": "It says so.", "citations": citations})

    def _add_result(self, call_id, output, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output, **fields}
        self.memory.add(*from_anthropic(user([block])) if fields else [result(call_id, output)])

    def _break(self, how, which):
        memory = self.memory
        history = [item for item in memory.history() if item.ref not in self.erased]
        ref = history[which % len(history)].ref
        self.window = 600 if how == "narrow" else None
        if how == "expand" and isinstance(memory, CompactMemory):
            MemoryTools(memory).expand_memory(ref)
        elif how == "pin":
            memory.pin(ref)
        elif how == "erase":
            memory.erase(ref)
            self.erased.add(ref)
        elif how == "rewind":
            memory.rewind(ref)
            memory.add(user("Start from here."))
        elif how == "instruction":
            memory.add(*from_anthropic(system(_INSTRUCTIONS[which % len(_INSTRUCTIONS)])))
        elif how == "tool change" and self.takes_system:
            removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "pay"}}
            memory.add(*from_anthropic(system([removal])))
        elif how == "system":
            memory.add({"role": "system", "content": f"Follow rule {which}."})
        elif how == "worker":
            self.memory = self.open()


@strategies.seeded(200)
@given(st.sampled_from(list(PROVIDERS)), _memory, st.lists(_turn, min_size=2, max_size=6))
def test_no_provider_refuses_a_view(provider, memory, turns):
    conversation = Conversation(provider, *memory)
    try:
        for *request, steps in turns:
            conversation.ask(*request)
            for step in steps:
                conversation.step(**step)
                if not step["outputs"]:
                    break
    except BudgetError:
        _, limits = memory
        assert limits.get("max_tokens", 0) < 500
        assert limits.get("turns", 1) * limits.get("chars_per_turn", 1) < 30
