"""Made the samples in release_0_2. It runs against a checkout of that release, commit f56a56c:

    PYTHONPATH=$OLD/core python -m tests.format.make_samples NEW_FOLDER

The committed samples are never made again. Start from this script for a later release's.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import zlib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tests.format import dumps
from tests.format.sessions_0_2 import SCOPE, SESSIONS, answers_of, times_of
from tests.support import servers
from turnkeep import BufferMemory, CompactMemory, Message, list_sessions
from turnkeep.stores import open_store

KINDS = """system user assistant tool settings restart fold summary recall expansion pin unpin
    annotation rewind erasure checkpoint""".split()  # noqa: SIM905
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5E"
    "rkJggg=="
)
LOG = "\n".join("the gasket failed" if n == 17 else f"line {n} is routine" for n in range(30))


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def asks(call_id, name, arguments, **fields):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return said("assistant", None, tool_calls=[call], **fields)


def filler(turns):
    for n in range(turns):
        yield said("user", f"Could you tell me a little more about how bed {n} is doing today?")
        yield said("assistant", f"The beans in bed {n} are climbing well, and need some water.")


def chat(memory, turns):
    for message in filler(turns):
        memory.add(message)


def write_support(store):
    """Every kind of part, an archived output, a restart and an expansion."""
    BufferMemory("support/1", key="compact_memory", scope=SCOPE, store=store, pairs=1).add(
        said("user", f"A walrus came before the restart {chr(0)} {chr(0xD800)} 日本語"),
        said("assistant", "So it did."),
        said("user", "And then?"),
        said("assistant", "It left."),
    )
    memory = SESSIONS["support"](
        store=store,
        archive="archive",
        max_tool_chars=400,
        redact=lambda text: text.replace("4111 1111", "[card]"),
    )
    memory.restart(said("system", "Be kind."), said("system", "Be brief.", name="policy"))
    attachments = [
        {"type": "text", "text": "My order is ORD-7731, paid with 4111 1111."},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}},
        {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
        {"type": "file", "file": {"file_id": "file-1", "filename": "receipt.pdf"}},
        {"type": "hologram", "depth": 3},
    ]
    inline = {"type": "attachment", "kind": "image", "data": PNG_BASE64, "media_type": "image/png"}
    video = {"type": "attachment", "kind": "video", "url": "https://example.com/a.mp4"}
    memory.add(said("user", attachments, name="ana"))
    memory.add(asks("c1", "read_log", {"unit": "pump-2"}, reasoning_content="Read the log."))
    memory.add(said("tool", LOG, tool_call_id="c1"))
    memory.add(asks("c2", "refund", {"amount": 12.5}))
    failure = {"type": "text", "text": "Error: the bank is closed"}
    memory.add(Message(role="tool", tool_call_id="c2", is_error=True, id="r2", parts=[failure]))
    memory.add(said("assistant", "I saw a heron."))
    memory.add(Message(role="user", parts=[inline, video]), said("assistant", "Thank you."))
    chat(memory, 8)
    memory.expand(memory.search("heron")[0].ref, turns=6)  # a checkpoint will hold it
    chat(memory, 4)
    memory.annotate(title="A leaking pump")


def write_sibling(store):
    """Recalls a passage of another session."""
    memory = SESSIONS["sibling"](store=store)
    memory.add(said("user", "Is the kiosk open?"), said("assistant", "Until six."))
    memory.add(said("user", "What became of my order ORD-7731?"))
    assert "paid with" in "".join(each.text for each in memory.view())


def write_edited(store):
    """Pins, metadata, a key, a rewind, and the erasure of a message and of an archived output."""
    memory = SESSIONS["edited"](store=store, archive="archive", max_tool_chars=400)
    [first] = memory.add(said("user", "My locker is number 4417."), pin=True)
    [reply] = memory.add(said("assistant", "Noted."))
    [secret] = memory.add(said("user", "My password is swordfish."))
    *_, output = memory.add(asks("c1", "read_log", {}), said("tool", LOG, tool_call_id="c1"))
    [later] = memory.add(said("assistant", "The gate code is GC-88."))
    memory.pin(reply)
    memory.pin(later)
    memory.unpin(reply)
    memory.annotate(reply, rating=5)
    memory.annotate(title="Lockers", tags=["gym", "é"])
    chat(memory, 28)
    memory.annotate(first, checked=True)  # far enough behind to be indexed
    [draft, _] = memory.add(said("user", "I fly to Bergen."), said("assistant", "Bergen it is."))
    memory.rewind(draft)
    memory.add(said("user", "I fly to Tromsø."), idempotency_key="request-1")
    memory.add(said("assistant", "Pack a coat."))
    memory.erase(secret)
    memory.erase(output)


def write_compacted(store):
    options = {"summarizer": lambda _: "The user plans a garden.", "background": True}
    memory = SESSIONS["summarized"](store=store, **options)
    memory.add(said("user", "I live in Lisbon, and my booking is BK-2290."))
    memory.add(said("assistant", "Noted."))
    for message in filler(20):
        memory.add(message)
        memory.flush()

    memory = SESSIONS["embedded"](store=store)
    memory.add(said("user", "My bicycle is green, and stands in the shed behind the house."))
    memory.add(said("assistant", "Noted."))
    for message in [*filler(12), said("user", "Where does my bicycle stand?")]:
        memory.add(message)
        memory.flush()

    memory = SESSIONS["task"](store=store)  # its folds pass over the one request
    memory.add(said("user", "Please audit the stock of every shelf."))
    for n in range(14):
        stock = {"box": f"crate-{n}", "items": [{"sku": f"SKU-{n}40", "count": n}], "sealed": True}
        memory.add(asks(f"c{n}", "stock", {"shelf": f"S-{n}1"}))
        memory.add(said("tool", json.dumps(stock), tool_call_id=f"c{n}"))


def write_simple(store):
    for name in ("buffer", "window", "turns"):
        memory = SESSIONS[name](store=store)
        memory.add(said("system", "Be brief."), said("user", "I saw a kestrel."))
        memory.add(said("assistant", "Lucky you."))
        chat(memory, 2)


def write_expired(store):
    """Leaves an archived file that only the archive register leads to."""
    memory = CompactMemory("expired", store=store, archive="archive", max_tool_chars=400, ttl=1)
    memory.add(
        said("user", "Read it."), asks("c1", "read_log", {}), said("tool", LOG, tool_call_id="c1")
    )
    time.sleep(1.1)


def command(*arguments):
    words = [sys.executable, "-m", "turnkeep", *arguments]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def kinds_in(store):
    records = [each for key in store.keys("session/") for each in store.read(key).records]
    return {json.loads(each if each[:1] == b"[" else zlib.decompress(each))[2] for each in records}


def fill(url, folder):
    """Write every session. Returns what the release then answers."""
    for write in write_support, write_sibling, write_edited, write_compacted, write_simple:
        write(url)
    answers = {name: answers_of(name, url) for name in SESSIONS}
    store = open_store(url)
    assert kinds_in(store) == set(KINDS), set(KINDS) - kinds_in(store)
    assert store.keys("vectors/") and store.keys("archives/")
    write_expired(url)
    shutil.copytree("archive", folder / "archive")
    listed = [[each.session_id, each.key, str(each.updated_at)] for each in list_sessions(url)]
    times = {name: times_of(name, url) for name in SESSIONS}
    dumps.write_json(folder / "times.json", {"listed": listed, "messages": times})
    shutil.rmtree("archive")
    return answers


def make(folder):
    answers = fill("sqlite:///chat.db", folder / "sqlite")
    dumps.dump_sqlite("sqlite:///chat.db", folder / "sqlite")
    dumps.write_json(folder / "answers.json", answers)
    shutil.copytree(folder / "sqlite/archive", "archive")
    (folder / "export.jsonl").write_text(command("export", "--store", "chat.db"))
    shutil.rmtree("archive")
    with servers.Redis() as server:
        assert fill(server.url, folder / "redis") == answers
        dumps.dump_redis(server, folder / "redis")
    with servers.Postgres() as server:
        url = server.fresh_url()
        assert fill(url, folder / "postgres") == answers
        dumps.dump_postgres(url, folder / "postgres")
    with servers.Miniflare() as server:
        os.environ["CLOUDFLARE_BASE_URL"] = server.base_url
        os.environ["CLOUDFLARE_API_TOKEN"] = servers.PASSWORD
        url = server.fresh_url()
        assert fill(url, folder / "kv") == answers
        dumps.dump_kv(server, url, folder / "kv")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    target.mkdir()
    # The release stores an archive's absolute path, and the samples must open on any machine.
    relative_archive = patch("turnkeep.stores._archives.archive_location", str)
    with TemporaryDirectory() as scratch, chdir(scratch), relative_archive:
        make(target)
