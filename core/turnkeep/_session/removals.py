"""What this process has removed from in-memory logs, of which older snapshots may hold copies."""

from typing import NamedTuple

from turnkeep._log.log import SessionLog
from turnkeep._utils.cache import Cache
from turnkeep.stores.in_memory import InMemoryStore


class Fate(NamedTuple):
    """What became of one generation of an in-memory log."""

    held: bool = False
    """Whether this process has had it. If it is missing now, it has ended."""
    cleared: bool = False
    erased: tuple[range, ...] = ()


_fates: Cache[Fate] = Cache(100_000)


def fate_of(generation: str) -> Fate:
    return _fates.get(generation) or Fate()


def note_held(generation: str, held: bool = True) -> None:
    _fates.put(generation, fate_of(generation)._replace(held=held))


def note_erased(log: SessionLog, generation: str, positions: range) -> None:
    fate = fate_of(generation)
    if isinstance(log.store, InMemoryStore) and positions not in fate.erased:
        _fates.put(generation, fate._replace(erased=(*fate.erased, positions)))


def note_cleared(log: SessionLog, generation: str) -> None:
    if isinstance(log.store, InMemoryStore):
        _fates.put(generation, fate_of(generation)._replace(cleared=True))
