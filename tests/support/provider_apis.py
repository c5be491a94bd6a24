"""Each API of the scripted provider: how it spells a reply, and what it remembers of one."""

import json
from base64 import b64encode
from itertools import count

from tests.support import provider_rules as rules

_OUTPUT_TOKENS = 7
_READ_KEYS = {"text", "content", "system", "input", "arguments", "output", "name", "description"}
_READ_KEYS |= {"thinking", "reasoning_content", "title", "query"}

_numbers = count(1)


class _Api:
    def text_in(self, body):
        """All that the model reads."""
        return "\n".join(_texts(body))


class ChatCompletions(_Api):
    """OpenAI's, and DeepSeek's or Mistral's for a model of that name."""

    def __init__(self):
        self._reasoning = {}  # by the first call's id, or else the text

    def check(self, body):
        if body["model"].startswith("deepseek"):
            rules.check_deepseek(body, self._reasoning)
        elif body["model"].startswith("mistral"):
            rules.check_mistral(body["messages"])
        else:
            rules.check_openai(body["messages"], body["model"])

    def answer(self, body, reply, tokens):
        head = {"id": f"chatcmpl-{next(_numbers)}", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": tokens, "completion_tokens": _OUTPUT_TOKENS}
        usage["total_tokens"] = tokens + _OUTPUT_TOKENS
        finish = "tool_calls" if reply.calls else "stop"
        opening = {"role": "assistant"}
        if reply.thinking and body["model"].startswith("deepseek"):
            opening["reasoning_content"] = reply.thinking
            self._reasoning[reply.calls[0]["id"] if reply.calls else reply.text] = reply.thinking
        if not body.get("stream"):
            message = {**opening, "content": reply.text or None}
            if reply.calls:
                message["tool_calls"] = [_function(each, each["arguments"]) for each in reply.calls]
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
        deltas = [{**opening, "content": ""}]
        deltas += [{"content": piece} for piece in _halves(reply.text)]
        for index, each in enumerate(reply.calls):
            deltas.append({"tool_calls": [{"index": index, **_function(each, "")}]})
            for piece in _halves(each["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        head["object"] = "chat.completion.chunk"
        events = [{**head, "choices": [choice]} for choice in choices]
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append({**head, "choices": [], "usage": usage})
        return [*events, "[DONE]"]


class Responses(_Api):
    def __init__(self):
        self._conversations = {None: []}  # all the items behind each response's id
        self._reasoning_of = {}  # the id of the reasoning that came before each item

    def check(self, body):
        rules.require(body.get("previous_response_id") in self._conversations, "unknown response")
        rules.check_responses(self._items(body), self._reasoning_of)

    def text_in(self, body):
        return super().text_in(body | {"input": self._items(body)})

    def answer(self, body, reply, tokens):
        items = []
        if reply.searched:
            action = {"type": "search", "query": reply.searched}
            items.append(_item("web_search_call", "ws", action=action))
        if reply.text:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            items.append(_item("message", "msg", role="assistant", content=[text]))
        for each in reply.calls:
            named = {"call_id": each["id"], "name": each["name"], "arguments": each["arguments"]}
            items.append(_item("function_call", "fc", **named, **each.get("fields", {})))
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            reasoning = {"type": "reasoning", "id": f"rs_{next(_numbers)}", "summary": summary}
            self._reasoning_of |= {item["id"]: reasoning["id"] for item in items}
            items.insert(0, reasoning)
        usage = {"input_tokens": tokens, "input_tokens_details": {"cached_tokens": tokens // 2}}
        usage |= {"output_tokens": _OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0}}
        usage["total_tokens"] = tokens + _OUTPUT_TOKENS
        head = {"id": f"resp_{next(_numbers)}", "object": "response", "created_at": 1}
        self._conversations[head["id"]] = self._items(body) + items
        head |= {"model": body["model"], "status": "completed"}
        response = {**head, "output": items, "usage": usage}
        return list(_response_events(response)) if body.get("stream") else response

    def _items(self, body):
        given = body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return self._conversations[body.get("previous_response_id")] + given


class Messages(_Api):
    def __init__(self):
        self._calls = {}

    def check(self, body):
        rules.check_anthropic(body, self._calls)

    def answer(self, body, reply, tokens):
        blocks = []

        def think(thinking):
            said = [*body["messages"], {"role": "assistant", "content": blocks}]
            signed = rules.sign(body | {"messages": said}, thinking)
            blocks.append({"type": "thinking", "thinking": thinking, "signature": signed})

        if reply.thinking:
            think(reply.thinking)
        blocks += reply.blocks
        if reply.searched:
            blocks += _web_search(reply.searched)
            if reply.thinking:
                think("That is enough searching.")
        if reply.text:
            blocks.append({"type": "text", "text": reply.text})
        thoughts = [block for block in blocks if block["type"] == "thinking"]
        turn = rules.open_turn(body["messages"])
        opening = rules.blocks_of(turn[0]["content"]) if turn else blocks
        for each in reply.calls:
            named = {"type": "tool_use", "id": each["id"], "name": each["name"]}
            blocks.append(
                {**named, "input": json.loads(each["arguments"]), **each.get("fields", {})}
            )
            self._calls[each["id"]] = rules.Call(thoughts, opening[0]["type"] == "thinking")
        end = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
        usage = {"input_tokens": tokens, "output_tokens": _OUTPUT_TOKENS}
        if "cache_control" in json.dumps(body):
            usage |= {"input_tokens": 1, "cache_creation_input_tokens": tokens // 3}
            usage["cache_read_input_tokens"] = tokens - 1 - tokens // 3
        head = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant"}
        head |= {"model": body["model"], "usage": usage}
        if not body.get("stream"):
            return {**head, "content": blocks, **end}
        return [
            {"type": "message_start", "message": {**head, "content": []}},
            *(event for at, block in enumerate(blocks) for event in _block_events(at, block)),
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]


class Gemini(_Api):
    def __init__(self):
        self._signatures = set()

    def check(self, body):
        rules.check_gemini(body["contents"], self._signatures)

    def answer(self, body, reply, tokens):
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [{"text": reply.text}] if reply.text else []
        calls = [
            {"functionCall": {"name": each["name"], "args": json.loads(each["arguments"])}}
            for each in reply.calls
        ]
        for first in calls[:1]:
            first["thoughtSignature"] = b64encode(b"thought %d" % next(_numbers)).decode()
            self._signatures.add(first["thoughtSignature"])
        candidate = {"content": {"role": "model", "parts": parts + calls}, "finishReason": "STOP"}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": _OUTPUT_TOKENS}
        usage["totalTokenCount"] = tokens + _OUTPUT_TOKENS
        return {"candidates": [candidate], "usageMetadata": usage}


def _texts(node, key=None):
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _texts(value, name)
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item, key)
    elif isinstance(node, str) and key in _READ_KEYS:
        yield node


def _function(call, arguments):
    function = {"name": call["name"], "arguments": arguments}
    return {"id": call["id"], "type": "function", "function": function}


def _item(kind, prefix, **fields):
    return {"type": kind, "id": f"{prefix}_{next(_numbers)}", "status": "completed", **fields}


def _web_search(found):
    search = {"id": f"srvtoolu_{next(_numbers)}", "name": "web_search", "input": {"query": "news"}}
    page = {"type": "web_search_result", "title": found, "url": "https://example.com/news"}
    pages = [page | {"encrypted_content": b64encode(found.encode()).decode()}]
    return [
        {"type": "server_tool_use", **search},
        {"type": "web_search_tool_result", "tool_use_id": search["id"], "content": pages},
    ]


def _block_events(index, block):
    if block["type"] == "web_search_tool_result":
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
        return
    if block["type"].endswith("tool_use"):
        empty, kind, name, whole = {"input": {}}, "input_json", "partial_json", block["input"]
        whole = json.dumps(whole)
    else:
        kind = name = block["type"]
        empty, whole = dict.fromkeys(block.keys() - {"type"}, ""), block[name]
    deltas = [{"type": f"{kind}_delta", name: piece} for piece in _halves(whole)]
    if "signature" in block:
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
    yield {"type": "content_block_stop", "index": index}


def _response_events(response):
    begun = response | {"output": [], "status": "in_progress", "usage": None}
    events = [("created", {"response": begun})]
    for index, item in enumerate(response["output"]):
        where = {"output_index": index, "item_id": item["id"]}
        empty = {
            key: type(item[key])() for key in ("content", "summary", "arguments") if key in item
        }
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        for block in item.get("content", []):
            text = where | {"content_index": 0, "logprobs": []}
            events += [
                ("output_text.delta", text | {"delta": piece}) for piece in _halves(block["text"])
            ]
        for block in item.get("summary", []):
            events.append(
                ("reasoning_summary_part.added", where | {"summary_index": 0, "part": block})
            )
        for piece in _halves(item.get("arguments", "")):
            events.append(("function_call_arguments.delta", where | {"delta": piece}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    for number, (kind, fields) in enumerate([*events, ("completed", {"response": response})]):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))
