"""The limit holds in the model's own tokens, which the provider here counts as a ratio of ours."""

import os
from functools import partial

import pytest
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

from tests.support.chat import count, feed, small_talk, tokens
from tests.support.clients import CLIENTS, NEWER
from turnkeep import CompactMemory, InputError, integration
from turnkeep.formats import from_anthropic
from turnkeep.integration import Limits

LIMIT = 3000


def read(page: int) -> str:
    """One page of the ledger."""
    return "Empty."


def words(n):
    return f"Note {n}: " + "the beans are climbing well and the roses need water, " * 12


def converse(memory, ratio, *, prompt=0, turns=25, model="claude-opus-5-5"):
    """The true size of each view, where usage also counts a `prompt` that no view holds."""
    sizes = []
    for n in range(turns):
        memory.add({"role": "user", "content": words(n)})
        sizes.append(int(ratio * tokens(memory.view())))
        usage = {"input_tokens": sizes[-1] + prompt}
        reply = {"role": "assistant", "content": "Noted.", "model": model, "usage": usage}
        memory.add(*from_anthropic([reply]))
    return sizes


def full(**settings):
    """A memory that folds only when it must."""
    return CompactMemory(max_tokens=LIMIT, compress_at=1, **settings)


@pytest.mark.parametrize(
    ("name", "ratio"),
    [
        ("claude-opus-5-5", 1.6),
        ("us.anthropic.claude-opus-4-7-v1:0", 1.6),
        ("claude-sonnet-4-20250514", 1.25),
        ("anthropic/claude-3.5-haiku", 1.25),
        ("gemini-3-pro-preview", 1.25),
        ("deepseek-v4-pro", 1.25),
        ("gpt-6", 1),
        ("o200k_base", 1),
    ],
)
def test_a_models_name_gives_a_cautious_limit(name, ratio):
    memory, sizes = CompactMemory(max_tokens=1000, compress_at=1, tokenizer=name), []
    for message in small_talk(30):
        memory.add(message)
        sizes.append(ratio * tokens(memory.view()))
    assert 950 < max(sizes) <= 1000


def test_a_name_of_no_known_family_is_refused():
    with pytest.raises(InputError, match="no known encoding or model"):
        CompactMemory(tokenizer="cluade")


@pytest.mark.parametrize("prompt", [0, 20_000])
@pytest.mark.parametrize("ratio", [1, 1.2, 1.5, 2.2])
def test_usage_corrects_the_limit_both_ways_whatever_else_it_counts(ratio, prompt):
    assert 0.8 * LIMIT < max(converse(full(), ratio, prompt=prompt)) <= LIMIT


def test_what_was_learned_is_known_to_other_workers():
    converse(memory := full(), 2.2, turns=6)
    other = feed(full(session_id=memory.session_id), small_talk(60))
    assert 2.2 * tokens(other.view()) <= LIMIT


def test_what_was_learned_of_one_model_does_not_bind_another():
    converse(memory := full(), 2.2, turns=6)
    assert integration.token_limit(memory, Limits(model="claude-opus-5-5")) < LIMIT / 2.2
    assert integration.token_limit(memory, Limits(model="gpt-5")) == LIMIT


def test_usage_that_counts_less_than_we_do_never_lifts_the_limit():
    assert max(converse(full(), 0.7, model="gpt-5")) <= 0.7 * LIMIT


def test_a_tokenizer_function_is_taken_as_exact():
    assert max(converse(full(tokenizer=count), 1.5)) > 1.4 * LIMIT


def test_a_new_ratio_leaves_a_view_that_still_fits_as_it_was():
    converse(memory := CompactMemory(max_tokens=20_000), 2.2, turns=8)
    assert memory.view() == memory.transcript()


@pytest.mark.parametrize(
    "client",
    [
        CLIENTS["langchain-claude-newer"],
        partial(CLIENTS["langchain-claude-newer"], after=[AnthropicPromptCachingMiddleware()]),
        partial(CLIENTS["anthropic-newer"], cache=True),
        CLIENTS["llamaindex-claude-newer"],
    ],
    ids=["langchain", "langchain-cached", "anthropic-cached", "llamaindex"],
)
def test_the_limit_holds_through_a_client_with_nothing_set(provider, client):
    provider.count_tokens = lambda text: int(1.5 * count(text))
    open_memory = partial(full, session_id=os.urandom(6).hex())
    for n in range(20):
        client(open_memory, read, words(n))
    assert provider.requests[-1]["model"] == NEWER
    assert 0.6 * LIMIT < max(provider.input_tokens) <= LIMIT
