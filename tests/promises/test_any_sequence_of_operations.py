"""Two writers do anything in any order, beside a model of the session that is just a list."""

import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support import strategies
from tests.support.chat import all_text, dicts, user
from tests.support.promises import KINDS, assert_view_keeps_promises
from turnkeep import CompactMemory, InputError
from turnkeep.memories.base import session_of
from turnkeep.stores import SQLiteStore

TTL = 1000

writers = st.integers(0, 1)
kinds = st.sampled_from([*KINDS, "compact", "compact", "compact"])
openings = kinds.flatmap(
    lambda kind: st.tuples(st.just(kind), strategies.limits[kind], st.booleans())
)


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.now = self.last_write = time.time()
        self.clock = mock.patch("time.time", lambda: self.now)
        self.clock.start()
        self.memories, self.limits = {}, {}
        self.forget()

    def teardown(self):
        self.clock.stop()
        self.folder.cleanup()

    def forget(self):
        self.transcript, self.refs, self.needles = [], [], {}
        self.branch = []  # places in the transcript
        self.restarts = []  # places in the transcript at which views start
        self.pinned, self.erased, self.metadata = set(), set(), {}

    def stored(self, batch, refs):
        self.branch += range(len(self.transcript), len(self.transcript) + len(batch))
        self.transcript += batch
        self.refs += refs
        self.last_write = self.now

    def living(self):
        return [at for at in self.branch if at not in self.erased]

    @initialize(first=openings, second=openings)
    def open_both(self, first, second):
        self.reopen(0, first)
        self.reopen(1, second)

    @rule(writer=writers, opening=openings)
    def reopen(self, writer, opening):
        kind, limits, archives = opening
        archive = {"archive": Path(self.folder.name, "a")} if archives and kind == "compact" else {}
        store = SQLiteStore(Path(self.folder.name, "chat.db"))
        self.memories[writer] = KINDS[kind]("s", store=store, key="k", ttl=TTL, **limits, **archive)
        self.limits[writer] = limits

    @rule(writer=writers, batches=st.lists(strategies.batch, min_size=1, max_size=4))
    def add(self, writer, batches):
        for batch in batches:
            self.stored(batch, self.memories[writer].add(*batch))

    @rule(writer=writers)
    def add_something_to_find(self, writer):
        needle = f"needle{len(self.transcript)}x"
        self.needles[needle] = len(self.transcript)
        self.add(writer, [[user(f"Keep {needle} in mind")]])

    @rule(writer=writers, batch=strategies.batch)
    def restart(self, writer, batch):
        self.memories[writer].restart(*batch)
        self.restarts.append(len(self.transcript))
        page = self.memories[writer].history(len(batch)) if batch else []
        self.stored(batch, [item.ref for item in page])

    @precondition(lambda self: self.branch)
    @rule(writer=writers, data=st.data())
    def rewind(self, writer, data):
        at = data.draw(st.sampled_from(self.branch[::-1]))
        self.memories[writer].rewind(self.refs[at])
        self.branch = self.branch[: self.branch.index(at)]
        self.restarts = [start for start in self.restarts if start <= at]
        self.pinned &= set(self.branch)

    @precondition(lambda self: self.transcript)
    @rule(writer=writers, data=st.data())
    def erase(self, writer, data):
        at = data.draw(st.sampled_from(range(len(self.transcript))))
        self.memories[writer].erase(self.refs[at])
        [marker] = dicts(self.memories[writer].transcript()[at : at + 1])
        assert (marker["role"], marker["content"]) == (self.transcript[at]["role"], "[Erased]")
        self.transcript[at] = marker
        self.erased.add(at)
        self.pinned.discard(at)
        self.metadata.pop(at, None)

    @precondition(living)
    @rule(writer=writers, data=st.data(), name=st.sampled_from("ab"), value=st.integers(0, 9))
    def annotate(self, writer, data, name, value):
        at = data.draw(st.sampled_from(self.living()))
        self.memories[writer].annotate(self.refs[at], **{name: value})
        self.metadata.setdefault(at, {})[name] = value

    @precondition(living)
    @rule(writer=writers, data=st.data())
    def pin_or_unpin(self, writer, data):
        at, memory = data.draw(st.sampled_from(self.living())), self.memories[writer]
        (memory.unpin if at in self.pinned else memory.pin)(self.refs[at])
        self.pinned ^= {at}

    @precondition(lambda self: len(self.living()) < len(self.transcript))
    @rule(writer=writers, data=st.data(), method=st.sampled_from(["pin", "annotate"]))
    def name_a_message_that_is_gone(self, writer, data, method):
        at = data.draw(st.sampled_from(sorted({*range(len(self.refs))} - {*self.living()})))
        with pytest.raises(InputError, match=r"erased|abandoned"):
            getattr(self.memories[writer], method)(self.refs[at])

    @rule(writer=writers, batch=strategies.batch)
    def add_a_bad_message(self, writer, batch):
        with pytest.raises(InputError):
            self.memories[writer].add(*batch, {"role": "narrator", "content": "Meanwhile"})

    @precondition(lambda self: self.needles)
    @rule(writer=writers, data=st.data())
    def find_and_expand(self, writer, data):
        memory, needle = self.memories[writer], data.draw(st.sampled_from(sorted(self.needles)))
        if self.needles[needle] not in self.living():
            assert memory.search(needle) == []
            return
        [hit] = memory.search(needle)
        assert hit.index == self.needles[needle]
        if isinstance(memory, CompactMemory):
            assert dicts(memory.expand(hit.ref)) == [self.transcript[hit.index]]
            limit = self.limits[writer]["max_tokens"]
            if limit > 1000 and memory.stats().view_tokens < limit - 100:
                assert needle in all_text(memory.view())

    @rule(writer=writers, first=st.integers(0, 40), more=st.integers(0, 20))
    def expand_any_range(self, writer, first, more):
        if isinstance(memory := self.memories[writer], CompactMemory):
            try:
                expanded = dicts(memory.expand(f"m{first}-{first + more}", turns=2))
            except InputError:
                return
            branch = [self.transcript[at] for at in self.branch]
            assert any(branch[at : at + len(expanded)] == expanded for at in range(len(branch)))

    @precondition(lambda self: len(self.transcript) > 20)
    @rule(writer=writers)
    def clear(self, writer):
        self.memories[writer].clear()
        self.forget()

    @rule(seconds=st.sampled_from([-50, 1, 300, 600]))
    def let_time_pass(self, seconds):
        self.now += seconds
        if self.now >= self.last_write + TTL:
            self.memories[0].add()  # no message, so no renewal
            session_of(self.memories[0]).log.store.prune()
            self.forget()

    @invariant()
    def keeps_the_promises(self):
        for writer, memory in self.memories.items():
            assert dicts(memory.transcript()) == self.transcript
            assert memory.stats().messages == len(self.transcript)
            start = max(self.restarts, default=0)
            history = [self.transcript[at] for at in self.branch if at >= start]
            view = assert_view_keeps_promises(memory, self.limits[writer], history, self.pinned)
            gone = [needle for needle, at in self.needles.items() if at not in self.living()]
            assert not any(needle in all_text(view or []) for needle in gone)

    @invariant()
    def pages_give_the_branch(self):
        for memory in self.memories.values():
            items = []
            while page := memory.history(7, before=items[0].ref if items else None):
                items = page + items
            assert [(each.ref, each.metadata, each.pinned) for each in items] == [
                (self.refs[at], self.metadata.get(at, {}), at in self.pinned) for at in self.branch
            ]


TestSession = Session.TestCase
TestSession.settings = strategies.seeded(20, stateful_step_count=25)
