"""tau-bench and LoCoMo as their authors publish them, or JSON Lines of one's own."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.chat import Chat

_LOCOMO_SAMPLES = {"conv-26", "conv-30", "conv-41"}
_UNANSWERABLE = 5  # LoCoMo's adversarial category


class Question(NamedTuple):
    text: str
    evidence: set[int]
    """The places of the messages that answer it."""


class LongChat(NamedTuple):
    messages: Chat
    questions: list[Question]


def agent_runs(path: Path) -> list[Chat]:
    """Of tau-bench, the even tasks. System prompts are left out: they are not history."""
    with _records(path, "tau-bench's trajectories") as records:
        runs = [
            record["traj"] if "traj" in record else record["messages"]
            for record in records
            if "traj" not in record or record["task_id"] % 2 == 0
        ]
        return [[message for message in run if message["role"] != "system"] for run in runs]


def long_chats(path: Path) -> list[LongChat]:
    """Of LoCoMo, three conversations."""
    with _records(path, "LoCoMo's conversations") as records:
        return [
            _from_locomo(record) if "qa" in record else _from_line(record)
            for record in records
            if "qa" not in record or record["sample_id"] in _LOCOMO_SAMPLES
        ]


def _from_line(record: dict[str, Any]) -> LongChat:
    questions = [Question(each["question"], set(each["evidence"])) for each in record["questions"]]
    return LongChat(record["messages"], questions)


def _from_locomo(sample: dict[str, Any]) -> LongChat:
    sessions = {
        int(numbered[1]): turns
        for name, turns in sample["conversation"].items()
        if (numbered := re.fullmatch(r"session_(\d+)", name))
    }
    turns = [turn for number in sorted(sessions) for turn in sessions[number]]
    messages = [
        {
            "role": "user" if turn["speaker"] == turns[0]["speaker"] else "assistant",
            "content": f"{turn['speaker']}: {turn['text']}",
        }
        for turn in turns
    ]
    places = {turn["dia_id"]: place for place, turn in enumerate(turns)}
    questions = [
        Question(each["question"], {places[id_] for id_ in each["evidence"] if id_ in places})
        for each in sample["qa"]
        if each["category"] != _UNANSWERABLE
    ]
    return LongChat(messages, [question for question in questions if question.evidence])


@contextmanager
def _records(path: Path, expected: str) -> Iterator[list[Any]]:
    try:
        data = path.read_text(encoding="utf-8-sig").strip()
        lines = (json.loads(line) for line in data.split("\n") if line.strip())
        yield json.loads(data) if data.startswith("[") else list(lines)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} holds neither {expected} nor JSON Lines of {{id, messages, questions}}:"
            f" {type(error).__name__}: {error}"
        ) from None
