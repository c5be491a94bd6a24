"""Scores a memory's views of recorded runs. docs/performance.md defines each figure."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from benchmarks import tokens
from benchmarks.chat import Chat
from benchmarks.datasets import Conversation

Step = Callable[[Chat], Chat]
"""Gives a memory the new messages, and returns its view."""

# Beside the price of an uncached token, as Anthropic and OpenAI charge.
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25
_LEAST_CACHED_TOKENS = 1024
_SHORTEST_FACT = 4
_LABEL_REACH = 200
_REQUEST_OPENING = 40
_RECENT_REQUESTS = 10

_count = cache(tokens.count)


class Item(NamedTuple):
    """What a model is given of one message."""

    role: str
    texts: tuple[str, ...]
    call_ids: tuple[str, ...]
    answers: str | None

    @classmethod
    def of(cls, message: dict[str, Any]) -> "Item":
        content, calls = message.get("content") or "", message.get("tool_calls") or []
        texts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        texts += [call["function"][field] for call in calls for field in ("name", "arguments")]
        call_ids = tuple(call["id"] for call in calls)
        return cls(message["role"], tuple(texts), call_ids, message.get("tool_call_id"))


@dataclass
class Views(ABC):
    """What every score counts."""

    views: int = 0
    invalid: int = 0
    over_budget: int = 0
    tokens: int = 0
    tokens_cached: int = 0
    """Those in an unchanged prefix, however short."""
    paid: float = 0

    @property
    def billed(self) -> float:
        """The mean tokens paid for in a call."""
        return self.paid / max(self.views, 1)

    @abstractmethod
    def replay(self, conversation: Conversation, step: Step, budget: int) -> None:
        """Add the views that a memory gives of one conversation."""

    def add_view(self, view: list[Item], previous: list[Item], request: Item, budget: int) -> None:
        self.views += 1
        self.invalid += not is_valid(view, request)
        self.over_budget += size(view) > budget
        self.tokens += size(view)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(view, previous, strict=False))
        unchanged = size([item for item, _ in same])
        self.tokens_cached += unchanged
        self.paid += price(size(view), unchanged)


@dataclass
class SupportScore(Views):
    facts: int = 0
    facts_kept: int = 0
    facts_labelled: int = 0
    user_words: int = 0
    user_words_kept: int = 0

    def replay(self, conversation: Conversation, step: Step, budget: int) -> None:
        """Ask for a view before each reply, and score it if the history no longer fits."""
        run = conversation.messages
        items = [Item.of(message) for message in run]
        given, view = 0, list[Item]()
        for at in (at for at, item in enumerate(items) if item.role == "assistant"):
            previous, view = view, [Item.of(message) for message in step(run[given:at])]
            given, history = at, items[:at]
            if size(history) > budget:
                requests = [item for item in history if item.role == "user"]
                self.add_view(view, previous, requests[-1], budget)
                self._add_words(view, requests)
                self._add_facts(view, run[at], history)

    def _add_words(self, view: list[Item], requests: list[Item]) -> None:
        said = _words(requests[-_RECENT_REQUESTS:])
        self.user_words += len(said)
        self.user_words_kept += len(said & _words(view))

    def _add_facts(self, view: list[Item], reply: dict[str, Any], history: list[Item]) -> None:
        earlier, shown = _texts(history), _texts(view)
        for value, key in _arguments(reply).items():
            if sources := {text for text in earlier if value in text}:
                labels = {key}.union(*(_labels(value, text) for text in sources))
                holders = {text for text in shown if value in text}
                self.facts += 1
                self.facts_kept += bool(holders)
                self.facts_labelled += any(
                    text in sources or _follows_a_label(value, labels, text) for text in holders
                )


def size(items: Sequence[Item]) -> int:
    return sum(tokens.PER_MESSAGE + sum(map(_count, item.texts)) for item in items)


def price(total: int, unchanged: int) -> float:
    """Return what a request costs in uncached tokens, if it begins as the last one did."""
    if total < _LEAST_CACHED_TOKENS:
        return total
    read = unchanged if unchanged >= _LEAST_CACHED_TOKENS else 0
    return _READ_PRICE * read + _WRITE_PRICE * (total - read)


def is_valid(view: list[Item], request: Item) -> bool:
    body = list(dropwhile(lambda item: item.role == "system", view))
    unanswered: list[str | None] = []
    for item in body:
        if item.role == "tool" and item.answers in unanswered:
            unanswered.remove(item.answers)
        elif unanswered or item.role in ("tool", "system"):
            return False
        else:
            unanswered = list(item.call_ids)
    asked = _texts([item for item in body if item.role == "user"])
    has_request = any(request.texts[0][:_REQUEST_OPENING] in text for text in asked)
    return has_request and body[0].role == "user" and not unanswered


def _texts(items: Sequence[Item]) -> set[str]:
    return {text for item in items for text in item.texts}


def _words(items: Sequence[Item]) -> set[str]:
    return set(re.findall(r"\w{4,}", " ".join(_texts(items))))


def _arguments(reply: dict[str, Any]) -> dict[str, str]:
    """The strings that a reply passes to tools, each with its key."""
    calls = reply.get("tool_calls") or []
    pairs = [pair for call in calls for pair in json_strings(call["function"]["arguments"])]
    keys = {key for key, _ in pairs}
    return {
        value: key
        for key, value in pairs
        if key and value not in keys and len(value) >= _SHORTEST_FACT
    }


def _labels(value: str, text: str) -> set[str]:
    """What says what the value is: its keys in JSON, or the words before it in prose."""
    if pairs := json_strings(text):
        return {key for key, string in pairs if key and value in string}
    return set(re.findall(rf"(\w\w+)\W+{re.escape(value)}", text))


def _follows_a_label(value: str, labels: set[str], text: str) -> bool:
    starts = (found.start() for found in re.finditer(re.escape(value), text))
    return any(label in text[:start][-_LABEL_REACH:] for start in starts for label in labels)


@cache
def json_strings(text: str) -> list[tuple[str, str]]:
    """(key above, string) for all strings in a JSON text. Keys count: they are often ids."""

    def under(key: str, value: object) -> Iterator[tuple[str, str]]:
        match value:
            case str():
                yield key, value
            case list():
                yield from (pair for element in value for pair in under(key, element))
            case dict():
                for inner, element in value.items():
                    yield from [(key, inner), *under(inner, element)]

    try:
        return list(under("", json.loads(text)))
    except ValueError:
        return []
