"""The memory that folds older messages into a digest."""

import os
from collections.abc import Callable, Collection
from typing import Literal

from turnkeep._log.address import Identifier, Scope
from turnkeep._log.log import retrying
from turnkeep._messages.incoming import Redact
from turnkeep._messages.message import Message
from turnkeep._messages.summary_request import Summarizer
from turnkeep._search import Embedder
from turnkeep._session import recalling, summarizing
from turnkeep._session.history import expand
from turnkeep._session.profile import ProfileItem, forget, list_profile, remember
from turnkeep._session.reports import FoldReport
from turnkeep._tokens.encodings import DEFAULT_ENCODING
from turnkeep._tokens.meter import Tokenizer
from turnkeep._utils.threads import async_twin
from turnkeep._views.compact import DigestThenRecent
from turnkeep._views.compact_settings import CompactSettings
from turnkeep.errors import InputError
from turnkeep.memories.base import Memory, Ttl, with_common_parameters
from turnkeep.stores.urls import StoreLike


@with_common_parameters
class CompactMemory(Memory):
    """Shows the model a digest of older messages, then recent ones, within a limit of tokens.

    Replacing older messages by the digest is called a fold. It changes only the view.

    Args:
        max_tokens: The hard limit on a view. If left out, the model's window where an adapter
            knows it, and else 32,000.
        reserve: Tokens of that limit to leave for the prompt and the reply.
        compress_at: The share of the limit past which older messages fold.
        min_messages: No fold is stored before there are this many messages.
        preserve_ratio: The largest share of what it stands for that a digest or summary takes.
        max_tool_chars: A longer tool output is summarised to this length. None: only when the
            limit demands it.
        count_tokens: False estimates tokens from characters, on the high side.
        fallback_chars: The limit, in characters, with `count_tokens=False` and no `max_tokens`.
        tokenizer: A tiktoken encoding, a model's name, or a function from text to a count.
        summarizer: A sync or async function from a `SummaryRequest` to prose for the digest.
        summarizer_timeout: Seconds to wait for each call of it.
        archive: A folder or `s3://` URL that keeps large tool outputs out of the store.
        summarize_outputs: When a long tool output becomes its summary. `"at_fold"`: it is shown
            whole until a fold needs the room. `"at_once"`: from the start.
        recall: Whether passages that have left the view come back with a request that they bear
            on. `"scope"`: also from the other sessions with this key and this whole scope.
        embedder: A sync or async function from a list of texts to a list of vectors, with which
            search and recall match meaning as well as words.
        background: Whether the summarizer runs behind `add`, which then never waits for it.
        on_fold: A sync or async function that gets a `FoldReport` after each fold.
        profile: Whether the user's instructions and lasting facts stay in view. `"scope"` declares
            the scope to be one person, and shares them among the sessions with this key and this
            whole scope.
    """

    _kind = "compact"

    def __init__(
        self,
        session_id: Identifier | None = None,
        *,
        max_tokens: int | None = None,
        reserve: int = 0,
        compress_at: float = 0.7,
        min_messages: int = 5,
        preserve_ratio: float = 0.3,
        max_tool_chars: int | None = 2000,
        count_tokens: bool = True,
        fallback_chars: int = 1000,
        tokenizer: Tokenizer = DEFAULT_ENCODING,
        summarizer: Summarizer | None = None,
        summarizer_timeout: float = 30,
        archive: str | os.PathLike[str] | None = None,
        store: StoreLike | None = None,
        key: str = "compact_memory",
        scope: Scope | None = None,
        ttl: Ttl = None,
        redact: Redact | None = None,
        redact_roles: Collection[str] = ("user",),
        summarize_outputs: Literal["at_fold", "at_once"] = "at_fold",
        recall: bool | Literal["scope"] = True,
        embedder: Embedder | None = None,
        background: bool = False,
        on_fold: Callable[[FoldReport], object] | None = None,
        profile: bool | Literal["scope"] = True,
    ) -> None:
        compaction = CompactSettings(
            max_tokens=max_tokens,
            reserve=reserve,
            compress_at=compress_at,
            min_messages=min_messages,
            preserve_ratio=preserve_ratio,
            max_tool_chars=max_tool_chars,
            count_tokens=count_tokens,
            fallback_chars=fallback_chars,
            summarize_outputs=summarize_outputs,
            tokenizer=tokenizer,
            profile=profile,
        )
        for name, value in {"recall": recall, "profile": profile}.items():
            if value == "scope" and not scope:
                raise InputError(f'{name}="scope" needs a scope, such as scope={{"user": "u7"}}')
        if archive is not None:
            from turnkeep.stores._archives import archive_location

            archive = archive_location(archive)
        super().__init__(
            DigestThenRecent(compaction),
            session_id,
            store,
            key,
            scope,
            ttl,
            redact_roles,
            redact=redact,
            summarizer=summarizer,
            summarizer_timeout=summarizer_timeout,
            archive=archive,
            recall=recall,
            embedder=embedder,
            background=background,
            on_fold=on_fold,
        )

    def expand(self, ref: str, turns: int = 3) -> list[Message]:
        """Return original messages, and put them back in the view for a while.

        Args:
            ref: Names a message or a range, such as `m12` or `m12-40`, from a view or a search.
            turns: For how many more user turns views hold them. 0 only returns them.
        """
        return [entry.message for entry in expand(self._session, ref, turns)]

    def profile(self) -> list[ProfileItem]:
        """The user's instructions and lasting facts that are in force, oldest first."""
        return retrying(lambda: list_profile(self._session))

    def remember(self, text: str, *, key: str | None = None) -> str:
        """Add an item to the profile, and return its id. It gives way last when room is short.

        Args:
            text: Up to 1,000 characters. `redact` applies to it.
            key: Up to 200 characters. The item replaces the one that has the same key.
        """
        return retrying(lambda: remember(self._session, text, key))

    def forget(self, id: str) -> None:
        """Remove the item `id` for good from the profile, digests and recall of every session.

        `history` keeps the message that it came from. An unknown id raises `InputError`.
        """
        retrying(lambda: forget(self._session, id))

    def flush(self) -> None:
        """Wait for this session's work in the background: a summary, and its vectors."""
        summarizing.flush(self._session)
        recalling.flush(self._session)

    aprofile = async_twin(profile)
    aremember = async_twin(remember)
    aforget = async_twin(forget)
    aflush = async_twin(flush)
    aexpand = async_twin(expand)
