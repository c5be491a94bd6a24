"""Two wrappers that go once their callers use `turnkeep._session.branching`."""

from collections.abc import Iterable

from turnkeep._log.log import retrying
from turnkeep._log.refs import positions_of
from turnkeep._session import branching
from turnkeep.memories.base import Memory, session_of


def change_branch(memory: Memory, remove: Iterable[str], restore: Iterable[str] = ()) -> None:
    removed, back = ({positions_of(ref).start for ref in refs} for refs in (remove, restore))
    if removed or back:
        retrying(lambda: branching.change_branch(session_of(memory), removed, back))


def resume_after(memory: Memory, ref: str) -> None:
    retrying(lambda: branching.resume_after(session_of(memory), ref))
