import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.chat import dicts, feed, texts
from tests.support.promises import KINDS, assert_view_keeps_promises
from turnkeep import CompactMemory, Message
from turnkeep._tokens.meter import meter_for
from turnkeep.stores import SQLiteStore

METER = meter_for("o200k_base")
MARK_TOKENS = 5  # a blank message is shown as a mark


@pytest.mark.parametrize("kind", ["buffer", "turns", "compact"])  # a window is a buffer
@strategies.seeded(25)
@given(data=st.data())
def test_nothing_is_lost_and_every_view_fits_and_is_valid(kind, data):
    with tempfile.TemporaryDirectory() as folder:

        def reopened(limits):
            # A new store object shares no cache with the last, like another process.
            return KINDS[kind]("s", store=SQLiteStore(Path(folder, "chat.db")), **limits)

        limits, history = data.draw(strategies.limits[kind]), []
        memory = reopened(limits)
        for batch in data.draw(st.lists(strategies.batch, min_size=3, max_size=15)):
            memory.add(*batch)
            history += batch
            view = assert_view_keeps_promises(memory, limits, history)
            if view is not None:
                assert reopened(limits).view() == view
                assert memory.view(at=len(history)) == view
            if data.draw(st.integers(0, 3)) == 0:
                limits = data.draw(strategies.limits[kind])
                memory = reopened(limits)
                assert_view_keeps_promises(memory, limits, history)
        assert dicts(reopened(limits).transcript()) == history


def model_calls(conversation):
    """Each stretch of messages after which a model is called."""
    new = []
    for message in conversation:
        if message["role"] == "assistant" and new and new[-1]["role"] != "assistant":
            yield new
            new = []
        new.append(message)


def without_records(message):
    """Its texts, but for the blocks that a view sets around a request."""
    said = (getattr(part, "text", "") for part in message.parts)
    return [text for text in said if not text.startswith(("[Quoted record", "[Profile"))]


@strategies.seeded(25)
@given(conversation=strategies.steps, limit=st.integers(300, 3000), window=st.booleans())
def test_the_request_and_new_results_are_whole_if_they_can_fit(conversation, limit, window):
    memory = CompactMemory(max_tokens=None if window else limit)
    for new in model_calls(conversation):
        shown = dicts(view := feed(memory, new).view(window=limit))
        history = dicts(memory.transcript())
        request = next(each for each in reversed(history) if each["role"] == "user")
        start = max(at for at, each in enumerate(history) if each["role"] != "tool")
        step = history[start:] if history[start]["role"] == "assistant" else []
        needed = [request, *step]
        if sum(METER.message(Message.from_openai(each)) + MARK_TOKENS for each in needed) > limit:
            continue
        if (asked := texts(request))[0].strip():
            assert asked in map(without_records, view)
        for output, seen in zip(reversed(step[1:]), reversed(shown), strict=False):
            assert seen == output or not output["content"].strip()


@strategies.seeded(25)
@given(conversation=strategies.steps, limit=st.integers(300, 3000))
def test_a_view_only_grows_between_folds(conversation, limit):
    memory, before, folds = CompactMemory(max_tokens=limit, min_messages=0), [], 0
    for new in model_calls(conversation):
        view = feed(memory, new).view()
        if memory.stats().folds == folds:
            assert view[: len(before)] == before
        before, folds = view, memory.stats().folds
