"""Recorded conversations, as their authors publish them or as JSON Lines of one's own."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import agent_logs
from benchmarks.chat import Chat

_LOCOMO_SAMPLES = {"conv-26", "conv-30", "conv-41"}
_UNANSWERABLE = 5  # LoCoMo's adversarial category


class Question(NamedTuple):
    text: str
    answer: str
    evidence: set[int]
    """The places of the messages that answer it."""


class Conversation(NamedTuple):
    id: str
    messages: Chat
    """Without system prompts, which are not history."""
    questions: list[Question]


@dataclass(frozen=True)
class Corpus:
    title: str
    conversations: list[Conversation] = field(compare=False)

    def sample(self, one_in: int, most_messages: int | None = None) -> "Corpus":
        """Evenly spaced conversations, each cut to its first messages."""
        taken = [c._replace(messages=c.messages[:most_messages]) for c in self.conversations]
        return replace(self, title=f"{self.title}, sample", conversations=taken[::one_in])


class Source(NamedTuple):
    title: str
    option: str
    published_as: str


SUPPORT = Source("Support", "tau-bench", "tau-bench's gpt-4o-airline.json")
SHORT_CODING = Source("Short coding", "short-coding", "mini-swe-agent's trajectories")
LONG_CODING = Source("Long coding", "long-coding", "the session logs of pi or OpenAgents")
RESEARCH = Source("Web research", "research", "Who&When's logs of Magentic-One")
FRIENDS = Source("Chats between friends", "locomo", "locomo10.json")
ASSISTANT = Source("Chats with an assistant", "longmemeval", "LongMemEval's questions")
RULES = Source("Coding rules", "memorycode", "an extract of MemoryCode")
TASTES = Source("Changing tastes", "memora", "an extract of Memora")
SOURCES = SUPPORT, SHORT_CODING, LONG_CODING, RESEARCH, FRIENDS, ASSISTANT, RULES, TASTES


def read(path: Path) -> list[Conversation]:
    """The conversations in a file, or in the JSON files of a folder in the order of their names."""
    if path.is_dir():
        return [each for file in sorted(path.glob("*.json*")) for each in read(file)]
    try:
        conversations = list(_conversations(path.stem, _records(path)))
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} holds neither a data set that benchmarks/README.md lists nor JSON Lines of"
            f" {{id, messages, questions}}: {type(error).__name__}: {error}"
        ) from None
    return [
        each if each.questions else each._replace(messages=_without_system(each.messages))
        for each in conversations
    ]


def _without_system(messages: Chat) -> Chat:
    return [message for message in messages if message["role"] != "system"]


def _records(path: Path) -> list[Any]:
    text = path.read_text(encoding="utf-8-sig")
    try:
        whole = json.loads(text)
    except ValueError:
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return whole if isinstance(whole, list) else [whole]


def _conversations(name: str, records: list[Any]) -> Iterator[Conversation]:
    if "type" in records[0]:  # the events of one session
        is_pi = records[0]["type"] == "session"
        recast: Callable[..., Chat] = agent_logs.from_pi if is_pi else agent_logs.from_openagents
        yield Conversation(name, recast(records), [])
        return
    for number, record in enumerate(records):
        if "traj" in record:
            if record["task_id"] % 2 == 0:
                yield Conversation(str(record["task_id"]), record["traj"], [])
        elif "qa" in record:
            if record["sample_id"] in _LOCOMO_SAMPLES:
                yield _from_locomo(record)
        elif "haystack_sessions" in record:
            yield _from_longmemeval(record)
        elif "history" in record:
            yield Conversation(name, agent_logs.from_magentic_one(record), [])
        elif "info" in record:
            yield Conversation(
                name.removesuffix(".traj"), agent_logs.from_mini_swe_agent(record), []
            )
        else:
            questions = [_question(q, set(q["evidence"])) for q in record.get("questions", [])]
            yield Conversation(str(record.get("id", number)), record["messages"], questions)


def _question(fields: dict[str, Any], evidence: set[int]) -> Question:
    return Question(fields["question"], str(fields.get("answer", "")), evidence)


def _from_locomo(sample: dict[str, Any]) -> Conversation:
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
        _question(each, {places[id_] for id_ in each["evidence"] if id_ in places})
        for each in sample["qa"]
        if each["category"] != _UNANSWERABLE
    ]
    return Conversation(sample["sample_id"], messages, [q for q in questions if q.evidence])


def _from_longmemeval(record: dict[str, Any]) -> Conversation:
    """Its sessions run together, and the first message of each opens with the session's date."""
    messages: Chat = []
    evidence = set()
    for date, session in zip(record["haystack_dates"], record["haystack_sessions"], strict=True):
        for number, turn in enumerate(session):
            if turn.get("has_answer"):
                evidence.add(len(messages))
            text = turn["content"] if number else f"[{date}] {turn['content']}"
            messages.append({"role": turn["role"], "content": text})
    questions = [_question(record, evidence)] if evidence else []
    return Conversation(record["question_id"], messages, questions)
