"""Anthropic's and the Responses API have no `name`, so the text says who spoke."""

import json

import pytest

from tests.importing.samples import PNG
from tests.support.chat import assistant, small_talk, user
from turnkeep import CompactMemory, Message
from turnkeep.formats import to_anthropic, to_responses

pytestmark = pytest.mark.parametrize(
    "write", [lambda view: to_anthropic(view)["messages"], to_responses], ids=["claude", "gpt"]
)


def named(name, message):
    return Message.from_openai(message | {"name": name})


def test_users_are_named_and_assistants_once_there_are_several(write):
    chat = [
        named("Ines", user("No meat")),
        named("planner", assistant("Noted")),
        named("Bo", user("No nuts")),
        named("critic", assistant("Two menus")),
        Message.from_openai(user("Fine")),
        named("planner", assistant("Done")),
    ]
    said = [
        "Ines: No meat",
        "Noted",
        "Bo: No nuts",
        "critic: Two menus",
        "Fine",
        "planner: Done",
    ]
    for count in range(1, len(chat) + 1):
        assert [each["content"] for each in write(chat[:count])] == said[:count]


def test_a_picture_has_its_sender(write):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    [sent] = write([named("Ines", user([picture]))])
    assert (sent["content"][0]["text"], len(sent["content"])) == ("Ines:", 2)


def test_the_digest_is_not_put_in_a_speakers_mouth(write):
    chat = [each | {"name": "Ines"} if each["role"] == "user" else each for each in small_talk(30)]
    memory, firsts = CompactMemory(max_tokens=500), []
    for message in [*chat, user("Last " * 200) | {"name": "Ines"}]:
        memory.add(message)
        firsts.append(json.dumps(write(memory.view())[0]))
    shared = [first for first in firsts if "[End of record]" in first and "Ines: " in first]
    assert shared
    assert all(first.index("[End of record]") < first.index("Ines: ") for first in shared)
