"""The sessions in the samples of release 0.2.0: how each is opened, and what is asked of it."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from turnkeep import BufferMemory, CompactMemory, TurnMemory, WindowMemory

SAMPLES = Path(__file__).parent / "release_0_2"
LIMIT = 700
SCOPE = {"tenant": "é", "user": 7}
TOPICS = [("bicycle", "velocipede"), ("beans", "legumes"), ("concert", "recital")]


def embed(texts):
    """One dimension for each topic, so that only a vector links a word to its synonym."""
    return [[0.1, *(sum(map(text.count, words)) for words in TOPICS)] for text in texts]


# Call one with `store=`.
SESSIONS = {
    "support": partial(CompactMemory, "support/1", scope=SCOPE, max_tokens=LIMIT),
    "sibling": partial(CompactMemory, "sibling", scope=SCOPE, max_tokens=LIMIT, recall="scope"),
    "edited": partial(CompactMemory, "edited", max_tokens=LIMIT),
    "summarized": partial(CompactMemory, "summarized", max_tokens=LIMIT),
    "embedded": partial(CompactMemory, "embedded", max_tokens=LIMIT, embedder=embed),
    "task": partial(CompactMemory, "task", key="worker", max_tokens=LIMIT),
    "buffer": partial(BufferMemory, "shared", pairs=2),
    "window": partial(WindowMemory, "shared", pairs=1, ttl=timedelta(days=20 * 365)),
    "turns": partial(TurnMemory, "shared", turns=3, chars_per_turn=80),
}

# Each of these words is in one message of its session's branch.
QUERIES = {
    "support": ["heron", "gasket", "ORD-7731"],
    "sibling": ["kiosk"],
    "edited": ["Tromsø"],
    "summarized": ["Lisbon"],
    "embedded": ["bicycle"],
    "task": ["audit", "SKU-340"],
    "buffer": ["kestrel"],
    "window": ["kestrel"],
    "turns": ["kestrel"],
}


def as_data(message):
    parts = [{"type": p.type, **p.model_dump(exclude_defaults=True)} for p in message.parts]
    return message.model_dump(exclude_defaults=True) | {"parts": parts}


def answers_of(name, store):
    """All that a later release must give exactly as this one did, as JSON data."""
    memory = SESSIONS[name](store=store)
    stats = memory.stats()
    return {
        "transcript": list(map(as_data, memory.transcript())),
        "history": [
            [each.ref, each.message.text, each.metadata, each.pinned, each.erased]
            for each in memory.history(limit=1000)
        ],
        "metadata": memory.metadata(),
        "messages": stats.messages,
        "folds": stats.folds,
        "expires_on": stats.expires_at and stats.expires_at.date().isoformat(),
        "search": {query: memory.search(query)[0].ref for query in QUERIES[name]},
    }


def times_of(name, store):
    """These differ from store to store."""
    history = SESSIONS[name](store=store).history(limit=1000)
    return " ".join(f"{each.created_at.timestamp():.3f}" for each in history)
