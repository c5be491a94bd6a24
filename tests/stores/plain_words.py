"""A conversation with a rare word in each place that can hold text, and a search for those."""

import zlib
from contextlib import suppress

from tests.support.chat import assistant, calls, feed, result, small_talk, user
from turnkeep import CompactMemory

OLD_KEY, NEW_KEY = bytes(range(32)), bytes(range(32, 64))
WORDS = ["marmalade", "zeppelin", "quokka", "obsidian", "tamarind"]


def converse(store, archive, **options):
    memory = CompactMemory(
        "s",
        store=store,
        scope={"user": "u7"},
        archive=archive,
        max_tokens=500,
        summarizer=lambda _: "tamarind",
        embedder=lambda texts: [[1.0, len(text)] for text in texts],
        **options,
    )
    memory.add(user("Always answer about marmalade."), assistant("A zeppelin, then."))
    memory.add(user("Read it."), calls("a"), result("a", "a routine line\n" * 500 + "a quokka"))
    memory.annotate(title="obsidian")
    feed(memory, small_talk(12)).flush()
    return memory


def words_in(store, archive):
    """The words in any key, record or archived file, as it is or decompressed from any byte on."""
    held = [key.encode() for key in store.keys("")]
    held += [record for key in store.keys("") for record in store.read(key).records]
    held += [path.read_bytes() for path in archive.glob("*/*")]
    for data in list(held):
        for start in range(min(len(data), 64)):
            with suppress(zlib.error):
                held.append(zlib.decompressobj().decompress(data[start:]))
    return {word for word in WORDS if any(word.encode() in data for data in held)}
