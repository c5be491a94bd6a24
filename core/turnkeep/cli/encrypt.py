"""`turnkeep encrypt`."""

from functools import partial
from typing import cast

import click

from turnkeep import stores
from turnkeep._log.archiving import NewFiles, read_file, remove_unlinked
from turnkeep._log.codec import decode_or_damaged, encode
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._utils.text import counted
from turnkeep.cli import options
from turnkeep.cli.terminal import inert, print_json
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.protocol import DamagedLogError, Head, Store, is_encrypted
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
    records, failures = 0, 0
    # Sessions come last, since their files are found through the lists of archives.
    for key in sorted(store.keys(), key=lambda key: key.startswith(SESSIONS_PREFIX)):
        try:
            records += _rewrite(encrypted, key)
        except DamagedLogError as error:
            click.echo(f"Error: {inert(key)}: {inert(str(error))}", err=True)
            failures += 1
    if isinstance(encrypted.store, stores.SQLiteStore):
        encrypted.store.vacuum()
    if failures:
        raise StoreError(
            f"{counted(failures, 'damaged log')} could not be finished, and all others were."
            " Restore or delete those sessions, and run this again."
        )
    if as_json:
        print_json({"rewritten": records})
    else:
        click.echo(f"Rewrote {counted(records, 'record')}. All are now under the first key.")


def _rewrite(store: "stores.EncryptedStore", key: str) -> int:
    if not key.startswith(SESSIONS_PREFIX):
        return store.rewrite(key, lambda _head, _position, record: record)
    log = SessionLog(store, key)
    rewritten = store.rewrite(key, partial(_with_file_encrypted, log))
    if (head := log.head()).generation:
        remove_unlinked(log, head)
    return rewritten


def _with_file_encrypted(log: SessionLog, head: Head, position: int, record: bytes) -> bytes:
    """A plain record, linking to an encrypted copy of its archived file if it has one."""
    entry = decode_or_damaged(record, position)
    if not isinstance(entry, Entry) or not (link := entry.archived):
        return record
    name = NewFiles(log, link.archive, head.generation).put(read_file(link))
    entry.archived = link._replace(name=name)
    return encode(entry)
