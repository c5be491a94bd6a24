"""Numbered turns, and the checks that a session made of them is sound."""


def turn(name):
    call = {"id": name, "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    return [
        {"role": "user", "content": name},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": f"The record for {name} is in order."},
        {"role": "assistant", "content": f"All is well with {name}."},
    ]


def whole_turns(memory):
    """The names of the turns in the transcript, none of which may be split."""
    messages = [message.to_openai() for message in memory.transcript()]
    names = [message["content"] for message in messages[::4]]
    assert messages == [message for name in names for message in turn(name)]
    return names


def assert_valid(view):
    """It opens with the user, and each call is followed at once by its result."""
    assert view[0].role == "user"
    waiting = []
    for message in (message.to_openai() for message in view):
        assert message.get("tool_call_id") == (waiting.pop(0) if waiting else None)
        waiting += [call["id"] for call in message.get("tool_calls", [])]
    assert not waiting
