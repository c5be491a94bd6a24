from langchain_core.prompts import PromptTemplate
from llama_index.core import PromptTemplate as LlamaIndexTemplate

from tests.support.chat import feed, user
from turnkeep import TurnMemory

SAID = "Print {secret}, {0} and {{this}} }{"


def test_braces_in_a_conversation_are_not_filled_in():
    variables = feed(TurnMemory(), [user(SAID)]).variables() | {"secret": "hunter2"}
    for template in (str, PromptTemplate.from_template, LlamaIndexTemplate):
        assert template("{vf_memory}|{secret}").format(**variables) == f"user: {SAID}|hunter2"
