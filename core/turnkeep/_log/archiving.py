"""Moves a message out to an archive, and brings it back.

A link's name is `GENERATION/FILE`. In an encrypted store, `#` and the file's own secret follow, so
whoever can read the record can read the file, and nobody else.
"""

import os
from contextlib import suppress
from hashlib import sha256

from turnkeep._log import archive_register
from turnkeep._log.codec import decode, encode
from turnkeep._log.entry import ArchiveLink, Entry
from turnkeep._log.log import SessionLog
from turnkeep._messages.notes import NOTES
from turnkeep._messages.parts import Text
from turnkeep.stores._archives import absolute_location, open_archive
from turnkeep.stores.protocol import DamagedLogError, Head, is_encrypted


class NewFiles:
    """The files that one append links to. They are written before it, and confirmed after it."""

    def __init__(self, log: SessionLog, archive: str, generation: str) -> None:
        self._log, self._generation = log, generation
        self._location = absolute_location(archive)
        self._files: dict[str, bytes] = {}
        archive_register.register(log.store, log.key, generation, self._location)

    def move_out(self, entry: Entry, summary: str, tokens: int) -> Entry:
        """Write the message to a file, and return the entry that the log keeps in its place."""
        link = ArchiveLink(
            self._location, self._put(encode(entry)), len(entry.message.text), tokens
        )
        return _stub(entry, summary, link)

    def copy(self, link: ArchiveLink) -> ArchiveLink:
        """Write a link's file again, encrypted if the store is by now."""
        return link._replace(name=self._put(_read_file(link)))

    def confirm(self, head: Head) -> None:
        """After the append, which gave `head`: undo what a clear or an erasure did just before."""
        store, key, archive = self._log.store, self._log.key, open_archive(self._location)
        for file, data in self._files.items():
            if not archive.has(file):
                archive.put(file, data)
        archive_register.register(store, key, self._generation, self._location)
        archive_register.watch(store, key, head)

    def discard(self) -> None:
        """After an append that the store has refused."""
        for file in self._files:
            open_archive(self._location).remove(file)

    def _put(self, data: bytes) -> str:
        """Write a file, and return the name for its link."""
        secret = ""
        if is_encrypted(self._log.store):
            from turnkeep.stores.encrypted import encrypt_file

            data, secret = encrypt_file(data)
        file = f"{self._generation}/{os.urandom(4).hex()}{_checksum(data)}"
        open_archive(self._location).put(file, data)
        self._files[file] = data
        return f"{file}#{secret}" if secret else file


def restored(entry: Entry) -> Entry:
    """The entry with its whole message. Raises `StoreError` if its file is lost or damaged."""
    if not (link := entry.archived):
        return entry
    if not isinstance(whole := decode(_read_file(link), entry.position), Entry):
        raise DamagedLogError(f"archive {link.archive}: {_file_of(link)} holds no message")
    return whole


def _read_file(link: ArchiveLink) -> bytes:
    file, _, secret = link.name.partition("#")
    data = open_archive(link.archive).get(file)
    if not file.endswith(_checksum(data)):
        raise DamagedLogError(f"archive {link.archive}: {file} is damaged")
    if not secret:
        return data
    from turnkeep.stores.encrypted import decrypt_file

    return decrypt_file(data, secret)


def remove_unlinked(log: SessionLog, head: Head) -> None:
    """Remove the log's files that no message links to: those of erased ones, and of failed adds."""
    archive_register.remove_archived(log.store, log.key)
    for location in archive_register.archives_of(log.store, log.key, head.generation):
        archive, unlinked = open_archive(location), {}
        files = archive.names(head.generation)
        head = _later_head(log, head)
        for file in set(files) - _linked_files(log, head):
            with suppress(DamagedLogError):  # it has gone already
                unlinked[file] = archive.get(file)
        try:
            for file in unlinked:
                archive.remove(file)
        finally:
            # An add was in flight. If it ends after this, it finds its file gone and writes it.
            for file in _linked_files(log, _later_head(log, head), head.length) & unlinked.keys():
                archive.put(file, unlinked[file])


def _later_head(log: SessionLog, head: Head) -> Head:
    latest = log.head()
    return latest if latest.generation == head.generation else head


def _linked_files(log: SessionLog, head: Head, start: int = 0) -> set[str]:
    entries = (each for each in log.scan_past_damage(head, start) if isinstance(each, Entry))
    return {_file_of(entry.archived) for entry in entries if entry.archived}


def _stub(entry: Entry, summary: str, link: ArchiveLink) -> Entry:
    # Other extras go with the output: a framework's artifact can be as large as the text.
    own = {name: value for name, value in entry.message.extra.items() if name == NOTES}
    message = entry.message.with_text(summary).model_copy(update={"extra": own})
    parts = (Text(text=part.text) if isinstance(part, Text) else part for part in message.parts)
    stub = Entry(message.with_parts(parts))
    stub.created_at, stub.redacted = entry.created_at, entry.redacted
    stub.pinned, stub.batch_key = entry.pinned, entry.batch_key
    stub.archived, stub.changes = link, ("summarised",)
    return stub


def is_plain(link: ArchiveLink) -> bool:
    return "#" not in link.name


def _file_of(link: ArchiveLink) -> str:
    return link.name.partition("#")[0]


def _checksum(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
