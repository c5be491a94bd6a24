import base64
import itertools
from pathlib import Path

import pytest

from tests.stores.plain_words import NEW_KEY, OLD_KEY, WORDS, converse, words_in
from tests.support.chat import user
from tests.support.logs import fails
from turnkeep import BufferMemory, CompactMemory, StoreError, list_sessions, stores
from turnkeep.stores import SQLiteStore, open_store

pytest.importorskip("cryptography")


@pytest.fixture
def keys(monkeypatch):
    def set_keys(*given):
        monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", ",".join(key.hex() for key in given))

    return set_keys


def everything(store):
    memory = CompactMemory("s", store=store, scope={"user": "u7"}, max_tokens=500)
    return memory.history(1000), memory.view(), memory.stats().expires_at, list_sessions(store)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_plain_store_is_encrypted_and_then_put_under_a_new_key(request, turnkeep, keys, kind):
    url = request.getfixturevalue(f"{kind}_url")
    converse(url, "archive", ttl=3600)
    BufferMemory("later", store=url).add(user("Hi"))
    before = everything(url)

    for given in [OLD_KEY], [NEW_KEY, OLD_KEY]:
        keys(*given)
        assert turnkeep("encrypt", "--store", url, "--json").json["rewritten"] > 0
        assert turnkeep("encrypt", "--store", url, "--json").json["rewritten"] == 0
        assert everything(stores.EncryptedStore(url, keys=given[:1])) == before
        assert words_in(open_store(url), Path("archive")) == set()
        assert len(list(Path("archive").glob("*/*"))) == 1
    with fails("not among the keys"):
        list_sessions(stores.EncryptedStore(url, keys=[OLD_KEY]))


def test_no_plain_word_stays_in_the_sqlite_files(turnkeep, keys):
    converse("chat.db", "archive")
    keys(OLD_KEY)
    assert turnkeep("encrypt", "--store", "chat.db").status == 0
    held = b"".join(path.read_bytes() for path in Path().glob("chat.db*"))
    assert [word for word in WORDS if word.encode() in held] == []


@pytest.mark.parametrize("is_stored", [False, True], ids=["before a write", "after a write"])
def test_a_run_that_is_cut_short_anywhere_is_finished_by_the_next(
    turnkeep, keys, monkeypatch, is_stored
):
    converse("chat.db", "archive")
    before, replace, writes = everything("chat.db"), SQLiteStore.replace, itertools.count()

    def every_other_fails(store, *arguments):
        if not is_stored and next(writes) % 2:
            return replace(store, *arguments)
        if is_stored:
            replace(store, *arguments)
        raise StoreError("the power has failed")

    keys(OLD_KEY)
    monkeypatch.setattr("turnkeep.stores.encrypted._REWRITTEN_AT_ONCE", 8)
    monkeypatch.setattr(SQLiteStore, "replace", every_other_fails)
    statuses = (turnkeep("encrypt", "--store", "chat.db").status for _ in range(50))
    assert len(list(itertools.takewhile(bool, statuses))) in range(4, 50)
    assert everything(stores.EncryptedStore("chat.db", keys=[OLD_KEY])) == before
    assert words_in(open_store("chat.db"), Path("archive")) == set()


def test_a_changed_record_is_reported_and_not_signed_afresh(turnkeep, keys):
    plain = open_store("chat.db")
    for name in "ab":
        BufferMemory(name, store=stores.EncryptedStore(plain, keys=[OLD_KEY])).add(user("Hi"))
    head, [settings, message] = plain.read(key := min(plain.keys("session/")))
    plain.replace(key, head.generation, {0: message, 1: settings})
    keys(NEW_KEY, OLD_KEY)
    assert "moved or copied" in turnkeep("encrypt", "--store", "chat.db").error
    rewritten = stores.EncryptedStore(plain, keys=[NEW_KEY])
    assert BufferMemory("b", store=rewritten).text() == "user: Hi"


def test_an_archive_that_is_away_is_reported_and_encrypted_by_a_later_run(turnkeep, keys):
    view = converse("chat.db", "archive").view()
    Path("archive").rename("away")
    keys(OLD_KEY)
    assert "is missing" in turnkeep("encrypt", "--store", "chat.db").error
    Path("away").rename("archive")
    assert everything(stores.EncryptedStore("chat.db", keys=[OLD_KEY]))[1] == view
    assert turnkeep("encrypt", "--store", "chat.db").status == 0
    assert words_in(open_store("chat.db"), Path("archive")) == set()


def test_commands_take_the_keys_from_the_environment(turnkeep, monkeypatch):
    converse(stores.EncryptedStore("chat.db", keys=[OLD_KEY]), "archive")
    assert "TURNKEEP_ENCRYPTION_KEYS" in turnkeep("encrypt", "--store", "chat.db").error
    assert "TURNKEEP_ENCRYPTION_KEYS" in turnkeep("show", "s", "--store", "chat.db").error
    both = f"{NEW_KEY.hex()}, {base64.b64encode(OLD_KEY).decode()}"
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", both)
    Path("backup.jsonl").write_text(turnkeep("export", "--store", "chat.db").out)
    assert turnkeep("replay", "backup.jsonl", "--store", "copy.db").status == 0
    assert words_in(open_store("copy.db"), Path("archive")) == set()
    assert "quokka" in turnkeep("search", "s", "quokka", "--store", "copy.db").out


@pytest.mark.parametrize("text", ["", OLD_KEY.hex()[:-2], f"{OLD_KEY.hex()},", "é" * 64])
def test_a_key_that_is_not_usable_is_refused_and_not_shown(turnkeep, monkeypatch, text):
    BufferMemory("s", store="chat.db").add(user("Hi"))
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", text)
    error = turnkeep("sessions", "--store", "chat.db").error
    assert "TURNKEEP_ENCRYPTION_KEYS: key" in error and OLD_KEY.hex()[:16] not in error
