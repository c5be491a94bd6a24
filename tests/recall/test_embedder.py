import threading
from collections import Counter

import pytest

from tests.recall.conversations import LIMIT, LOCKER, WHICH_LOCKER, after, ask, filler
from tests.support.chat import all_text, assistant, user
from tests.support.counting import Counting
from turnkeep import CompactMemory, delete_sessions
from turnkeep._search import embeddings
from turnkeep._session.erasing import prune
from turnkeep.stores import InMemoryStore

PET = user("Our labrador chews every slipper in the house."), assistant("Oh dear.")
WHICH_PET = "What kind of pet do I own?"


class Topics:
    """A dimension for each topic, and a last one for all else."""

    def __init__(self, topics=(("labrador", "pet", "dog"), ("chapter",), ("train",))):
        self.topics, self.batches = topics, []

    def __call__(self, texts):
        self.batches.append(texts)
        return [
            [*(any(word in text.lower() for word in topic) for topic in self.topics), 0.3]
            for text in texts
        ]

    @property
    def texts(self):
        return Counter(text for batch in self.batches for text in batch)


def vector_logs(store):
    return list(store.keys("vectors/"))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.fixture(scope="module")
def minilm():
    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"), options)

    def vector(text):
        encoded = tokenizer.encode(text)
        ids = numpy.array([encoded.ids[: sum(encoded.attention_mask)]])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return model.run(None, inputs)[0][0].mean(axis=0)

    return lambda texts: numpy.array([vector(text) for text in texts])


def test_a_real_model_finds_an_answer_that_shares_no_word(minilm, monkeypatch):
    monkeypatch.setattr(embeddings, "TURN_SECONDS", 60)
    assert "labrador" not in ask(after(*PET, *LOCKER), WHICH_PET)
    memory = after(*PET, *LOCKER, embedder=minilm)
    assert memory.search("dog breed")[0].index == 6
    assert memory.search("B37-259")[0].snippet.startswith("Write chapter 37")
    assert "labrador" in ask(memory, WHICH_PET)


def test_each_passage_is_embedded_once_in_batches_and_kept(any_store):
    first = Topics()
    memory = after(*PET, store=any_store, embedder=first, turns=100)
    memory.flush()
    assert "labrador" in ask(memory, WHICH_PET)
    memory.add(assistant("A big one."))
    memory.flush()
    assert set(first.texts.values()) == {1}
    assert len(first.batches) < len(first.texts) / 10

    second, store = Topics(), Counting(memory._session.log.store)
    cold = CompactMemory(memory.session_id, store=store, max_tokens=LIMIT, embedder=second)
    assert "labrador" in str(cold.search("dog"))
    assert len(second.texts) == 2  # the query, and the text by which an embedder is known


async def test_an_async_embedder():
    async def embed(texts):
        return Topics()(texts)

    memory = CompactMemory(max_tokens=LIMIT, embedder=embed, profile=False)
    await memory.aadd(*PET, *filler(50))
    await memory.aflush()
    assert "labrador" in all_text((await memory.aview(query=WHICH_PET))[-1:])


@pytest.mark.parametrize("in_this_process", [True, False])
def test_another_embedder_does_not_use_the_first_ones_vectors(in_this_process):
    store = InMemoryStore()
    memory = after(*PET, store=store, embedder=Topics())
    other = Topics([("chapter",), ("train",), ("labrador", "pet")])
    store = store if in_this_process else Counting(store)
    changed = CompactMemory(memory.session_id, store=store, max_tokens=LIMIT, embedder=other)
    assert changed.search("pet")[0].index == 6
    assert PET[0]["content"] in other.texts


def failing(texts):
    raise RuntimeError(f"no vectors for {texts}")


@pytest.mark.parametrize(
    "embedder",
    [
        failing,
        lambda texts: None,
        lambda texts: [[1.0]] * (len(texts) + 1),
        lambda texts: [[float("nan")] for _ in texts],
        lambda texts: [[1.0] * len(text) for text in texts],
    ],
)
def test_an_embedder_that_fails_leaves_words_and_one_warning(embedder, caplog):
    memory = after(*LOCKER, embedder=embedder)
    assert "sauna" in ask(memory, WHICH_LOCKER)
    assert memory.search("sauna")[0].index == 6
    [warning] = warnings(caplog)
    assert "embedder" in warning
    assert "pool" not in warning


def test_a_slow_embedder_leaves_words_and_is_used_once_it_recovers(monkeypatch, caplog):
    monkeypatch.setattr(embeddings, "TURN_SECONDS", 0.05)
    released = threading.Event()
    said = *PET, *filler(5, 500), *LOCKER
    memory = after(*said, embedder=lambda texts: released.wait() and Topics()(texts))
    assert "sauna" in ask(memory, WHICH_LOCKER)
    assert "labrador" not in ask(memory, "Is the dog mine?")
    assert len(warnings(caplog)) == 1
    monkeypatch.undo()
    released.set()
    memory.flush()
    assert "labrador" in ask(memory, WHICH_PET)


def test_the_embedder_gets_only_stored_text_and_reading_stores_nothing():
    store, embedder = InMemoryStore(), Topics()
    settings = {"store": store, "redact": lambda text: text.replace("4471", "#")}
    memory = after(*PET, user("My PIN is 4471."), **settings)
    memory = CompactMemory(memory.session_id, max_tokens=LIMIT, embedder=embedder, **settings)
    assert "labrador" in all_text(memory.view(query="Does my pet know 4471?"))
    assert not vector_logs(store)
    ask(memory, "Is 4471 my pet?")
    assert vector_logs(store)
    assert "4471" not in str(embedder.batches)


@pytest.mark.parametrize("how", ["clear", "delete", "expire", "prune", "erase"])
def test_vectors_go_with_their_messages(how, clock):
    store, scope = InMemoryStore(), {"user": "u7"}
    ttl = 60 if how == "expire" else None
    memory = after(*PET, store=store, scope=scope, embedder=Topics(), ttl=ttl)
    memory.flush()
    assert vector_logs(store)
    plain = CompactMemory(memory.session_id, store=store, scope=scope, max_tokens=LIMIT, ttl=60)
    {
        "clear": plain.clear,
        "delete": lambda: delete_sessions(store, scope=scope),
        "expire": lambda: clock.advance(61),
        "prune": lambda: (plain.add(user("Bye")), clock.advance(61), prune(store)),
        "erase": lambda: plain.erase(plain.search("labrador")[0].ref),
    }[how]()
    assert not vector_logs(store)
    assert "labrador" not in str(memory.search("pet"))


def test_damaged_vectors_are_made_again_and_block_no_deletion():
    store, settings = InMemoryStore(), {"scope": {"user": "u7"}, "embedder": Topics()}
    memory = after(*PET, store=store, **settings)
    [key] = vector_logs(store)
    store.replace(key, store.read(key).head.generation, {0: b"\xff not JSON"})
    cold = CompactMemory(memory.session_id, store=Counting(store), max_tokens=LIMIT, **settings)
    assert "labrador" in ask(cold, WHICH_PET)
    store.replace(key, store.read(key).head.generation, {0: b"[2]"})
    CompactMemory("other", store=store, scope={"user": "u8"}).add(*PET)
    assert delete_sessions(store, scope={"user": "u8"}) == 1


def test_vectors_that_race_with_a_clearing_do_not_stay():
    store = InMemoryStore()

    def embed(texts):
        if PET[0]["content"] in texts:
            CompactMemory("s", store=Counting(store)).clear()
        return Topics()(texts)

    after(*PET, session_id="s", store=store, embedder=embed).flush()
    assert not list(store.keys())


def test_meaning_reaches_the_other_sessions_of_a_scope():
    settings = {"store": InMemoryStore(), "scope": {"user": "u7"}, "recall": "scope"}
    CompactMemory("monday", **settings).add(*PET, *filler(20))
    assert "labrador" in ask(CompactMemory("today", embedder=Topics(), **settings), WHICH_PET)
