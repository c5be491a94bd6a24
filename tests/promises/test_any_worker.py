"""Each step goes to a warm or a cold worker at random, and nobody can tell from the answers."""

import random

import pytest

from tests.recall.conversations import contents, elsewhere
from tests.support.chat import assistant, calls, result, user
from turnkeep import CompactMemory, search_sessions
from turnkeep.stores import InMemoryStore

SCOPE = {"user": "u7"}
THINGS = ["sofa", "kayak", "piano", "boiler", "passport", "printer", "车", "ключ", "lamp", "tent"]
PLACES = ["attic", "Hamburg", "garage", "Porto", "office", "cellar", "Oslo"]


def request(rng):
    thing, place, code = rng.choice(THINGS), rng.choice(PLACES), f"K{rng.randrange(60)}-7"
    return rng.choice(
        [
            f"The {thing} with tag {code} is in {place}. " + "It has been there a while. " * 3,
            f"Where is the {thing}?",
            f"What did I say about {code}?",
            f"Actually, put the {thing} in {place} instead.",
            f"I live in {place}.",
            f"We moved to {place} last week.",
            "Thanks!",
        ]
    )


def random_step(rng, memory):
    """The name of a method and its arguments, which suit the session as it stands."""
    refs = [item.ref for item in memory.history(12)]
    chance, call = rng.random(), f"call{rng.randrange(10**6)}"
    if refs and chance < 0.09:
        return rng.choice(["rewind", "rewind", "erase"]), [rng.choice(refs)]
    if chance < 0.1:
        return "restart", []
    if chance < 0.2:
        output = f"{rng.choice(THINGS)} seen near {rng.choice(PLACES)}\n" * rng.choice([1, 60])
        return "add", [calls(call), result(call, output)]
    if chance < 0.3:
        return "add", [each for _ in range(8) for each in (user(request(rng)), assistant("Yes."))]
    return "add", [user(request(rng)) if chance < 0.75 else assistant("I have made a note.")]


def letters(texts):
    return [[text.count(letter) for letter in "aeiokpst"] for text in texts]


@pytest.mark.parametrize(
    ("seed", "settings"),
    [(0, {}), (2, {"recall": "scope"}), (4, {"embedder": letters})],
)
def test_any_mix_of_workers_answers_as_one_warm_worker_does(seed, settings, monkeypatch):
    rng, now, recalls = random.Random(seed), 1.9e9, 0
    monkeypatch.setattr("time.time", lambda: now)
    alone, shared = InMemoryStore(), InMemoryStore()
    warm = [elsewhere(shared), elsewhere(shared)]

    def any_worker():
        return rng.choice([*warm, elsewhere(shared), elsewhere(shared)])

    def memory(store, session):
        return CompactMemory(session, store=store, scope=SCOPE, max_tokens=1500, **settings)

    for _ in range(90):
        now += 600
        session = rng.choice("aab" if "recall" in settings else "a")
        one = memory(alone, session)
        method, arguments = random_step(rng, one)
        for each in one, memory(any_worker(), session):
            getattr(each, method)(*arguments)
            each.flush()

        query, stored = request(rng), contents(shared)
        view, hits = one.view(query=query), one.search(query)
        assert memory(any_worker(), session).view(query=query) == view
        assert memory(any_worker(), session).search(query) == hits
        found = search_sessions(alone, query, scope=SCOPE)
        assert search_sessions(any_worker(), query, scope=SCOPE) == found
        assert contents(shared) == stored
        recalls += any("earlier passages" in message.text for message in view)
    assert recalls > 10
