"""A memory inside a framework's own memory class, which that framework copies and saves.

A durable session is saved by reference, and an in-memory one with its log. What data can't hold,
such as a function or an application's client, is only named: restoring finds it in this process,
is given it, or fails.
"""

import os
import time
from dataclasses import replace
from hashlib import sha256
from itertools import takewhile
from typing import Any, NamedTuple, Self, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from turnkeep._log.address import Address
from turnkeep._log.archiving import restored
from turnkeep._log.codec import encode
from turnkeep._log.records import Annotation
from turnkeep._log.refs import positions_of
from turnkeep._messages.message import Message
from turnkeep._session.sharing import shown_ids
from turnkeep._tokens.encodings import DEFAULT_ENCODING
from turnkeep._utils.cache import Cache
from turnkeep._utils.checks import show
from turnkeep._utils.json_data import plain_data
from turnkeep._views.compact import compaction_of
from turnkeep._views.groups import flatten, groups_of
from turnkeep._views.kinds import policy_from
from turnkeep._views.policy import NO_LIMITS, Limits
from turnkeep.errors import InputError
from turnkeep.integration import _snapshot_log
from turnkeep.integration._calls import ViewItem, as_items
from turnkeep.integration._system import is_of_a_prompt, prompt_of
from turnkeep.memories._catalog import MEMORY_KINDS
from turnkeep.memories.base import Memory, session_of, with_session
from turnkeep.stores._archives import absolute_location
from turnkeep.stores.in_memory import InMemoryStore
from turnkeep.stores.protocol import Batch, Store
from turnkeep.stores.urls import PROCESS_STORE

VERSION = 1

_FUNCTIONS = ("redact", "summarizer", "tokenizer", "embedder", "on_fold")
_OPTIONS = ("summarizer_timeout", "recall", "background")


class Revision(NamedTuple):
    generation: str
    erasure: int
    branch: object
    profile: object


class _Registry:
    """What saved data can't hold, by the random name under which it was saved."""

    def __init__(self) -> None:
        self.memories: WeakValueDictionary[str, Memory] = WeakValueDictionary()
        self.attached: WeakKeyDictionary[Memory, Any] = WeakKeyDictionary()
        # A framework may drop a memory before it restores it.
        self.left_out: Cache[dict[str, Any]] = Cache(256)


_registry = _Registry()


class Handle:
    """A memory, for a framework that reads it whole and saves it with its own state.

    `restore` can find a memory that has had a handle, for as long as that memory lives.

    Args:
        memory: Any memory.
        temporary: If the session is in this process's default store, deletes it when `memory` goes.

    Attributes:
        attached: What was given to `attach`, also after `restore`. None at first.
    """

    def __init__(self, memory: Memory, *, temporary: bool = False) -> None:
        log = session_of(memory).log
        if temporary and log.store is PROCESS_STORE:
            log.delete_when_unused()
        self.memory, self._name = memory, os.urandom(16).hex()
        self.attached: Any = None
        _registry.memories[self._name] = memory

    @staticmethod
    def checked(memory: object) -> Memory:
        """Return `memory`, with no handle made. Raises `InputError` if it is no turnkeep memory."""
        session_of(memory)
        return cast(Memory, memory)

    def attach(self, objects: Any) -> None:
        """Keep a framework's `objects`, which data can't hold, for `restore` to find again."""
        self.attached = _registry.attached[self.memory] = objects

    def conversation(self) -> list[Message]:
        """The branch since its last restart, whole, with its latest prompt at the head."""
        session = session_of(self.memory)
        log, tail = session.log, session.stored_tail()
        backwards = log.branch_before(tail, tail.head.length)
        branch = takewhile(lambda entry: entry.position >= tail.ledger.start, backwards)
        said = [entry for entry in branch if not is_of_a_prompt(entry, tail)]
        return [restored(entry).message for entry in (*prompt_of(log, tail), *reversed(said))]

    def folded(self, limits: Limits = NO_LIMITS, after: str | None = None) -> list[ViewItem]:
        """The messages that have left the view within `limits`, whole, since the ref `after`.

        They can be sent to a model: each call has a result. System messages are not among them.
        """
        session = session_of(self.memory)
        policy, tail = session.policy.within(limits), session.stored_tail()
        stop, kept = tail.folded_to, tail.ledger.kept_spans()
        if not policy.counts_tokens:
            shown = (
                e.position for e in policy.view(tail) if e.position >= 0 and e.role != "system"
            )
            stop = min((at for at in shown if not any(at in span for span in kept)), default=0)
        start = max(tail.ledger.start, positions_of(after).stop if after else 0)
        entries = session.log.entries(tail.head._replace(length=stop), start)
        left = (
            restored(entry)
            for entry in entries
            if entry.role != "system" and entry.position in tail.branch
            if entry.first_position >= start
        )
        return as_items(flatten(groups_of(tail, left)))

    def revision(self, *, cached: bool = False) -> Revision:
        """A value that changes when the session gains or loses a message, but not when it folds.

        It also changes when the profile loses an item, or the application adds one. Its `erasure`
        changes only when a message is erased. With `cached`, the session is as this process last
        saw it, which seldom takes a call to the store.
        """
        session = session_of(self.memory)
        tail = session.log.known_tail() if cached else session.stored_tail()
        ledger = tail.ledger
        branch = ledger.messages, ledger.start, ledger.rewind
        # Not an agent's new notes: it knows them, and its reasoning may be signed over the view.
        profile = ledger.forgotten, ledger.remembered, shown_ids(session.log, session.policy, tail)
        return Revision(tail.head.generation, ledger.erasure, branch, profile)

    def state(self, name: str) -> Any:
        """What `set_state` last stored under `name`, in any process. None at first."""
        return plain_data(session_of(self.memory).stored_tail().ledger.adapter_state.get(name))

    def set_state(self, name: str, value: Any) -> None:
        """Keep a little JSON data with the session. It is no metadata, and no erasure clears it."""
        session = session_of(self.memory)
        record = Annotation(None, {name: plain_data(value)}, hidden=True)
        session.append(session.stored_tail(), record)

    def lock(self, name: str, seconds: float) -> bool:
        """Take the session's lock `name`, unless a caller in any process holds it.

        It is held until `unlock`, or for `seconds` if its holder dies. Locks and `state` share
        their names.
        """
        session = session_of(self.memory)
        tail = session.stored_tail()
        last = tail.ledger.adapter_state.get(name)
        if not tail.head.generation or (last and last["until"] > time.time()):
            return False
        # All who saw the same last holder send the same token, so the store takes only the first.
        token = sha256(ascii((tail.head.generation, name, last)).encode()).hexdigest()[:16]
        own = {"holder": os.urandom(8).hex(), "until": time.time() + seconds}
        record = Annotation(None, {name: own}, hidden=True)
        batch = Batch([encode(record)], token, tail.head, renews=False)
        session.log.store.append(session.log.key, batch)
        return bool(self.state(name) == own)

    def unlock(self, name: str) -> None:
        """Let others take the lock `name`."""
        if held := self.state(name):
            self.set_state(name, held | {"until": 0})

    def snapshot(self, limits: Limits = NO_LIMITS) -> dict[str, Any]:
        """JSON data for the memory and the `limits` that it is used with. It holds no password."""
        memory, session = self.memory, session_of(self.memory)
        objects = _objects_of(memory) | {"attached": self.attached}
        if objects := {name: each for name, each in objects.items() if each is not None}:
            _registry.left_out.put(self._name, objects)
        settings = session.settings
        data = {
            "version": VERSION,
            "handle": self._name,
            "session_id": memory.session_id,
            "key": memory.key,
            "scope": memory.scope,
            "ttl": settings.ttl,
            "redact_roles": list(settings.redact_roles),
            "settings": session.stored_settings(settings.policy.within(limits)),
            "store": _url(session.log.store),
            "needs": sorted(objects),
        }
        if settings.policy.counts_tokens:
            options = {name: getattr(settings, name) for name in _OPTIONS}
            archive = settings.archive and absolute_location(settings.archive)
            data["options"] = options | {"archive": archive}
        if limits.model:
            data["model"] = limits.model
        if isinstance(session.log.store, InMemoryStore):
            data["log"] = _snapshot_log.log_data(session)
        return data

    @classmethod
    def restore(cls, data: dict[str, Any], **given: Any) -> tuple[Self, Limits]:
        """The memory and limits of the snapshot `data`. `given` supplies what data can't hold.

        That is `store`, `attached` or any of the memory's functions.

        Raises:
            InputError: If the data is damaged, or needs an object that is not found or given.
        """
        if unknown := sorted(given.keys() - {"store", "attached", *_FUNCTIONS}):
            raise InputError(
                f"only store, {', '.join(_FUNCTIONS)} can be given again, not {unknown}"
            )
        if not isinstance(data, dict) or "version" not in data:
            raise InputError("this is not a serialised turnkeep memory: it has no version")
        if data["version"] != VERSION:
            raise InputError(f"this memory is in format {show(data['version'])}; upgrade turnkeep")
        try:
            attached = given.pop("attached", None)
            given = {name: each for name, each in given.items() if each is not None}
            memory = _memory_of(data, given)
            if "attached" in data["needs"]:
                attached = attached or _attachment_of(data, memory)
            limits = Limits(model=data.get("model"))
            if saved := compaction_of(policy_from(data["settings"], DEFAULT_ENCODING)):
                limits = replace(limits, window=saved.window, reserve=saved.prompt_tokens)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else type(error).__name__
            raise InputError(f"this serialised memory is damaged: {cause}") from None
        handle = cls(memory)
        if attached:
            handle.attach(attached)
        if _registry.memories.get(data["handle"]) is memory:  # so run after run adds no names
            del _registry.memories[handle._name]
            handle._name = data["handle"]
        return handle, limits


def _memory_of(data: dict[str, Any], given: dict[str, Any]) -> Memory:
    log, name = data.get("log"), data["handle"]
    if log and "store" in given:
        raise InputError("store: this session is in memory and carries its log, so it takes none")
    address = Address.of(data["session_id"], data["key"], data["scope"])
    original = _registry.memories.get(name)
    found = _objects_of(original) if original else _registry.left_out.get(name) or {}
    if original and session_of(original).address != address:
        original, found = None, {}
    found, new_store = found | given, InMemoryStore()
    if log and "store" in data["needs"]:
        found.setdefault("store", new_store)
    missing = [each for each in _objects_needed(data) if each == "subclass" or each not in found]
    if original and not given:
        memory = original
    elif missing:
        memory = _similar_memory(data, address, missing, given)
    else:
        memory = _new_memory(data, found)
        _registry.memories.setdefault(name, memory)
        if log and original:  # a generated session goes with the last object that has its log
            memory = with_session(memory, replace(session_of(memory), log=session_of(original).log))
        elif log:
            _snapshot_log.take_over(session_of(memory), log)
    if log:
        session = session_of(memory)
        _snapshot_log.load(session, log, is_new_store=session.log.store is new_store)
    return memory


def _objects_needed(data: dict[str, Any]) -> list[str]:
    """What the memory itself needs."""
    return [name for name in data["needs"] if name != "attached"]


def _attachment_of(data: dict[str, Any], memory: Memory) -> Any:
    """The snapshot's own attachment, or else that of the newest memory on the same session."""
    if attached := (_registry.left_out.get(data["handle"]) or {}).get("attached"):
        return attached
    session = session_of(memory)
    for other, attached in reversed(list(_registry.attached.items())):
        if session_of(other).log.cache_key == session.log.cache_key:
            return attached
    raise InputError(
        f"session {memory.session_id!r} can't be restored without the objects that came with it,"
        " such as memory blocks. First make one like it on the same session and store, or pass"
        " them to from_dict"
    )


def _new_memory(data: dict[str, Any], found: dict[str, Any]) -> Memory:
    settings, options = data["settings"], dict(data.get("options", {}))
    options |= {
        name: found[name] for name in ("summarizer", "embedder", "on_fold") if name in found
    }
    memory: Memory = MEMORY_KINDS[settings["memory"]](
        data["session_id"],
        key=data["key"],
        scope=data["scope"],
        ttl=data["ttl"],
        store=found.get("store", data["store"] or PROCESS_STORE),
        redact=found.get("redact"),
        redact_roles=data.get("redact_roles", ["user"]),
        **options,
    )
    if "tokenizer" in found:
        settings = settings | {"tokenizer": found["tokenizer"]}
    policy = policy_from(settings, DEFAULT_ENCODING)
    return with_session(memory, session_of(memory).with_settings(policy=policy))


def _similar_memory(
    data: dict[str, Any], address: Address, missing: list[str], given: dict[str, Any]
) -> Memory:
    """The newest known memory on the same session that has all that the described one had."""
    candidates = [
        memory
        for reference in _registry.memories.valuerefs()
        if (memory := reference())
        and session_of(memory).address == address
        and session_of(memory).settings.kind == data["settings"]["memory"]
        and _url(session_of(memory).log.store) == data["store"]
        and isinstance(session_of(memory).log.store, InMemoryStore) == ("log" in data)
        and _objects_of(memory).keys() >= set(_objects_needed(data))
    ]
    # With no URL to go by, sessions of one name in two stores can't be told apart.
    stores = {data["store"] or id(session_of(memory).log.store) for memory in candidates}
    if len(stores) == 1 and not given:
        return candidates[-1]
    keywords = ", ".join(f"{name}=..." for name in missing)
    other_way = "" if "subclass" in missing else f", or pass {keywords} to from_dict"
    raise InputError(
        f"session {address.session_id!r} can't be restored without its {' and '.join(missing)},"
        " which serialising can't carry. First make one buffer on the same session and store,"
        f" with the same settings{other_way}"
    )


def _objects_of(memory: Memory) -> dict[str, Any]:
    """What the memory has that data can't hold."""
    settings = session_of(memory).settings
    functions = (
        settings.redact,
        settings.summarizer,
        settings.policy.tokenizer,
        settings.embedder,
        settings.on_fold,
    )
    found: dict[str, Any] = {
        name: each for name, each in zip(_FUNCTIONS, functions, strict=True) if callable(each)
    }
    if (store := session_of(memory).log.store) is not PROCESS_STORE and not _url(store):
        found["store"] = store
    if type(memory) is not MEMORY_KINDS[session_of(memory).settings.kind]:
        found["subclass"] = type(memory)
    return found


def _url(store: Store) -> str | None:
    """Only a built-in store's URL is known to hold no secret and to lead back to that store."""
    is_built_in = type(store).__module__.startswith("turnkeep.stores.")
    return getattr(store, "url", None) if is_built_in else None
