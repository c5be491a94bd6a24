"""Views for models that are served through a chat template."""

import json
import os
from functools import cache
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.support.chat import assistant, calls, feed, result, small_talk, system, user
from tests.support.provider_rules import check_mistral
from turnkeep import CompactMemory
from turnkeep.formats import to_openai


@cache
def chat_template():
    try:
        path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the tokenizer could not be fetched")
    source = json.loads(Path(path).read_text())["chat_template"]
    return ImmutableSandboxedEnvironment().from_string(source)


def test_a_real_template_shows_the_instructions_the_digest_and_the_request():
    memory = CompactMemory(max_tokens=1000)
    memory.add(system("Never give refunds."), user("Order A377 goes to 3 Elm Street."))
    feed(memory, [assistant("Noted."), system("Be terse."), *small_talk(60)])
    memory.add(user("Where does order A377 go?"))
    view = memory.view()
    prompt = chat_template().render(messages=to_openai(view), add_generation_prompt=True)
    assert memory.stats().folds
    for said in ("Never give refunds.", "Be terse.", view[1].parts[0].text, "3 Elm Street"):
        assert said in prompt
    assert prompt.endswith("Where does order A377 go?<|im_end|>\n<|im_start|>assistant\n")


BROKEN = [
    *(assistant("Welcome."), user("Book it."), user("Please."), calls("toolu_01AbC", "abcdefghi")),
    *(result("abcdefghi", "ok"), user("Hello?"), calls("abcdefghi"), result("abcdefghi", "ok")),
]


def test_mistral_accepts_interrupted_calls_and_another_providers_ids():
    memory = feed(CompactMemory(tokenizer="mistral-small-2506"), BROKEN)
    check_mistral(before := to_openai(memory.view()))
    assert before[-1]["content"] == "ok"
    memory.add(assistant("Booked."), user("Thanks"))
    assert to_openai(memory.view())[: len(before)] == before


def test_a_whole_completion_tells_any_memory_that_the_model_is_mistrals(make_memory):
    completion = {"model": "mistral-small-2506", "choices": [{"message": calls("abcdefghi")}]}
    memory = feed(make_memory(), [user("Book it."), completion, user("Are you there?")])
    check_mistral(to_openai(memory.view()))
