"""Each line of records_vN.jsonl is a record as format N spells it. Only ever add lines."""

import json
import random
import zlib
from pathlib import Path
from typing import get_args

import pytest

from tests.support.chat import assistant, user
from turnkeep import BufferMemory, StoreError
from turnkeep._log.codec import decode, encode
from turnkeep._log.records import Record
from turnkeep.stores import Batch, InMemoryStore

OLD_RECORDS = Path(__file__).with_name("records_v2.jsonl").read_bytes().splitlines()
# It begins with the same records, in the same order.
RECORDS = Path(__file__).with_name("records_v3.jsonl").read_bytes().splitlines()


def written_again(record):
    written = encode(decode(record, 40), nonce=json.loads(record)[1][8:])
    return written if written[:1] == b"[" else zlib.decompress(written)


def record_of(*fields):
    rest = b'",' + json.dumps(fields).encode()[1:]
    return b'[3,"%08x' % zlib.crc32(rest) + rest


def session_with(*records):
    store = InMemoryStore()
    memory = BufferMemory("s", store=store)
    memory.add(user("Hello"))
    [key] = store.keys("session/")
    store.append(key, Batch(records, "token", store.read(key).head))
    return memory


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: json.loads(record)[2])
def test_a_record_is_written_as_it_was_read(record):
    assert written_again(record) == record


def test_a_record_of_format_2_is_read_as_its_twin_in_format_3():
    assert list(map(written_again, OLD_RECORDS)) == RECORDS[: len(OLD_RECORDS)]


def test_a_passage_of_format_2_has_its_text():
    [recall] = [decode(each, 40) for each in OLD_RECORDS if json.loads(each)[2] == "recall"]
    text = "Tell me something about a concert, please. This is question 4."
    assert recall.passages[0] == (16, 0, 62, "user", 1798219637.612, text, None)


def test_every_kind_of_record_has_a_sample():
    assert {type(decode(record, 40)) for record in RECORDS} == set(get_args(Record))


def test_unknown_optional_fields_are_passed_over():
    body = {"parts": [{"type": "text", "text": "Hi", "tone": "warm"}], "mood": 3}
    settings = {"values": {"memory": "buffer", "pairs": 2, "colour": "red"}, "by": "someone"}
    memory = session_with(
        record_of("settings", settings), record_of("assistant", body, 1000, None, None, "more")
    )
    memory.add(user("Bye"))
    assert memory.view(at=2)[-1].to_openai() == assistant("Hi")


def test_an_unknown_kind_of_record_asks_for_an_upgrade():
    with pytest.raises(StoreError, match="upgrade"):
        session_with(record_of("forecast", {})).view()


def test_no_flipped_bit_changes_a_record_unnoticed():
    chance = random.Random(1)
    for record in RECORDS:
        # The checksum does not cover the version, and one flip turns 3 into 2, which reads alike.
        assert written_again(b"[2" + record[2:]) == record
        for _ in range(200):
            damaged = bytearray(record)
            damaged[chance.randrange(len(record))] ^= 1 << chance.randrange(8)
            if not damaged.startswith(b"[2"):
                with pytest.raises(StoreError):
                    decode(bytes(damaged), 40)
