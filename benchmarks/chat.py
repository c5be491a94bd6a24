"""Endless conversations to time: a user's message, the assistant's, and so on."""

import json
import random
import re
from collections.abc import Iterator
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

from benchmarks.phrases import ASSISTANT, USER, WORDS
from turnkeep import InputError
from turnkeep.cli.importers import conversations

Chat = list[dict[str, Any]]

_TURNS_A_TOPIC = 6
_CHARS = {"user": (50, 260), "assistant": (90, 400)}


def generated(seed: int = 0) -> Iterator[dict[str, str]]:
    """Support chat that stays on one customer and order for some turns, then moves on."""
    rng = random.Random(seed)
    while True:
        topic = _topic(rng)
        for _ in range(rng.randint(1, _TURNS_A_TOPIC)):
            for role, sentences in ("user", USER), ("assistant", ASSISTANT):
                text, length = "", rng.randint(*_CHARS[role])
                for sentence in rng.sample(sentences, 12):
                    text += " " + _filled(sentence, topic, rng)
                    if len(text) >= length:
                        break
                yield {"role": role, "content": text.strip()}


def from_file(path: Path) -> Iterator[dict[str, str]]:
    """The requests and replies in any file that `turnkeep replay` reads, over and over."""
    try:
        found = conversations.read(path.read_bytes())
    except InputError as error:
        raise ValueError(f"{path}: {error}") from None
    said = [
        {"role": message.role, "content": message.text}
        for conversation in found
        for message in conversation.messages
        if message.role in _CHARS and message.text
    ]
    turns = [pair for pair in pairwise(said) if [m["role"] for m in pair] == ["user", "assistant"]]
    if not turns:
        raise ValueError(f"{path}: no user message in it is followed by an assistant's text")
    return cycle(message for turn in turns for message in turn)


def tool_call(
    call_id: str, name: str, arguments: object, text: str | None = None
) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": text, "tool_calls": [call]}


def tool_result(call_id: str, output: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": output}


def _topic(rng: random.Random) -> dict[str, str]:
    def name() -> str:
        return "".join(rng.choices(WORDS["syllable"], k=rng.randint(2, 3))).title()

    first, last = name(), name()
    return {
        "name": f"{first} {last}",
        "email": f"{first}.{last}@example.com".lower(),
        "street": f"{rng.randint(1, 400)} {name()} Road",
        "item": f"{rng.choice(WORDS['kind'])} {rng.choice(WORDS['thing'])}",
        "order": f"ORD-{rng.randrange(10**6):06}",
        "ticket": f"{rng.getrandbits(32):08x}",
    }


def _filled(sentence: str, topic: dict[str, str], rng: random.Random) -> str:
    def value(slot: re.Match[str]) -> str:
        match slot[1]:
            case "n":
                return str(rng.randint(2, 28))
            case "price":
                return f"${rng.uniform(4, 900):.2f}"
            case name:
                return topic.get(name) or rng.choice(WORDS[name])

    return re.sub(r"\{(\w+)\}", value, sentence)
