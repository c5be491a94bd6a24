"""Another worker acts at the worst moment: just before one of our calls to the store."""

import threading

import pytest

from tests.support.chat import all_text, assistant, calls, feed, result, small_talk, user
from turnkeep import (
    BufferMemory,
    CompactMemory,
    StoreError,
    delete_sessions,
    list_sessions,
)
from turnkeep._log.codec import decode_or_damaged
from turnkeep._log.records import Fold, Recall
from turnkeep._log.refs import positions_of
from turnkeep._session.branching import change_branch
from turnkeep.memories.base import session_of
from turnkeep.stores import InMemoryStore

SCOPE = {"user": "u7"}


class Worker:
    """A store object of its own on shared logs.

    `before` lists what to run at each call of a method, or at each append of a kind of record.
    """

    def __init__(self, store):
        self.before = {"append": [], "replace": [], Fold: [], Recall: []}
        self.read, self.delete, self.keys, self.prune = (
            store.read,
            store.delete,
            store.keys,
            store.prune,
        )
        self._store = store

    def append(self, key, batch):
        if waiting := self.before.get(type(decode_or_damaged(batch.records[-1], 0))):
            waiting.pop(0)()
        return self._call("append", (key, batch))

    def replace(self, *arguments):
        return self._call("replace", arguments)

    def _call(self, name, arguments):
        if self.before[name]:
            self.before[name].pop(0)()
        return getattr(self._store, name)(*arguments)


def two_workers(kind=BufferMemory, **settings):
    shared = InMemoryStore()
    store = Worker(shared)
    return store, *(
        kind("s", store=each, scope=SCOPE, **settings) for each in (store, Worker(shared))
    )


def remove(memory, refs):
    """As an adapter does when its framework's list has lost messages from the middle."""
    change_branch(session_of(memory), {positions_of(ref).start for ref in refs}, set())


def said(memory):
    return [item.message.text for item in memory.history()]


def three_turns(memory):
    return memory.add(*(make(text) for text in "ABC" for make in (user, assistant)))


def test_a_fold_stored_and_cached_in_the_middle_of_an_erasure_is_dropped():
    store, ours, theirs = two_workers(CompactMemory, max_tokens=800)
    [ref] = theirs.add(user("My code is ZX-99417"))
    store.before["append"] = [lambda: feed(theirs, small_talk(20))]
    store.before["replace"] = [lambda: None, theirs.view]
    ours.erase(ref)
    assert theirs.stats().folds
    assert "ZX-99417" not in all_text(theirs.view())
    assert "ZX-99417" not in all_text(feed(theirs, small_talk(40)).view())


def test_a_later_rewind_does_not_undo_an_earlier_one():
    store, ours, theirs = two_workers()
    refs = three_turns(ours)
    store.before["append"] = [lambda: theirs.rewind(refs[2])]
    ours.rewind(refs[5])
    assert said(ours) == said(theirs) == ["A", "A"]


def test_a_removal_keeps_what_was_added_meanwhile_and_outlasts_a_rewind():
    store, ours, theirs = two_workers()
    refs = three_turns(ours)
    store.before["append"] = [lambda: theirs.add(user("D"))]
    remove(ours, refs[2:4])
    assert said(theirs) == ["A", "A", "C", "C", "D"]
    theirs.rewind(refs[5])
    assert said(ours) == ["A", "A", "C"]


def test_metadata_does_not_land_on_a_message_that_was_just_erased():
    store, ours, theirs = two_workers()
    [ref] = ours.add(user("A secret"))
    store.before["append"] = [lambda: theirs.erase(ref)]
    ours.annotate(ref, note="A secret")
    assert theirs.history()[0].metadata == {}


def test_an_erasure_does_not_bring_back_a_deleted_session():
    store, ours, theirs = two_workers()
    [ref] = ours.add(user("A secret"))
    store.before["append"] = [theirs.clear]
    with pytest.raises(ValueError, match="names no message"):
        ours.erase(ref)
    assert list_sessions(store) == []


@pytest.mark.parametrize("how", ["restart", "removal"])
def test_background_prose_does_not_outlive_what_it_tells_of(how):
    released = threading.Event()

    def summarize(request):
        released.wait(30)
        return "Of the pelican." if "pelican" in request.prompt else "Of the garden."

    memory = CompactMemory(max_tokens=2000, summarizer=summarize, background=True)
    ref, *_ = memory.add(user("I saw a pelican"), assistant("Nice"), *small_talk(150))
    if how == "restart":
        memory.restart(user("Anew"))
    released.set()
    memory.flush()
    if how == "removal":
        remove(memory, [ref])
    assert "pelican" not in all_text(feed(memory, small_talk(60)).view())


@pytest.mark.parametrize("state", ["expired", "archive down at first"])
def test_deleting_a_user_leaves_no_archived_file(state, tmp_path, clock, monkeypatch):
    store = InMemoryStore()
    memory = CompactMemory("s", store=store, scope=SCOPE, ttl=60, archive=tmp_path)
    memory.add(user("Read it"), calls("a"), result("a", "a line\n" * 1000))
    if state == "expired":
        clock.advance(61)
    else:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr("turnkeep.stores._archives._try_to_remove", lambda folder: False)
            delete_sessions(store, scope=SCOPE)
    delete_sessions(store, scope=SCOPE)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("change", ["rewind", "erase"])
def test_a_fold_that_lands_just_after_a_change_is_ignored_by_every_reader(change):
    """Its writer dies before it can blank it, so only the readers can tell."""

    def die():
        raise StoreError("the process was killed")

    store, ours, theirs = two_workers(CompactMemory, max_tokens=800, recall=False)
    [ref] = ours.add(user("My order is ZX-99417"))
    store.before[Fold] = [lambda: getattr(theirs, change)(ref)]
    store.before["replace"] = [die]
    theirs = BufferMemory("s", store=Worker(store._store), scope=SCOPE, key=ours.key)
    ours.add(*small_talk(30))
    assert not store.before[Fold]
    assert ours.stats().folds == 0
    assert "ZX-99417" not in all_text(ours.view())


def test_workers_agree_on_a_recall_that_was_stored_after_an_overlapping_request():
    store, ours, theirs = two_workers(CompactMemory, max_tokens=1500)
    ours.add(user("The tag on crate3 is ZX3-4471."), assistant("Noted."), *small_talk(300))
    overlapping = []
    store.before[Recall] = [lambda: overlapping.extend(theirs.add(user("Thanks")))]
    ours.add(user("What is the tag on crate3?"))
    ours.rewind(overlapping[0])
    cold = CompactMemory("s", store=Worker(store._store), scope=SCOPE, max_tokens=1500)
    assert ours.view() == theirs.view() == cold.view()
