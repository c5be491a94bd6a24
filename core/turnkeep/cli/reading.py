"""`turnkeep sessions`, `show` and `search`. None of them writes to the store."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from turnkeep._search import Hit, SessionHit
from turnkeep._utils.text import counted, shorten
from turnkeep.cli import options
from turnkeep.cli.export import Readable, StoredSession, read_session
from turnkeep.cli.importers.conversations import MessageNotes
from turnkeep.cli.terminal import inert, new_console, new_table, print_json, print_messages
from turnkeep.errors import InputError
from turnkeep.memories import _catalog as catalog
from turnkeep.memories.searching import search_sessions
from turnkeep.stores import Store

_LONGEST_TITLE = 60


@click.command()
@options.which_sessions
@options.as_json
def sessions(store: Store, key: str | None, scope: dict[str, str], as_json: bool) -> None:
    """List the sessions in a store, or those whose scope includes the entries of --scope."""
    addresses, readable = catalog.addresses(store, None, key, scope), Readable(store)
    found = list(readable.each(catalog.describe, addresses))
    if not addresses and (key or scope or not as_json):
        click.echo(options.nothing_matches(key, scope), err=as_json)
    if as_json:
        print_json(found)
    elif found:
        _print_sessions(found)
    readable.exit()


def _print_sessions(found: list[dict[str, Any]]) -> None:
    columns = {
        "Session": [each["session"] for each in found],
        "Key": [each["key"] for each in found],
        "Scope": [" ".join(map("=".join, each["scope"].items())) for each in found],
        "Memory": [each["memory"] for each in found],
        "Messages": [f"{each['messages']:,}" for each in found],
        "Updated": [each["updated_at"] or "" for each in found],
        "Expires": [each["expires_at"] or "" for each in found],
        "Title": [shorten(str(each["title"] or ""), _LONGEST_TITLE) for each in found],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = new_table()
    for heading in columns:
        table.add_column(heading, justify="right" if heading == "Messages" else "left")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(inert, row))
    console = new_console()
    console.width = 100_000  # an id that is cut or wrapped can't be copied
    console.print(table)


@click.command()
@click.argument("session")
@options.which_sessions
@click.option("--transcript", is_flag=True, help="Show every message, with its ref and time.")
@click.option(
    "--at",
    type=click.IntRange(min=0),
    metavar="N",
    help="As it was when the transcript had N messages.",
)
@options.html
@options.as_json
def show(
    session: str,
    store: Store,
    key: str | None,
    scope: dict[str, str],
    transcript: bool,
    at: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Show what the model sees of a session."""
    address = catalog.locate(store, session, key, scope)
    memory, console = catalog.reopen(store, address), new_console()
    about = catalog.describe(store, address)
    stored = read_session(store, address) if transcript else None
    if about is None or (transcript and stored is None):
        raise InputError(f"session {session!r} has just expired or been deleted")
    if at is not None and at > about["messages"]:
        raise InputError(f"--at is {at}, but the transcript has {about['messages']} messages")
    if html:
        options.write_page(memory, html)
        if not as_json:
            console.print(f"Wrote {inert(str(html))}", soft_wrap=True)
            return
    shown = "transcript" if transcript else "view"
    messages = stored.conversation.messages[:at] if stored else memory.view(at=at)
    details = _details(stored)[:at] if stored else []
    if as_json:
        document = {**about, "at": at, shown: [message.to_openai() for message in messages]}
        print_json(document | {"details": details} if stored else document)
        return
    moment = "" if at is None else f" at message {at:,}"
    size = f"{about['memory']} memory, {counted(about['messages'], 'message')} stored"
    console.print(Text.assemble((inert(session), "bold"), f": the {shown}{moment} ({size})"))
    for label, value in ("Title", about["title"]), ("Updated", about["updated_at"]):
        if value:
            console.print(f"{label}: {inert(str(value))}", soft_wrap=True)
    console.print()
    for message, detail in zip_longest(messages, details):
        if detail:
            states = [state for state in ("pinned", "erased", "abandoned") if detail[state]]
            caption = filter(None, [detail["ref"], detail["created_at"], *states])
            console.print("  ".join(caption), style="dim")
        print_messages(console, [message], wrap=console.is_terminal)


def _details(stored: StoredSession) -> list[dict[str, Any]]:
    """What is known of each message besides its content."""
    times, notes = stored.conversation.times, stored.conversation.setup.notes
    return [
        {
            "ref": ref,
            "created_at": catalog.iso_time(times[number]),
            **notes.get(number, MessageNotes()).model_dump(),
            "abandoned": not stored.on_branch[number],
        }
        for number, ref in enumerate(stored.refs)
    ]


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[SESSION] QUERY...")
@click.option("--all", "everywhere", is_flag=True, help="Search every session of --scope.")
@options.which_sessions
@click.option(
    "--limit", type=click.IntRange(min=1), default=5, metavar="N", help="Most hits.  [default: 5]"
)
@options.as_json
def search(
    words: tuple[str, ...],
    everywhere: bool,
    store: Store,
    key: str | None,
    scope: dict[str, str],
    limit: int,
    as_json: bool,
) -> None:
    """Search a session's whole transcript, or with --all and no SESSION many sessions."""
    hits: Sequence[Hit]
    if everywhere and key:
        raise click.UsageError("--all searches every key, so it does not go with --key.")
    if everywhere:
        hits = search_sessions(store, " ".join(words), scope=scope, limit=limit)
    elif len(words) < 2:
        raise click.UsageError("Give a SESSION and a QUERY, or --all and a QUERY.")
    else:
        memory = catalog.reopen(store, catalog.locate(store, words[0], key, scope))
        hits = memory.search(" ".join(words[1:]), limit)
    if as_json:
        print_json([asdict(hit) for hit in hits])
        return
    console = new_console()
    for hit in hits:
        place = f"message {hit.index + 1:,}, {hit.role}, ref {hit.ref}"
        if isinstance(hit, SessionHit):
            place = f"session {inert(hit.session_id)}, key {inert(hit.key)}, {place}"
        console.print(place, style="cyan", soft_wrap=True)
        console.print(f"  {inert(hit.snippet)}", soft_wrap=True)
    if not hits:
        console.print("No message matches.")
