"""Ranked search of a whole transcript, and recall, from an index beside the log.

All but `passages`, `side_logs` and `sources` is imported on first use, as numpy is slow to load.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

Vectors = Sequence[Sequence[float]]
Embedder = Callable[[list[str]], Vectors | Awaitable[Vectors]]


@dataclass(frozen=True)
class Hit:
    """One result of `search`.

    Attributes:
        index: The message's place in the transcript, from 0.
        ref: Its ref, for `expand`.
        role: Its role.
        snippet: The stretch of its text that matches.
    """

    index: int
    ref: str
    role: str
    snippet: str


@dataclass(frozen=True)
class SessionHit(Hit):
    """One result of `search_sessions`: a `Hit`, and the session that it is in.

    Attributes:
        session_id: With `key` and `scope`, what opens the session as a memory.
        key: Its slot within the session.
        scope: Its whole scope.
    """

    session_id: str
    key: str
    scope: dict[str, str]
