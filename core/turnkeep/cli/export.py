"""`turnkeep export`."""

import json
import os
import stat
import sys
from contextlib import suppress

import click

from turnkeep.cli import options
from turnkeep.cli.importers import conversations
from turnkeep.cli.stored import Readable, read_session
from turnkeep.cli.terminal import print_json
from turnkeep.memories import _catalog as catalog
from turnkeep.stores import Store


@click.command(short_help="Print sessions as JSON Lines that replay reads back.")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@options.store
@options.key
@options.scope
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
