"""What every memory does."""

import copy
import os
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, ClassVar, Literal, Never, Self, TypeVar, get_args

from turnkeep._log.address import Address, Identifier, Scope
from turnkeep._log.log import SessionLog, retrying
from turnkeep._messages.incoming import MessageLike
from turnkeep._messages.message import Message, Role, detached
from turnkeep._search import Hit
from turnkeep._session import branching, erasing, history, reading, recalling, writing
from turnkeep._session.history import HistoryItem
from turnkeep._session.metadata import annotate, read_metadata
from turnkeep._session.reading import Stats
from turnkeep._session.session import Session, Settings
from turnkeep._session.writing import Options
from turnkeep._utils.checks import show, whole_number
from turnkeep._utils.threads import async_twin
from turnkeep._views.policy import Limits, Policy
from turnkeep.errors import InputError
from turnkeep.stores.urls import PROCESS_STORE, StoreLike, open_store

Ttl = float | timedelta | Literal[False] | None
M = TypeVar("M", bound="Memory")

_COMMON_PARAMETERS = """
        session_id: Names the conversation: a string, an integer or a UUID. Generated if left out.
        store: Where it is kept: a SQLite file's path, a URL, a client or a store object. The
            default is `TURNKEEP_STORE`, or else this process's memory.
        key: A slot within the session. Memories with different keys never see each other.
        scope: Names and ids that keep tenants apart, such as `{"user": "u7"}`.
        ttl: Seconds, or a `timedelta`, after the last message at which the whole session goes.
            None keeps what the session has, and False removes that.
        redact: A function from a message's text to the text to store in its place.
        redact_roles: The roles whose messages `redact` applies to.
    """


class Memory:
    """The base of the four memories: a cheap handle on one session. Use it in annotations.

    Each method has an async twin with an `a` in front, such as `aadd`.
    """

    _kind: ClassVar[str]

    def __init__(
        self,
        policy: Policy,
        session_id: Identifier | None,
        store: StoreLike | None,
        key: str,
        scope: Scope | None,
        ttl: Ttl,
        redact_roles: Collection[str],
        **others: Any,
    ) -> None:
        address = Address.of(os.urandom(16).hex() if session_id is None else session_id, key, scope)
        seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
        settings = Settings(
            self._kind, policy, seconds, redact_roles=_roles(redact_roles), **others
        )
        log = SessionLog(open_store(store), address.store_key)
        self._session = Session(address, log, settings)
        if session_id is None and store is None and log.store is PROCESS_STORE:
            log.delete_when_unused()

    @property
    def session_id(self) -> str:
        """The id that was given, as text, or the one that was generated."""
        return self._session.address.session_id

    @property
    def key(self) -> str:
        """This memory's slot within the session."""
        return self._session.address.key

    @property
    def scope(self) -> dict[str, str]:
        """The scope's names and ids, as text."""
        return dict(self._session.address.scope)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.session_id!r}, key={self.key!r})"

    def _repr_html_(self) -> str:
        from turnkeep.inspector import notebook_html

        return notebook_html(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # frameworks copy their state, and a copy must go on with the same session

    def add(
        self,
        *messages: MessageLike,
        stored_as: str | None = None,
        pin: bool = False,
        idempotency_key: str | None = None,
    ) -> list[str]:
        """Append messages, all or none, and return their refs.

        Args:
            messages: OpenAI dicts, the OpenAI SDK's message objects, or `Message`s.
            stored_as: Text to store in place of the user's. This object's view shows the user's
                own text until the turn is answered.
            pin: Keeps these messages in every view.
            idempotency_key: Makes it safe to try again after an error or a cancellation: an add
                with the key of one of the session's last 500 keyed adds only returns its refs. If
                its messages are other ones, it raises `InputError`.
        """
        return writing.add(self._session, messages, Options(stored_as, pin, idempotency_key))

    def restart(self, *messages: MessageLike) -> None:
        """Append `messages`, from which later views start. The transcript keeps the rest."""
        writing.add(self._session, messages, Options(restart=True))

    def view(
        self,
        *,
        at: int | None = None,
        window: int | None = None,
        reserve: int = 0,
        query: str | None = None,
    ) -> list[Message]:
        """The messages to send to the model.

        Args:
            at: Gives the view as it was when the transcript had this many messages.
            window: The most tokens that the model takes. Only `CompactMemory` heeds it.
            reserve: Tokens that the rest of the request takes. Only `CompactMemory` heeds it.
            query: A request that is not stored yet, for which `CompactMemory` recalls passages.
        """
        session = self._session
        limits = Limits(window, reserve) if session.policy.counts_tokens else Limits()
        if at is None:
            entries = reading.view(session, limits, query)
        elif query is not None:
            raise InputError("query is for the next request, so it can't go with at")
        else:
            count = whole_number("at", at, minimum=0)
            entries = retrying(lambda: reading.past_view(session, count, limits))
        return [detached(entry.message) for entry in entries]

    def text(self) -> str:
        """The view as `user: …` and `assistant: …` lines, one a message."""
        return reading.text(self._session)

    def transcript(self) -> list[Message]:
        """Every message as it was stored, those that a rewind abandoned too."""
        return reading.transcript(self._session)

    def search(self, query: str, limit: int = 5) -> list[Hit]:
        """The messages that match best, in the view or not.

        Args:
            query: Plain text: a few words, a question or an exact id.
            limit: The most hits to return.
        """
        if not isinstance(query, str):
            raise InputError(f"query must be text, not {show(query)}")
        return recalling.search(self._session, query, whole_number("limit", limit))

    def stats(self) -> Stats:
        """Sizes of the transcript and the view. An object's first call reads the whole log."""
        return retrying(lambda: reading.stats(self._session))

    def clear(self) -> None:
        """Delete all that is stored under this session and key, archived outputs included."""
        erasing.delete_log(self._session.log)

    def history(self, limit: int = 50, before: str | None = None) -> list[HistoryItem]:
        """A page of the current branch, oldest first, with refs, times and metadata.

        Args:
            limit: The most messages to return. They are the latest ones.
            before: The ref of the first item of the previous page, to get the page before it.
        """
        return retrying(lambda: history.history(self._session, limit, before))

    def annotate(self, ref: str | None = None, /, *misplaced: Never, **metadata: Any) -> None:
        """Merge values into the metadata of a message or the session. No model ever sees them.

        Args:
            ref: The message. Leave it out for the session, to give it a `title`, say.
            misplaced: Takes nothing. It catches a dict that was passed without `**`.
            metadata: JSON values. Each message, and the session, can hold 16 KiB of them.
        """
        if misplaced or isinstance(ref, Mapping):
            raise InputError(
                'metadata goes in keywords: write annotate(title="…") for the session,'
                " annotate(ref, rating=5) for a message, or annotate(ref, **values) for a dict"
            )
        retrying(lambda: annotate(self._session, ref, metadata))

    def metadata(self, ref: str | None = None) -> dict[str, Any]:
        """What `annotate` has given the message `ref` or, with no ref, the session."""
        return retrying(lambda: read_metadata(self._session, ref))

    def pin(self, ref: str) -> None:
        """Keep the message `ref` in every view, with its call or results if it has any."""
        retrying(lambda: history.pin(self._session, ref))

    def unpin(self, ref: str) -> None:
        """Let the message `ref` leave the view again."""
        retrying(lambda: history.unpin(self._session, ref))

    def rewind(self, ref: str) -> None:
        """Take the message `ref` and all after it off the branch, to edit or regenerate it.

        They leave views, `history`, search and recall. Only `transcript` keeps them.
        """
        retrying(lambda: branching.rewind(self._session, ref))

    def erase(self, ref: str) -> None:
        """Remove the content of the message or range `ref` for good, and all that was made of it.

        A marker keeps each message's place. If this fails, call it again to finish.
        """
        retrying(lambda: erasing.erase(self._session, ref))

    aadd = async_twin(add)
    arestart = async_twin(restart)
    aview = async_twin(view)
    atext = async_twin(text)
    atranscript = async_twin(transcript)
    asearch = async_twin(search)
    astats = async_twin(stats)
    aclear = async_twin(clear)
    ahistory = async_twin(history)
    aannotate = async_twin(annotate)
    ametadata = async_twin(metadata)
    apin = async_twin(pin)
    aunpin = async_twin(unpin)
    arewind = async_twin(rewind)
    aerase = async_twin(erase)


def _roles(given: object) -> tuple[str, ...]:
    known = get_args(Role)
    if not isinstance(given, Collection) or not all(role in known for role in given):
        raise InputError(f"redact_roles must be a list or tuple of roles: {', '.join(known)}")
    return tuple(role for role in known if role in given)


def with_common_parameters(kind: type[M]) -> type[M]:
    """Completes the docstring of a kind of memory, which ends with its own parameters."""
    kind.__doc__ = (kind.__doc__ or "").rstrip() + _COMMON_PARAMETERS
    return kind


def session_of(memory: object) -> Session:
    """The engine behind a memory: the one way in for the rest of turnkeep."""
    if not isinstance(memory, Memory):
        raise InputError(f"memory must be a turnkeep memory, not {type(memory).__name__}")
    return memory._session


def with_session(memory: M, session: Session) -> M:
    """Another handle of the same class."""
    other = copy.copy(memory)
    other._session = session
    return other
