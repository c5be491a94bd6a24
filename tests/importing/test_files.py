import json

import pytest

from turnkeep import InputError
from turnkeep.cli.importers import conversations

CHAT = [{"role": "user", "content": "Où est\u2028ça?"}, {"role": "assistant", "content": "Ici"}]
LINE = json.dumps(CHAT, ensure_ascii=False)
PRETTY = json.dumps(CHAT, ensure_ascii=False, indent=2)


def read(text):
    found = conversations.read(text.encode() if isinstance(text, str) else text)
    return [[message.to_openai() for message in each.messages] for each in found]


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        PRETTY,
        "\ufeff\r\n" + PRETTY.replace("\n", "\r\n") + "\r\n\r\n",
        PRETTY.encode("utf-16"),
        json.dumps({"model": "any", "store": True, "messages": CHAT}),
        "\n".join(map(json.dumps, CHAT)),
        LINE.replace('"user"', '"human"').replace('"assistant"', '"AI"'),
        LINE.replace('"user"', '"User "').replace('"assistant"', '"Assistant"'),
    ],
    ids=["line", "pretty", "windows", "utf-16", "request", "message a line", "human", "capitals"],
)
def test_one_conversation_reads_the_same_however_it_was_saved(text):
    assert read(text) == [CHAT]


@pytest.mark.parametrize(
    "layout",
    [
        '{0}\r\n\r\n{{"messages": {0}}}\r\n',
        "[{0}, {0}]",
        '[{{"messages": {0}}}, {0}]',
        "{0}\n[]\n{0}",
    ],
)
def test_several_conversations_read_the_same_however_they_were_saved(layout):
    assert read(layout.format(LINE)) == [CHAT, CHAT]


def test_openai_messages_come_back_equal():
    image = {
        "type": "image_url",
        "image_url": {"url": "https://example.com/a.png", "detail": "low"},
    }
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{broken"}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief"}]},
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": "See"}, image]},
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "1"},
        {"role": "assistant", "tool_calls": [call], "refusal": None, "reasoning_content": "hm"},
        {"role": "tool", "tool_call_id": "c", "content": ""},
        {"role": "assistant", "content": "Done", "annotations": [], "weight": 0},
    ]
    assert read(json.dumps(messages)) == [messages]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "line 1: the file holds no messages"),
        (f"{LINE}\n\nuser: hello", "line 3, column 1: not valid JSON"),
        (f"{LINE}\n{LINE[:-1]}\n{LINE}", "begins on line 2"),
        (f"{LINE}\n".encode() + '["é"]'.encode("cp1252"), "line 2: this is not UTF-8"),
        (f"{LINE}\n" + "[" * 100_000, "line 2: nested more than"),
        (f"{LINE}\n[{'9' * 5000}]", "line 2: a number has too many digits"),
        (f'{LINE}\n{{"turns": []}}', "line 2: this is not a shape .* ChatGPT export; ShareGPT"),
        (f'{LINE}\n{LINE[:-1]}, "hello"]', "line 2, message 3: a message must be an object"),
        (PRETTY.replace('"assistant"', '"agent"'), "line 6, message 2: role must be .* 'agent'"),
        (PRETTY.replace('"content": "Ici"', '"text": "Ici"'), "line 6, message 2: .* not a shape"),
        (
            f'[{LINE}, [{{"role": "tool", "content": ""}}]]',
            "conversation 2, message 1: tool_call_id",
        ),
        ('{"turnkeep": {"version": 4}, "messages": []}', "line 1: .* upgrade turnkeep"),
        ('{"turnkeep": {"version": 1, "scope": 1}, "messages": []}', "line 1: turnkeep.scope"),
    ],
    ids=lambda value: value[:30] if "line " in str(value) else "",
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_rows_of_several_sessions_are_not_merged():
    rows = [{"session_id": name, "role": "user", "content": "Hi"} for name in ("a", "a", "b")]
    with pytest.raises(InputError, match="line 3, message 3: this message is of another session"):
        conversations.read("\n".join(map(json.dumps, rows)).encode())
    grouped = {"session_id": "a", "messages": rows[:2]}
    assert conversations.read(json.dumps(grouped).encode())[0].id == "a"
