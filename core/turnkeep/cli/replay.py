"""`turnkeep replay`. It plays in this process's memory first, so a bad file stores nothing."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
from rich.progress import Progress

from turnkeep._log.address import Address
from turnkeep.cli import options, report
from turnkeep.cli.importers import conversations
from turnkeep.cli.importers.conversations import Conversation
from turnkeep.cli.importers.shapes import KNOWN
from turnkeep.cli.playback import Playback, play
from turnkeep.cli.terminal import new_console, print_json
from turnkeep.errors import BudgetError, InputError, StoreError
from turnkeep.memories import _catalog as catalog
from turnkeep.memories.base import Memory, session_of
from turnkeep.stores import InMemoryStore, Store
from turnkeep.stores.urls import open_store, with_keys_from_environment


@click.command(
    short_help="Feed recorded conversations through a memory.", epilog=f"It reads {KNOWN}."
)
@click.argument("file", type=click.File("rb"))
@click.option(
    "--memory",
    "kind",
    type=click.Choice(list(catalog.MEMORY_KINDS)),
    help="The kind of memory.  [default: compact, or what an export says]",
)
@click.option(
    "--max-tokens", type=click.IntRange(min=1), metavar="N", help="A compact memory's limit."
)
@click.option(
    "--store",
    "location",
    metavar="STORE",
    help="Also keep the conversations in this SQLite file, or at this store's URL.",
)
@click.option("--session", metavar="ID", help="The session id for a file of one conversation.")
@options.key
@options.scope
@options.html
@options.as_json
def replay(
    file: BinaryIO,
    kind: str | None,
    max_tokens: int | None,
    location: str | None,
    session: str | None,
    key: str | None,
    scope: dict[str, str],
    html: Path | None,
    as_json: bool,
) -> None:
    """Feed recorded conversations through a memory, and show what a model would see.

    FILE is JSON or JSON Lines, and - is standard input. Nothing is kept without --store, and a
    stored session is never changed.
    """
    store = None if location is None else with_keys_from_environment(open_store(location))
    name = Path(file.name).name
    try:
        found = conversations.read(file.read())
    except InputError as error:
        raise InputError(f"{file.name}, {error}") from None
    if len(found) > 1 and (html or session is not None):
        raise click.UsageError(
            f"--html and --session are for one conversation, and {name} has {len(found):,}."
        )
    if scope and len(scopes := {frozenset(each.setup.scope.items()) for each in found}) > 1:
        raise click.UsageError(
            f"{name} has sessions of {len(scopes):,} different scopes, which --scope would merge"
            " into one. Leave it out to keep each session's own, or export one scope at a time."
        )
    if session is not None:
        found[0].id = session
    memories = []
    for number, each in enumerate(found):
        if each.id is None or (each.id == "" and session is None):
            each.id = _generated_id(name, number, each)
        try:
            memories.append(_memory_for(each, _settings(each, kind, max_tokens), key, scope))
        except InputError as error:
            raise InputError(f"{file.name}, line {each.line}: {error}") from None
    new = _not_yet_stored(store, found, memories) if store else []
    played = _play_all(found, memories)
    if html:
        options.write_page(memories[0], html)
    expiries = _expiries(found, memories)
    stored, expired = _store_all(store, new, expiries) if store else ([], [])
    url = getattr(store, "url", None)
    outcome = report.Outcome(name, played, url, stored, expiries, expired, html)
    if as_json:
        print_json(report.as_data(outcome))
    else:
        report.print_outcome(outcome)


def _generated_id(file_name: str, number: int, conversation: Conversation) -> str:
    """The same on every run, so that a second run finds what the first one stored."""
    digest = hashlib.sha256(ascii((file_name, number)).encode())
    for message in conversation.messages:
        digest.update(ascii(message.to_openai()).encode())
    return f"replay-{digest.hexdigest()[:12]}"


def _settings(
    conversation: Conversation, kind: str | None, max_tokens: int | None
) -> dict[str, Any]:
    """The kind's defaults, then what an export recorded, then the command line."""
    recorded = conversation.setup.settings
    kind = kind or str(recorded.get("memory", "compact"))
    if kind not in catalog.MEMORY_KINDS:
        raise InputError(f"memory must be one of {', '.join(catalog.MEMORY_KINDS)}")
    settings = session_of(catalog.MEMORY_KINDS[kind](store=InMemoryStore())).stored_settings()
    if recorded.get("memory") == kind:
        if unknown := recorded.keys() - settings.keys() - {"model"}:
            raise InputError(f"{kind} memory has no setting {min(unknown)!r}; upgrade turnkeep")
        settings |= recorded
    if max_tokens is None:
        return settings
    if "max_tokens" not in settings:
        raise click.UsageError(f"--max-tokens is for compact memory; {kind} counts no tokens.")
    return settings | {"max_tokens": max_tokens}


def _memory_for(
    conversation: Conversation, settings: dict[str, Any], key: str | None, scope: dict[str, str]
) -> Memory:
    setup = conversation.setup
    if key is None:
        key = setup.key or catalog.default_key(settings["memory"])
    address = Address.of(conversation.id, key, scope or setup.scope)
    return catalog.with_settings(InMemoryStore(), address, settings)


def _not_yet_stored(
    store: Store, found: Sequence[Conversation], memories: Sequence[Memory]
) -> list[Memory]:
    new, lines = [], dict[Address, int]()
    for conversation, memory in zip(found, memories, strict=True):
        address, messages = session_of(memory).address, conversation.messages
        session = f"line {conversation.line}: session {address.session_id!r}"
        if address in lines:
            raise InputError(f"{session} is also on line {lines[address]}. Nothing was stored.")
        lines[address] = conversation.line
        if not store.read(address.store_key, 0, 0).head.length:
            new.append(memory)
        elif catalog.reopen(store, address).transcript()[: len(messages)] != messages:
            raise InputError(
                f"{session} is in the store already, with other messages. Nothing was stored."
                " Choose another --session, --key or --scope, or `turnkeep delete` it first."
            )
    return new


def _play_all(found: Sequence[Conversation], memories: Sequence[Memory]) -> list[Playback]:
    console, played = new_console(stderr=True), []
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=sum(len(each.messages) for each in found))
        for conversation, memory in zip(found, memories, strict=True):
            try:
                played.append(play(conversation, memory, partial(progress.advance, task)))
            except (BudgetError, InputError) as error:
                raise type(error)(f"line {conversation.line}: {error}") from None
    return played


def _expiries(found: Sequence[Conversation], memories: Sequence[Memory]) -> dict[Memory, float]:
    """An export says when its session expires. Other files get their kind of memory's `ttl`."""
    expiries = {}
    for conversation, memory in zip(found, memories, strict=True):
        setup, ttl = conversation.setup, session_of(memory).settings.ttl
        if setup.expires_at:
            expiries[memory] = setup.expires_at
        elif ttl and setup.version == 1:
            expiries[memory] = time.time() + ttl
    return expiries


def _store_all(
    store: Store, memories: Sequence[Memory], expiries: Mapping[Memory, float]
) -> tuple[list[Memory], list[Memory]]:
    """Returns those that were stored, and those that had expired."""
    stored, expired = list[Memory](), list[Memory]()
    for memory in memories:
        ttl = expiries[memory] - time.time() if memory in expiries else None
        if ttl is not None and ttl <= 0:
            expired.append(memory)
            continue
        try:
            if not catalog.copy_into(store, memory, ttl):
                raise StoreError(f"another writer has just begun session {memory.session_id!r}")
        except StoreError as error:
            rest = f". The {len(stored):,} before it are stored whole; run this again for the rest"
            raise StoreError(f"{error}{rest if stored else ''}") from None
        stored.append(memory)
    return stored, expired
