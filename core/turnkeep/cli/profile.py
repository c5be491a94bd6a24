"""`turnkeep profile`."""

from dataclasses import asdict

import click

from turnkeep.cli import options
from turnkeep.cli.terminal import inert, print_json
from turnkeep.errors import InputError
from turnkeep.memories import _catalog as catalog
from turnkeep.memories.compact import CompactMemory
from turnkeep.stores import Store


@click.command()
@click.argument("session", required=False)
@options.which_sessions
@click.option("--forget", metavar="ID", help="Remove this item for good, and list the others.")
@options.as_json
def profile(
    session: str | None,
    store: Store,
    key: str | None,
    scope: dict[str, str],
    forget: str | None,
    as_json: bool,
) -> None:
    """List what the user has laid down in SESSION or, with only --scope, in all their sessions."""
    memory = _memory(store, session, key, scope)
    if forget is not None:
        memory.forget(forget)
    items = memory.profile()
    times = [at.isoformat("T", "seconds") if (at := item.created_at) else None for item in items]
    if as_json:
        print_json(
            [asdict(item) | {"created_at": time} for item, time in zip(items, times, strict=True)]
        )
        return
    for item, time in zip(items, times, strict=True):
        origin = filter(None, [item.id, time, item.source, item.session_id, item.ref])
        click.echo(f"{inert('  '.join(origin))}\n  {inert(item.text)}")
    if not items:
        click.echo("The profile is empty.")


def _memory(
    store: Store, session: str | None, key: str | None, scope: dict[str, str]
) -> CompactMemory:
    if session is None:
        if not scope:
            raise click.UsageError(
                "Name a SESSION, or give the whole scope of a user with --scope."
            )
        key = key or catalog.default_key("compact")
        return CompactMemory(store=store, key=key, scope=scope, profile="scope")
    address = catalog.locate(store, session, key, scope)
    if not isinstance(memory := catalog.reopen(store, address), CompactMemory):
        raise InputError(f"session {session!r} is not of a compact memory, so it has no profile")
    return memory
