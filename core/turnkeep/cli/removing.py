"""`turnkeep delete`, `erase` and `prune`."""

import sys

import click

from turnkeep._log.address import Address
from turnkeep._log.log import SessionLog
from turnkeep._log.refs import ref_to
from turnkeep._session import erasing
from turnkeep._utils.text import counted
from turnkeep.cli import options
from turnkeep.cli.terminal import inert, print_json
from turnkeep.errors import StoreError
from turnkeep.memories import _catalog as catalog
from turnkeep.memories.base import Memory
from turnkeep.memories.buffer import BufferMemory
from turnkeep.memories.sessions import delete_in_scope
from turnkeep.stores import Store

_yes = click.option("--yes", "-y", is_flag=True, help="Don't ask first.")


@click.command(short_help="Delete a session, or all in a scope.")
@click.argument("session", required=False)
@options.which_sessions
@_yes
@options.as_json
def delete(
    session: str | None,
    store: Store,
    key: str | None,
    scope: dict[str, str],
    yes: bool,
    as_json: bool,
) -> None:
    """Delete a session's memory and what it archived.

    With no SESSION, delete every session whose scope includes the entries of --scope.
    """
    if session is not None:
        found = [catalog.locate(store, session, key, scope)]
        what = _in_words(found[0])
    elif not scope:
        raise click.UsageError("name a SESSION, or give --scope to delete all that match it.")
    elif found := catalog.addresses(store, None, key, scope):
        what = f"{counted(len(found), 'session')} with {options.in_words(key, scope)}"
    else:
        delete_in_scope(store, scope, [])  # expired sessions may have left files
        raise click.ClickException(f"nothing was deleted. {options.nothing_matches(key, scope)}")
    if not yes:
        _confirm(f"Delete {what}", "deleted")
    if session is None:
        delete_in_scope(store, scope, [address.store_key for address in found])
    else:
        erasing.delete_log(SessionLog(store, found[0].store_key))
    deleted = list(map(catalog.identify, found))
    if as_json:
        print_json({"deleted": deleted if session is None else deleted[0]})
    else:
        click.echo(f"Deleted {what}.")


@click.command(short_help="Remove the content of messages for good.")
@click.argument("session")
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
@options.which_sessions
@_yes
@options.as_json
def erase(
    session: str,
    refs: tuple[str, ...],
    store: Store,
    key: str | None,
    scope: dict[str, str],
    yes: bool,
    as_json: bool,
) -> None:
    """Remove the content of messages for good, and all that was made from them.

    A REF is a message such as m12, or a range such as m12-40. `show --transcript` and `search`
    print them.
    """
    address = catalog.locate(store, session, key, scope)
    log = SessionLog(store, address.store_key)
    positions = (at for ref in refs for at in erasing.messages_named(log, log.head(), ref))
    named = list(map(ref_to, dict.fromkeys(positions)))
    what = f"{counted(len(named), 'message')} of {_in_words(address)}"
    if not yes:
        _confirm(f"Erase {what}", "erased")
    memory = _memory_at(store, address)
    for ref in refs:
        memory.erase(ref)
    if as_json:
        print_json({**catalog.identify(address), "erased": named})
    else:
        click.echo(f"Erased {what}.")


@click.command()
@options.store
@options.as_json
def prune(store: Store, as_json: bool) -> None:
    """Delete expired sessions and what they archived."""
    expired, archives = erasing.prune(store)
    if as_json:
        print_json({"expired": expired, "archives": archives})
    else:
        click.echo(
            f"Deleted {counted(expired, 'expired session')},"
            f" and the archived files of {counted(archives, 'session')}."
        )


def _memory_at(store: Store, address: Address) -> Memory:
    """With the session's own settings, to make its digest again, unless they can't be read."""
    try:
        return catalog.reopen(store, address)
    except StoreError:
        scope = dict(address.scope)
        return BufferMemory(address.session_id, store=store, key=address.key, scope=scope)


def _in_words(address: Address) -> str:
    details = options.in_words(address.key, dict(address.scope))
    return f"session {inert(address.session_id)} ({details})"


def _confirm(action: str, done: str) -> None:
    # Not click.confirm, which writes part of its prompt to standard output.
    click.echo(f"{action} for good? [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise click.ClickException(f"nothing was {done}. Answer y, or pass --yes.")
