import fcntl
import os
import pwd
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.chat import calls, result, user
from tests.support.logs import add, batch, exit_code, fails, fork, query, records
from tests.support.turns import turn, whole_turns
from turnkeep import BufferMemory, CompactMemory, StoreError
from turnkeep.stores import SQLiteStore, open_store


@pytest.fixture
def folder():
    """One that other users can reach, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="turnkeep-test-") as name:
        yield Path(name)


def written_and_closed(path, *names):
    store = SQLiteStore(path)
    for name in names:
        BufferMemory("s", store=store).add(*turn(name))
    store.close()
    return path.read_bytes()


@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres"])
def test_a_full_disk_is_an_error_until_there_is_room(request, kind, folder):
    request.getfixturevalue(f"{kind}_url")  # skips if the server is not installed
    private = ["unshare", "--mount"]
    if os.geteuid() != 0:
        private += ["--map-current-user", "--keep-caps"]
    mount = 'mount -t tmpfs -o size=128m small "$0" && TMPDIR="$0" exec "$@"'
    on_small_disk = [*private, "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("needs Linux and the right to make a mount namespace")
    scenario = [sys.executable, "-m", "tests.support.full_disk", kind]
    subprocess.run([*on_small_disk, *scenario], cwd=request.config.rootpath, check=True)


@pytest.mark.parametrize("locked", ["file", "folder"])
def test_a_read_only_file_is_an_error_until_it_is_writable(folder, locked):
    path = folder / "chat.db"
    written_and_closed(path, "before")

    def as_an_ordinary_user():
        if os.geteuid() == 0:  # whom no mode stops
            nobody = pwd.getpwnam("nobody").pw_uid
            for each in folder, path:
                os.chown(each, nobody, -1)
            os.setuid(nobody)
        target = path if locked == "file" else folder
        target.chmod(0o555)
        memory = BufferMemory("s", store=path)
        with fails("read-?only"):
            memory.add(*turn("refused"))
        if locked == "file":
            assert whole_turns(memory) == ["before"]
        target.chmod(0o755)
        memory.add(*turn("after"))
        assert whole_turns(memory) == ["before", "after"]

    assert exit_code(fork(as_an_ordinary_user)) == 0


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"not a database" * 100, "not a database"),
        (lambda data: data[: len(data) // 2], "malformed"),
        (lambda data: data[:4096].ljust(len(data), b"\xff"), "malformed"),
    ],
    ids=["overwritten", "cut short", "scrambled"],
)
def test_a_damaged_file_is_an_error_until_it_is_restored(tmp_path, damage, cause):
    path = tmp_path / "chat.db"
    sound = written_and_closed(path, "before")
    path.write_bytes(damage(sound))
    memory = BufferMemory("s", store=path)
    for operation in memory.view, memory.transcript, lambda: memory.add(*turn("refused")):
        with fails(cause):
            operation()
    assert path.read_bytes() == damage(sound)
    path.write_bytes(sound)
    memory.add(*turn("after"))
    assert whole_turns(memory) == ["before", "after"]


def test_no_lost_page_passes_for_a_shorter_history(tmp_path):
    names = [f"turn {n}" for n in range(60)]
    sound = written_and_closed(tmp_path / "sound.db", *names)
    errors = 0
    for start in range(0, len(sound), 4096):
        path = tmp_path / f"{start}.db"
        path.write_bytes(sound[:start] + bytes(4096) + sound[start + 4096 :])
        try:
            assert whole_turns(BufferMemory("s", store=path)) == names
        except StoreError:
            errors += 1
    assert errors > 5


def test_a_file_emptied_while_in_use_is_an_error_until_it_is_deleted(tmp_path):
    store = SQLiteStore(tmp_path / "chat.db")
    add(store, b"a")
    store.close()
    store.path.write_bytes(b"")
    with fails("emptied"):
        store.read("log")
    store.path.unlink()
    add(store, b"b")
    assert records(store) == [b"b"]


def test_a_path_that_can_hold_no_file_is_not_an_empty_log(tmp_path):
    (tmp_path / "file").touch()
    for path, cause in [("", "a folder"), ("no/chat.db", "not exist"), ("file/a.db", "not exist")]:
        with fails(cause):
            SQLiteStore(tmp_path / path).read("log")


def test_a_file_locked_for_long_is_an_error_until_it_is_free(tmp_path, monkeypatch):
    monkeypatch.setattr("turnkeep.stores.sqlite.TIMEOUT_SECONDS", 0.2)
    store = SQLiteStore(tmp_path / "chat.db")
    add(store, b"a")
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with fails("locked"):
            add(store, b"refused")
    assert add(store, b"b").length == 2


def test_no_flipped_bit_in_the_schema_gives_another_kind_of_error(tmp_path):
    sound = written_and_closed(tmp_path / "sound.db", "before")
    for number, word in enumerate(re.finditer(rb"CREATE|INTEGER|turnkeep_|NULL", sound)):
        damaged = bytearray(sound)
        damaged[word.start() + 1] ^= 0x80
        (path := tmp_path / f"{number}.db").write_bytes(damaged)
        with SQLiteStore(path) as store, suppress(StoreError):
            assert whole_turns(BufferMemory("s", store=store)) == ["before"]
            BufferMemory("s", store=store).add(*turn("after"))


@pytest.mark.parametrize("damage", ["length = -1", "key = CAST(key AS BLOB)"])
def test_an_impossible_value_in_a_logs_row_is_a_store_error(sqlite_url, damage):
    BufferMemory("s", store=sqlite_url, scope={"user": "u"}).add(user("Hi"))
    query(sqlite_url, f"UPDATE turnkeep_logs SET {damage}")
    store = open_store(sqlite_url)
    with fails("damaged"):
        store.read(store.recent({"user": "u"}, None, None)[0].key)


def test_new_files_are_private_and_an_existing_one_keeps_its_mode(tmp_path):
    umask = os.umask(0o022)
    try:
        memory = CompactMemory("s", store=tmp_path / "chat.db", archive=tmp_path / "deep/archive")
        memory.add(user("Go"), calls("a"), result("a", "a line\n" * 1000))
        modes = [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")]
        assert modes == [0] * 7
        (tmp_path / "shared.db").touch()
        add(SQLiteStore(tmp_path / "shared.db"), b"a")
        assert (tmp_path / "shared.db").stat().st_mode & 0o777 == 0o644
    finally:
        os.umask(umask)


def test_only_a_durable_batch_waits_for_the_disk(tmp_path, monkeypatch):
    """SQLite syncs in C, out of a test's sight, so this looks at what it is told."""
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(statements.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    store = SQLiteStore(tmp_path / "chat.db")
    head = add(store, b"a message")
    store.append("log", batch(head, b"a digest")._replace(durable=False))
    store.replace("log", head.generation, {0: b"erased"})
    told = [each.split()[-1] for each in statements if "synchronous" in each or each == "COMMIT"]
    assert told == ["FULL", "COMMIT", "NORMAL", "COMMIT", "FULL", "COMMIT"]


def test_on_an_old_sqlite_no_commit_or_checkpoint_runs_beside_another(tmp_path, monkeypatch):
    monkeypatch.setattr("turnkeep.stores.sqlite._HAS_WAL_RESET_BUG", True)
    wal, connect, seen = tmp_path / "chat.db-wal", sqlite3.connect, []

    def note_if_locked(statement):
        if statement == "COMMIT" or "wal_checkpoint" in statement:
            with wal.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    seen.append(statement)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(note_if_locked)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    store = SQLiteStore(tmp_path / "chat.db")
    add(store, b"a")
    store.delete("log")
    assert seen == ["COMMIT", "COMMIT", "PRAGMA wal_checkpoint(TRUNCATE)"]

    monkeypatch.setattr("turnkeep.stores.sqlite.TIMEOUT_SECONDS", 0.1)
    with wal.open() as file, fails("locked"):
        fcntl.flock(file, fcntl.LOCK_EX)
        add(store, b"refused")
