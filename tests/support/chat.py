"""Short ways to write conversations, and checks of a view that use none of turnkeep's own."""

import json
from functools import cache

from turnkeep._tokens.encodings import exact_counter


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calls(*ids, name="lookup", arguments=None, **fields):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    listed = [
        {"id": each, "type": "function", "function": {"name": name, "arguments": text}}
        for each in ids
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed, **fields}


def result(call_id, content):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def used(tool, output, **arguments):
    """A call with its result."""
    return calls("call", name=tool, arguments=arguments), result("call", output)


def small_talk(turns, start=0):
    topics = ["the garden", "a novel", "the weather", "cooking", "a concert", "the commute"]
    for turn in range(start, start + turns):
        topic = topics[turn % len(topics)]
        yield user(f"Tell me something about {topic}, please. This is question {turn}.")
        yield assistant(f"There is much to say about {topic}, and this is answer {turn} of many.")


def feed(memory, messages):
    for message in messages:
        memory.add(message)
    return memory


def dicts(messages):
    return [message.to_openai() for message in messages]


def texts(message):
    content = message.get("content") or ""
    found = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    for call in message.get("tool_calls") or []:
        found += [call["function"]["name"], call["function"]["arguments"]]
    return found


def all_text(messages):
    return "\n".join(text for message in dicts(messages) for text in texts(message))


def digest_of(memory):
    first = next(message for message in memory.view() if message.role != "system")
    assert first.role == "user"
    assert first.parts[0].text.startswith("[Quoted record")
    return first.parts[0].text


@cache
def encoding():
    import tiktoken

    assert exact_counter("o200k_base"), "the ranks are not on disk"
    return tiktoken.get_encoding("o200k_base")


def count(text):
    return len(encoding().encode_ordinary(text))


def tokens(messages):
    """As a provider counts: 4 for each message, and a line break between its texts."""
    total = 0
    for message in dicts(messages):
        parts = message["content"] if isinstance(message.get("content"), list) else []
        breaks = max(0, sum(part["type"] == "text" for part in parts) - 1)
        total += 4 + breaks + sum(map(count, texts(message)))
    return total


def assert_valid(messages, *, cut=True):
    """Providers' rules: results follow their calls, nothing is blank, and the order of roles."""
    view = dicts(messages)
    body = view[1:] if view and view[0]["role"] == "system" else view
    waiting = []
    for message in body:
        assert message["role"] != "system", "a system message in the middle"
        has_parts = isinstance(message["content"], list)
        assert has_parts or "".join(texts(message)).strip(), "a blank message"
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result without a call"
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a call without a result"
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    assert not waiting, "a call without a result"
    if cut and body:
        assert body[0]["role"] == "user", "a cut view opens with a user message"
