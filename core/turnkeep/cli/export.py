"""`turnkeep export`, and reading sessions whole, which `show --transcript` does too."""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import click

from turnkeep._log.address import Address
from turnkeep._log.archiving import restored
from turnkeep._log.branch import WHOLE_LOG, Branch
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog, retrying
from turnkeep._log.profile_items import notes_in
from turnkeep._log.records import Annotation, Restart, Rewind
from turnkeep.cli import options
from turnkeep.cli.importers import conversations
from turnkeep.cli.importers.conversations import Conversation, Fork, MessageNotes, Note, Setup
from turnkeep.cli.terminal import inert, print_json
from turnkeep.memories import _catalog as catalog
from turnkeep.stores import Store
from turnkeep.stores.protocol import DamagedLogError

T = TypeVar("T")


@click.command(short_help="Print sessions as JSON Lines that replay reads back.")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@options.which_sessions
@options.as_json
def export(
    sessions: tuple[str, ...], store: Store, key: str | None, scope: dict[str, str], as_json: bool
) -> None:
    """Print these sessions, or all, as JSON Lines that `turnkeep replay --store` reads back."""
    found = [
        address
        for session in dict.fromkeys(sessions)
        for address in catalog.logs_of(store, session, key, scope)
    ] or catalog.addresses(store, None, key, scope)
    if not found:
        click.echo(options.nothing_matches(key, scope), err=True)
    _make_output_private()
    readable = Readable(store)
    stored = readable.each(read_session, found)
    records = (conversations.write(each.conversation) for each in stored)
    if as_json:
        print_json(list(records))
    else:
        for record in records:
            click.echo(json.dumps(record))
    readable.exit()


def _make_output_private() -> None:
    """After `export > FILE`, the shell has made a file that any account can read."""
    with suppress(OSError, AttributeError):  # it is no file of ours, or the system has no modes
        status = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            os.fchmod(sys.stdout.fileno(), status.st_mode & 0o700)


# Reading sessions whole


class StoredSession(NamedTuple):
    conversation: Conversation
    refs: list[str]
    on_branch: list[bool]


class Readable:
    """Goes through many sessions. One that can't be read is reported, and fails the command."""

    def __init__(self, store: Store) -> None:
        self._store, self.failed = store, False

    def each(
        self, read: Callable[[Store, Address], T | None], found: Iterable[Address]
    ) -> Iterator[T]:
        for address in found:
            try:
                result = read(self._store, address)
            except DamagedLogError as error:
                click.echo(f"Error: {inert(catalog.explain(error, address))}", err=True)
                self.failed = True
            else:
                if result is not None:
                    yield result

    def exit(self) -> None:
        if self.failed:
            raise click.exceptions.Exit(1)


def read_session(store: Store, address: Address) -> StoredSession | None:
    """None if the session has gone since it was listed."""
    return retrying(lambda: _read(SessionLog(store, address.store_key), address))


def _read(log: SessionLog, address: Address) -> StoredSession | None:
    tail = log.tail()
    if (settings := catalog.settings_in(tail)) is None:
        return None
    entries: list[Entry] = []
    numbers: dict[int, int] = {}  # of the messages, by position
    notes: dict[int, MessageNotes] = {}
    restarts: set[int] = set()
    forks: dict[int, Fork] = {}
    pinned = {pin.position for pin in tail.ledger.pins}
    branch, branches = WHOLE_LOG, list[Branch]()  # now, and when each message was added
    counts = []  # how many messages come before each record
    last_break = 0  # the position of the latest restart or rewind
    records = list(log.scan(tail.head))
    for position, record in enumerate(records):
        counts.append(count := len(entries))
        match record:
            case Entry():
                entries.append(record)
                numbers[position] = count
                branches.append(branch)
                notes[count] = MessageNotes(pinned=position in pinned, erased=record.erased)
            case Annotation(target, values) if target is not None:
                notes[numbers[target]].metadata.update(values)
            case Restart():
                restarts.add(count)
                last_break = position
            case Rewind(to=to):
                fork = Fork(before=counts[to]) if to in numbers else Fork(after=counts[to] - 1)
                # One that only removes or restores messages builds on the break just before it.
                if is_correction := to > last_break and counts[last_break] == count:
                    fork = forks.get(count, fork)
                else:
                    restarts.discard(count)
                branch, then = record.branch_at(position, records), branches[fork.message]
                back = Branch([*then.abandoned, range(to, position + 1)])
                is_plain = not is_correction and branch.abandoned == back.abandoned
                forks[count] = fork if is_plain else _with_changes(fork, entries, then, branch)
                last_break = position
    setup = Setup(
        settings=settings,
        key=None if address.key == catalog.default_key(settings["memory"]) else address.key,
        scope=dict(address.scope),
        remembered=tuple(
            Note.model_validate({name: getattr(item, name) for name in Note.model_fields})
            for item in notes_in(tail)
        ),
        forgotten=tuple(
            (numbers[each.position], each.start, each.stop)
            for each in tail.ledger.forgotten
            if each.position in numbers
        ),
        expires_at=tail.head.expires_at,
        restarts=tuple(sorted(restarts)),
        rewinds=forks,
        notes={number: each for number, each in notes.items() if each != MessageNotes()},
    )
    conversation = Conversation(
        [restored(entry).message for entry in entries],
        address.session_id,
        setup,
        times=[entry.created_at for entry in entries],
        metadata=tail.ledger.metadata,
    )
    on_branch = [entry.position in tail.branch for entry in entries]
    return StoredSession(conversation, [entry.ref for entry in entries], on_branch)


def _with_changes(fork: Fork, entries: list[Entry], then: Branch, now: Branch) -> Fork:
    """With the messages by which the branch differs from what going back alone would give."""
    stop = fork.message + 1 if fork.before is None else fork.before
    had = {number for number, entry in enumerate(entries[:stop]) if entry.position in then}
    has = {number for number, entry in enumerate(entries) if entry.position in now}
    changes = {"remove": tuple(sorted(had - has)), "restore": tuple(sorted(has - had))}
    return fork.model_copy(update=changes)
