"""What model providers refuse. Each check raises `Refusal`, naming the rule that was broken.

Chat Completions is also how Gemini, Mistral and Bedrock are reached, so their rules apply to it
unless the model is OpenAI's.
"""

import hashlib
import json
import re
from itertools import pairwise
from typing import NamedTuple

BINDING_MODELS = ("claude-fable-5-1", "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5")

OPENAI_FIELDS = {
    "system": {"name"},
    "developer": {"name"},
    "user": {"name"},
    "assistant": {"name", "tool_calls", "refusal", "audio"},
    "tool": {"tool_call_id"},
}
OPENAI_BLOCKS = {name: {name} for name in ("text", "image_url", "input_audio", "file", "refusal")}
ANTHROPIC_BLOCKS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "document": {"source", "title", "context", "citations"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller", "toolset_name"},
    "tool_result": {"tool_use_id", "content", "is_error", "status", "toolset_name"},
    "code_execution_tool_result": {"tool_use_id", "content"},
    "compaction": {"content", "signature", "encrypted_content", "tool_changes"},
    "server_tool_use": {"id", "name", "input", "caller"},
    "web_search_tool_result": {"tool_use_id", "content", "caller"},
}
ANTHROPIC_SYSTEM_BLOCKS = {"text": {"text"}, "tool_removal": {"tool"}, "tool_addition": {"tool"}}


class Refusal(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Refusal(rule)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def check_openai(messages, model=""):
    unanswered, said = [], []
    for message in messages:
        role = message.get("role")
        require(role in OPENAI_FIELDS, f"unknown role {role!r}")
        _check_fields(message, {"role", "content", *OPENAI_FIELDS[role]})
        calls = message.get("tool_calls")
        require(calls != [], "tool_calls is empty")
        require(message.get("content") or calls, f"a {role} message is empty")
        _check_blocks(message.get("content") or [], OPENAI_BLOCKS)
        if role == "tool":
            require(message.get("tool_call_id") in unanswered, "a result does not follow its call")
            unanswered.remove(message["tool_call_id"])
        else:
            require(not unanswered, f"calls {unanswered} have no result")
            unanswered = [_checked_call(call) for call in calls or []]
        if role in ("system", "developer"):
            require(not said or model.startswith("gpt-"), "a system message is not at the head")
        else:
            said.append(role)
    require(not unanswered, f"calls {unanswered} have no result")
    _check_ends(said)


def check_mistral(messages):
    check_openai(messages)
    require(all(each["role"] != "system" for each in messages[1:]), "a second system message")
    ids = [call["id"] for each in messages for call in each.get("tool_calls") or []]
    require(all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids), "an id is not nine letters")
    require(len(ids) == len(set(ids)), "an id is used twice")
    said = [
        m["role"]
        for m in messages
        if m["role"] in ("user", "assistant") and not m.get("tool_calls")
    ]
    require(said[0] == "user" and all(a != b for a, b in pairwise(said)), "roles do not alternate")


def check_deepseek(body, reasoning):
    """`reasoning` maps the id of each reply's first call, or else its text, to its reasoning."""
    messages = [dict(message) for message in body["messages"]]
    for message in messages:
        sent, calls = message.pop("reasoning_content", None), message.get("tool_calls")
        if message.get("role") == "assistant" and body.get("tools"):
            given = reasoning.get(calls[0]["id"] if calls else str(message["content"]))
            require(sent or not given, "reasoning_content was not passed back")
    check_openai(messages)


def check_responses(items, reasoning_of):
    """`reasoning_of` maps the id of each item that was made after reasoning to that item's id."""
    unanswered, running, ids = [], [], [item["id"] for item in items if item.get("id")]
    require(len(ids) == len(set(ids)), "an item is sent twice")
    for item, following in pairwise([*items, {}]):
        kind, item_id = item.get("type", "message"), item.get("id")
        if kind == "reasoning":
            followed = reasoning_of.get(following.get("id")) == item_id
            require(followed, "reasoning is sent without the item that follows it")
        elif needed := reasoning_of.get(item_id):
            require(needed in ids, f"a {kind} is sent by its id without its reasoning")
        if kind == "web_search_call":
            require(item_id, "a web_search_call has no id")
        elif kind == "function_call":
            (running if item.get("async") else unanswered).append(item["call_id"])
        elif kind == "function_call_output":
            waiting = running if item["call_id"] in running else unanswered
            require(item["call_id"] in waiting, "a result does not follow its call")
            waiting.remove(item["call_id"])
        elif item.get("role") == "user":
            require(not unanswered, f"calls {unanswered} have no result")
            require(item["content"], "a user message is empty")
    require(not unanswered, f"calls {unanswered} have no result")


def check_gemini(contents, signatures):
    _check_ends([{"model": "assistant"}.get(each["role"], each["role"]) for each in contents])
    request = max(at for at, each in enumerate(contents) if _is_gemini_request(each))
    unanswered = []
    for at, content in enumerate(contents):
        parts = content["parts"]
        require(parts, "a turn is empty")
        results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        require(results == unanswered, f"calls {unanswered}, results {results}")
        calls = [part for part in parts if "functionCall" in part]
        unanswered = [part["functionCall"]["name"] for part in calls]
        if calls:
            require(contents[at - 1]["role"] == "user", "a call follows the model's own turn")
        if calls and at > request:
            require(calls[0].get("thoughtSignature") in signatures, "a call has lost its signature")


class Call(NamedTuple):
    """What Anthropic knows of a call that it made."""

    thinking: list
    turn_opened_with_thinking: bool


def check_anthropic(body, calls):
    """`calls` maps the id of each call that the provider made to its `Call`."""
    _check_system(body)
    messages = [message for message in body["messages"] if message.get("role") != "system"]
    roles = [message.get("role") for message in messages]
    require(set(roles) <= {"user", "assistant"}, "a message is not the user's or the assistant's")
    require(all(a != b for a, b in pairwise(roles)), "roles do not alternate")
    every_block = [block for message in messages for block in blocks_of(message.get("content"))]
    require(not _of_type(every_block[1:], "compaction"), "a compaction block is not first")
    _check_ends(roles[1:] if _of_type(every_block, "compaction") else roles)
    require(json.dumps(body).count('"cache_control": {') <= 4, "there are over four cache marks")
    _check_size(body)
    _check_results(messages)
    _check_references(messages)
    for message in messages:
        _check_fields(message, {"role", "content"})
        blocks = blocks_of(message.get("content"))
        require(blocks, "a message is empty")
        _check_blocks(blocks, ANTHROPIC_BLOCKS)
        if _of_type(blocks, "thinking"):
            require(blocks[0]["type"] == "thinking", "thinking is not first in its message")
            require(blocks[-1]["type"] != "thinking", "a message ends in thinking")
    if body["model"] in BINDING_MODELS:
        _check_bound_thinking(body)
    else:
        _check_open_turn(messages, calls)


def _check_system(body):
    _check_blocks(body.get("system") or [], {"text": {"text"}})
    roles = [None, *(message.get("role") for message in body["messages"]), "assistant"]
    for at, message in enumerate(body["messages"], 1):
        if message.get("role") == "system":
            require(body["model"] in BINDING_MODELS, "this model takes no system message in place")
            require(roles[at - 1] in ("user", "system"), "a system message follows no user")
            require(roles[at + 1] != "user", "a user follows a system message")
            _check_fields(message, {"role", "content", "clear_at", "output_config"})
            _check_blocks(message["content"], ANTHROPIC_SYSTEM_BLOCKS)


def _check_size(body):
    sent = json.dumps(body)
    require(len(sent) <= 32_000_000, "the request is over 32 MB")
    most = 600 if body["model"] in BINDING_MODELS else 100
    require(sent.count('"type": "image"') <= most, "there are too many images")


def _check_results(messages):
    """Each call gets a result at once. While that says "running", later messages can add more."""
    unanswered, running = {}, {}
    for message in messages:
        blocks = blocks_of(message.get("content"))
        results = _of_type(blocks, "tool_result")
        require(blocks[: len(results)] == results, "a result does not follow its call")
        for block in results:
            use = unanswered.pop(block["tool_use_id"], None) or running.pop(
                block["tool_use_id"], None
            )
            require(use, f"the result for {block['tool_use_id']} has no open call")
            require(block.get("toolset_name") == use.get("toolset_name"), "a toolset differs")
            require(not block.keys() >= {"status", "is_error"}, "both status and is_error")
            require(block.get("content"), "a tool result is empty")
            _check_blocks(block["content"], ANTHROPIC_BLOCKS)
            if block.get("status") == "running":
                running[use["id"]] = use
        require(not unanswered, f"calls {list(unanswered)} have no result")
        unanswered = {use["id"]: use for use in _of_type(blocks, "tool_use")}
        is_object = all(isinstance(use["input"], dict) for use in unanswered.values())
        require(is_object, "input is not an object")


def _check_references(messages):
    parted = "a server tool's call and result are parted"
    made, pending, documents = set(), set(), []
    for message in messages:
        for block in blocks_of(message.get("content")):
            if message["role"] == "user" and block["type"] != "tool_result":
                require(not pending, parted)
            if block["type"] == "server_tool_use":
                made.add(block["id"])
                pending.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                require(block["tool_use_id"] in pending, parted)
                pending.remove(block["tool_use_id"])
            elif block["type"] == "document":
                documents.append(block["source"].get("data", ""))
            if source := (block.get("caller") or {}).get("tool_id"):
                require(source in made, "a caller is not in the request")
            for citation in block.get("citations") or [] if block["type"] == "text" else []:
                cited = documents[citation["document_index"] :][:1]
                require(cited and citation["cited_text"] in cited[0], "a citation has no document")


def open_turn(messages, *, interrupted=False):
    """Anthropic's replies since the user last spoke.

    Whether words that follow a tool's result begin a new turn is not clear from the docs. With
    `interrupted` they don't.
    """
    for at in reversed(range(len(messages))):
        kinds = {block.get("type") for block in blocks_of(messages[at].get("content"))}
        speaks = "tool_result" not in kinds or (len(kinds) > 1 and not interrupted)
        if messages[at]["role"] == "user" and speaks:
            return [message for message in messages[at:] if message["role"] == "assistant"]
    return []


def sign(body, thinking):
    """Binds thinking to its text, to all that precedes it, and to the thinking block before it."""
    *_, (_, prefix, previous) = _thinking_in(body)
    return f"{_hash(thinking)}.{prefix}.{previous}"


def _check_bound_thinking(body):
    for block, prefix, previous in list(_thinking_in(body))[:-1]:
        text, signed_prefix, signed_previous = block["signature"].split(".")
        require(text == _hash(block["thinking"]), "thinking was changed")
        require(signed_prefix == prefix, "thinking was kept after its past changed")
        require(previous in ("none", signed_previous), "thinking between others was left out")


def _check_open_turn(messages, calls):
    def known_calls(reply):
        uses = _of_type(blocks_of(reply["content"]), "tool_use")
        return [calls[use["id"]] for use in uses if use["id"] in calls]

    for reply in open_turn(messages, interrupted=True):
        thinking = _of_type(blocks_of(reply["content"]), "thinking")
        kept = all(call.thinking == thinking for call in known_calls(reply))
        require(kept, "the open turn's thinking was changed or dropped")
    turn = open_turn(messages)
    if any(call.turn_opened_with_thinking for reply in turn for call in known_calls(reply)):
        opens = blocks_of(turn[0]["content"])[0]["type"] == "thinking"
        require(opens, "the open turn lost its thinking")


def _thinking_in(body):
    """Each thinking block and then the end, with hashes of the prefix and the thinking before."""
    prefix = _hash(_signed([blocks_of(body.get("system")), body.get("tools")]))
    previous = "none"
    for message in body["messages"]:
        for block in blocks_of(message["content"]):
            if block["type"] == "thinking":
                yield block, prefix, previous
                previous = _hash(block["signature"])
            else:
                prefix = _hash([prefix, message["role"], _signed(block)])
    yield None, prefix, previous


def _signed(node):
    """Cache marks are not signed, nor is how a client spells what is absent or mere text."""
    if isinstance(node, list):
        return list(map(_signed, node))
    if not isinstance(node, dict):
        return node
    return {
        key: _signed(blocks_of(value) if key == "content" else value)
        for key, value in node.items()
        if value and key != "cache_control"
    }


def _hash(data):
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _of_type(blocks, kind):
    return [block for block in blocks if block["type"] == kind]


def _is_gemini_request(content):
    return content["role"] == "user" and "functionResponse" not in content["parts"][0]


def _check_ends(roles):
    require(roles[:1] == ["user"], "the first message is not the user's")
    require(roles[-1] != "assistant", "the last message is the assistant's")


def _check_fields(holder, known):
    require(set(holder) <= known, f"unknown fields {sorted(set(holder) - known)}")


def _check_blocks(content, known):
    for block in blocks_of(content):
        require(isinstance(block, dict), "a block is not an object")
        require(block.get("type") in known, f"unknown block type {block.get('type')!r}")
        _check_fields(block, {"type", "cache_control", *known[block["type"]]})
        require(block["type"] != "text" or block["text"].strip(), "a text block is blank")


def _checked_call(call):
    _check_fields(call, {"id", "type", "function"})
    _check_fields(call["function"], {"name", "arguments"})
    require(isinstance(call["function"]["arguments"], str), "arguments are not JSON text")
    return call["id"]
