import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.chat import dicts
from tests.support.promises import KINDS, assert_view_keeps_promises
from turnkeep.stores import SQLiteStore


@pytest.mark.parametrize("kind", KINDS)
@strategies.seeded(40)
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
