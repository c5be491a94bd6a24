"""Two writers do anything to two sessions of one user, beside a model that is just a list."""

import time
from dataclasses import dataclass
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support import strategies
from tests.support.chat import all_text, assert_valid, assistant, small_talk, tokens, user
from turnkeep import CompactMemory
from turnkeep.stores import InMemoryStore

TTL, LIMIT = 1000, 2000
RULES = [
    "Never phone me.",
    "I'm vegan.",
    "Always answer in German.",
    "My child is allergic to peanuts.",
    "Never use emojis.",
    "I work as a nurse.",
]

writers, sessions = st.integers(0, 1), st.sampled_from("ab")


class Worker:
    """A store object of its own on shared logs, so that it has its own caches."""

    def __init__(self, store):
        for name in ("append", "read", "delete", "keys", "prune", "replace"):
            setattr(self, name, getattr(store, name))


@dataclass
class Said:
    text: str
    session: str
    ref: str | None
    """None for a note."""


class User(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = time.time()
        self.clock = mock.patch("time.time", lambda: self.now)
        self.clock.start()
        self.store = InMemoryStore()
        self.workers = [Worker(self.store), Worker(self.store)]
        self.in_force, self.removed, self.last_write = [], set(), {}
        self.unused = [*RULES, *(f"Customer number {n}" for n in range(100, 140))]

    def teardown(self):
        self.clock.stop()

    def memory(self, writer, session):
        self.now += 0.01
        store, scope = self.workers[writer], {"user": "u7"}
        return CompactMemory(
            session, store=store, scope=scope, profile="scope", max_tokens=LIMIT, ttl=TTL
        )

    def remove(self, is_gone):
        self.removed |= {said.text for said in self.in_force if is_gone(said)}
        self.in_force = [said for said in self.in_force if not is_gone(said)]

    def users_items(self):
        return [said for said in self.in_force if said.ref]

    @precondition(lambda self: self.unused[0] in RULES)
    @rule(writer=writers, session=sessions)
    def lay_down(self, writer, session):
        text = self.unused.pop(0)
        ref, _ = self.memory(writer, session).add(user(text), assistant("Noted."))
        self.in_force.append(Said(text, session, ref))
        self.last_write[session] = self.now

    @precondition(lambda self: len(self.in_force) < 10)
    @rule(writer=writers, session=sessions)
    def remember(self, writer, session):
        self.memory(writer, session).remember(text := self.unused.pop())
        self.in_force.append(Said(text, session, None))
        self.last_write.setdefault(session, self.now)

    @rule(writer=writers, session=sessions, turns=st.sampled_from([1, 50]))
    def chat(self, writer, session, turns):
        self.memory(writer, session).add(*small_talk(turns))
        self.last_write[session] = self.now

    @rule(writer=writers, session=sessions)
    def ask(self, writer, session):
        memory = self.memory(writer, session)
        memory.add(user("What next?"))
        self.assert_view(memory)
        self.memory(1 - writer, session).add(assistant("Let me see."))
        self.last_write[session] = self.now

    @precondition(lambda self: self.in_force)
    @rule(writer=writers, session=sessions, data=st.data())
    def forget(self, writer, session, data):
        said, memory = data.draw(st.sampled_from(self.in_force)), self.memory(writer, session)
        memory.forget(next(item.id for item in memory.profile() if item.text == said.text))
        self.remove(lambda each: each is said)

    @precondition(users_items)
    @rule(writer=writers, data=st.data())
    def erase(self, writer, data):
        said = data.draw(st.sampled_from(self.users_items()))
        self.memory(writer, said.session).erase(said.ref)
        self.remove(lambda each: each is said)

    @precondition(users_items)
    @rule(writer=writers, data=st.data())
    def rewind(self, writer, data):
        said = data.draw(st.sampled_from(self.users_items()))
        self.memory(writer, said.session).rewind(said.ref)
        later = self.in_force[self.in_force.index(said) :]
        self.remove(lambda each: each in later and each.ref and each.session == said.session)

    @precondition(lambda self: len(self.in_force) > 3)
    @rule(writer=writers, session=sessions)
    def clear(self, writer, session):
        self.memory(writer, session).clear()
        self.end(session)

    @rule(seconds=st.sampled_from([10, 600]))
    def let_time_pass(self, seconds):
        self.now += seconds
        for session, written in [*self.last_write.items()]:
            if self.now >= written + TTL:
                self.end(session)

    def end(self, session):
        self.last_write.pop(session, None)
        self.remove(lambda each: each.session == session)

    def assert_view(self, memory):
        view = memory.view()
        assert_valid(view)
        assert tokens(view) <= LIMIT
        assert all(said.text in all_text(view) for said in self.in_force)
        # A forgotten message stays among the recent ones, so only turnkeep's own blocks count.
        blocks = [part.text for each in view for part in each.parts if part.text.startswith("[")]
        assert not any(text in block for text in self.removed for block in blocks)
        return view

    @invariant()
    def every_worker_shows_what_is_in_force(self):
        for session in "ab":
            memories = [self.memory(writer, session) for writer in (0, 1)]
            assert self.assert_view(memories[0]) == memories[1].view()
            listed = [(item.text, item.session_id, item.ref) for item in memories[1].profile()]
            assert listed == [(said.text, said.session, said.ref) for said in self.in_force]


TestUser = User.TestCase
TestUser.settings = strategies.seeded(12, stateful_step_count=20)
