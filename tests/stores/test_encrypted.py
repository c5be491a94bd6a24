import base64
import copy
import hashlib
import itertools
import pickle
import traceback

import pytest

from tests.stores.plain_words import NEW_KEY, OLD_KEY, WORDS, converse, words_in
from tests.support.chat import assistant, dicts, user
from tests.support.logs import add, batch, fails, records
from turnkeep import BufferMemory, CompactMemory, InputError, list_sessions, stores
from turnkeep.stores import NO_LOG, InMemoryStore

pytest.importorskip("cryptography")


@pytest.fixture
def plain():
    return InMemoryStore()


@pytest.fixture
def store(plain):
    return stores.EncryptedStore(plain, keys=[OLD_KEY])


def overwrite(plain, changes, key="log"):
    assert plain.replace(key, plain.read(key).head.generation, changes)


def test_no_word_of_a_conversation_is_in_any_record_or_file(any_store, tmp_path):
    converse(unencrypted := InMemoryStore(), tmp_path / "plain")
    assert words_in(unencrypted, tmp_path / "plain") == set(WORDS)

    store = stores.EncryptedStore(any_store, keys=[OLD_KEY])
    memory = converse(store, tmp_path / "archive")
    assert words_in(store.store, tmp_path / "archive") == set()
    assert dicts(memory.transcript()) == dicts(converse(InMemoryStore(), None).transcript())
    assert [each.metadata for each in list_sessions(store)] == [memory.metadata()]

    memory.erase(memory.search("quokka")[0].ref)
    assert "quokka" not in words_in(store, tmp_path / "archive")
    assert list((tmp_path / "archive").glob("*/*")) == []


def test_equal_outputs_have_nothing_in_common_in_their_files_or_their_names(tmp_path):
    for _ in range(2):
        converse(stores.EncryptedStore(InMemoryStore(), keys=[OLD_KEY]), tmp_path)
    first, second = tmp_path.glob("*/*")
    assert first.read_bytes()[4:20] != second.read_bytes()[4:20]
    for file in first, second:  # a hash of the text would confirm a guess
        assert file.name.endswith(hashlib.sha256(file.read_bytes()).hexdigest()[:32])


def test_a_changed_file_is_an_error_that_shows_no_secret(store, tmp_path):
    memory = converse(store, tmp_path)
    [file] = tmp_path.glob("*/*")
    file.write_bytes(file.read_bytes()[:-1])
    with fails(f"{file.name} is damaged$"):
        memory.transcript()


def test_no_changed_bit_and_no_cut_goes_unnoticed(store, plain):
    add(store, b"hello")
    [record] = records(plain)
    for at in range(len(record)):
        for damaged in record[:at], record[:at] + bytes([record[at] ^ 1]) + record[at + 1 :]:
            overwrite(plain, {0: damaged})
            with fails("record 0"):
                store.read("log")


def test_a_record_opens_only_in_its_own_log_and_generation(store, plain):
    head = add(store, b"theirs", key="other")
    store.append("log", batch(NO_LOG, b"ours")._replace(token=head.generation))
    [ours], [theirs] = records(plain), records(plain, "other")
    overwrite(plain, {0: theirs})
    with fails("changed or moved"):
        store.read("log")
    store.delete("log")
    add(store, b"after a clear")
    overwrite(plain, {0: ours})
    with fails("changed or moved"):
        store.read("log")


@pytest.mark.parametrize("is_swap", [True, False], ids=["swapped", "copied"])
def test_records_cannot_be_reordered_even_if_their_writers_were_behind(store, plain, is_swap):
    first = add(store, b"0", b"1")
    for record in b"2", b"3", b"4":
        store.append("log", batch(first, record))
    sound = dict(enumerate(records(plain)))
    for source, target in itertools.permutations(sound, 2):
        swap = {source: sound[target]} if is_swap else {}
        overwrite(plain, sound | {target: sound[source]} | swap)
        for span in (0, None), (target, target + 1):
            with fails("moved or copied"):
                store.read("log", *span)


def test_a_wrong_key_neither_reads_nor_writes_a_session(store, plain):
    BufferMemory("s", store=store).add(user("Hello"))
    wrong = stores.EncryptedStore(plain, keys=[NEW_KEY])
    memory = BufferMemory("s", store=wrong)
    for call in memory.view, lambda: memory.add(user("Hi")), lambda: list_sessions(wrong):
        with fails("not among the keys") as caught:
            call()
    shown = "".join(traceback.format_exception(caught.value)) + repr(wrong)
    assert not any(form in shown for form in (NEW_KEY.hex(), repr(NEW_KEY)[2:-1]))
    assert BufferMemory("s", store=store).text() == "user: Hello"


def test_the_first_key_writes_and_any_reads(store, plain):
    add(store, b"old")
    add(both := stores.EncryptedStore(plain, keys=[NEW_KEY, OLD_KEY]), b"new")
    assert records(both) == [b"old", b"new"]
    assert stores.EncryptedStore(plain, keys=[NEW_KEY]).read("log", 1).records == [b"new"]


def test_plain_and_encrypted_sessions_are_not_taken_for_each_other(store, plain):
    BufferMemory("plain", store=plain).add(user("Hello"))
    [ref, _] = BufferMemory("encrypted", store=store).add(user("Hello"), assistant("Hi"))
    with fails("turnkeep encrypt"):
        BufferMemory("plain", store=store).view()
    with fails("is encrypted"):
        BufferMemory("encrypted", store=plain).erase(ref)
    assert len(BufferMemory("encrypted", store=store).transcript()) == 2


def test_keys_are_not_serialised(store):
    assert copy.deepcopy(store) is store
    with pytest.raises(TypeError, match="keys"):
        pickle.dumps(store)


@pytest.mark.parametrize("keys", [[], OLD_KEY, [OLD_KEY[:16]], [OLD_KEY.hex()], "k" * 32, None])
def test_unusable_keys_are_refused(plain, keys):
    with pytest.raises(InputError, match="32 bytes"):
        stores.EncryptedStore(plain, keys=keys)


def test_the_default_store_takes_keys_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNKEEP_STORE", str(tmp_path / "chat.db"))
    monkeypatch.setenv("TURNKEEP_ENCRYPTION_KEYS", OLD_KEY.hex())
    CompactMemory("s").add(user("Hello"))
    store = stores.EncryptedStore(tmp_path / "chat.db", keys=[OLD_KEY])
    assert CompactMemory("s", store=store).text() == "user: Hello"


@pytest.mark.parametrize("place", ["in memory", "in a file"])
def test_a_saved_buffer_holds_no_key_and_no_text(place, plain, tmp_path):
    buffers = pytest.importorskip("llama_index_turnkeep")
    store = stores.EncryptedStore(
        plain if place == "in memory" else tmp_path / "a.db", keys=[OLD_KEY]
    )
    buffer = buffers.TurnkeepChatMemoryBuffer(converse(store, tmp_path / "archive"))
    saved = buffer.to_string().encode() + pickle.dumps(buffer)
    secrets = [OLD_KEY, OLD_KEY.hex().encode(), base64.b64encode(OLD_KEY), *map(str.encode, WORDS)]
    assert [each for each in secrets if each in saved] == []
    assert pickle.loads(pickle.dumps(buffer)).get_all() == buffer.get_all()
