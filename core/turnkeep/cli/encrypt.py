"""`turnkeep encrypt`."""

from typing import cast

import click

from turnkeep import stores
from turnkeep._log.archiving import NewFiles, is_plain, remove_unlinked
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.refs import ref_to
from turnkeep._utils.text import counted
from turnkeep.cli import options
from turnkeep.cli.terminal import inert, print_json
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.protocol import DamagedLogError, Store, is_encrypted
from turnkeep.stores.session_keys import SESSIONS_PREFIX
from turnkeep.stores.urls import KEYS_VARIABLE


@click.command(short_help="Encrypt a store, or put it under a new key.")
@options.store
@options.as_json
def encrypt(store: Store, as_json: bool) -> None:
    """Rewrite a store under the first key in TURNKEEP_ENCRYPTION_KEYS.

    Records may be plain, or under any of the other keys. Stop the workers first. If the command is
    cut short, run it again.
    """
    if not is_encrypted(store):
        raise InputError(f"set {KEYS_VARIABLE} to the new key, then any old ones, with commas")
    encrypted = cast("stores.EncryptedStore", store)
    records, problems = 0, []
    # Sessions come last, since their files are found through the lists of archives.
    for key in sorted(store.keys(), key=lambda key: key.startswith(SESSIONS_PREFIX)):
        try:
            records += encrypted.rewrite(key)
            if key.startswith(SESSIONS_PREFIX):
                problems += _encrypt_files(SessionLog(store, key))
        except DamagedLogError as error:
            problems.append(str(error))
    if isinstance(encrypted.store, stores.SQLiteStore):
        encrypted.store.vacuum()
    for problem in problems:
        click.echo(f"Error: {inert(problem)}", err=True)
    if problems:
        raise StoreError("all else was rewritten. Restore or erase these, and run this again.")
    if as_json:
        print_json({"rewritten": records})
    else:
        click.echo(f"Rewrote {counted(records, 'record')}. All are now under the first key.")


def _encrypt_files(log: SessionLog) -> list[str]:
    """Replace the session's plain files, and return what is wrong with those that can't be read."""
    head, problems = log.head(), []
    for entry in log.scan_past_damage(head):
        if isinstance(entry, Entry) and (link := entry.archived) and is_plain(link):
            try:
                entry.archived = NewFiles(log, link.archive, head.generation).copy(link)
            except DamagedLogError as error:
                problems.append(f"{ref_to(entry.position)} of {log.key!r}: {error}")
            else:
                log.replace(head, {entry.position: entry})
    if head.generation:
        remove_unlinked(log, head)
    return problems
