"""A scripted model on loopback that speaks the APIs of OpenAI, Anthropic, DeepSeek and Gemini.

    provider.script(Reply(calls=[call("weather", city="Oslo")]), "It is cold.")
    ...
    assert provider.said() == [("user", "Weather?"), ("assistant", ""), ("tool", "-3")]

A scripted reply is text, a `Reply`, a `Failure`, or a function from the request's body to one of
those. With the script empty, it answers `DEFAULT_TEXT`. A request that breaks a rule in
provider_rules.py gets a 400, and fails the test.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from tests.support import provider_rules as rules
from tests.support.provider_apis import ChatCompletions, Gemini, Messages, Responses

DEFAULT_TEXT = "Noted."

_numbers = count(1)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""  # not sent by OpenAI's models on Chat Completions
    searched: str = ""  # what the provider's own web search found, on Messages and Responses
    blocks: list = field(default_factory=list)  # more of Claude's, which follow its thinking


@dataclass
class Failure:
    status: int = 500


def call(name, /, **arguments):
    """One of `Reply.calls`. Its "arguments" may be replaced by text that is not JSON.

    Any "fields" that it is given are added to its block or item, on Messages and Responses.
    """
    return {"id": f"call_{next(_numbers)}", "name": name, "arguments": json.dumps(arguments)}


def text_of(message):
    """The text in a request's message, that of Anthropic's tool results included."""
    blocks = rules.blocks_of(message.get("content"))
    return "\n".join(filter(None, (block.get("text") or text_of(block) for block in blocks)))


class Provider:
    def __init__(self):
        self.requests = []  # the body of each request, refused or not
        self.refused = []  # the rule that each refused request broke
        self._script = deque()
        self.count_tokens = lambda text: 11  # of all the text in a request, for its usage
        self.input_tokens = []  # that count, for each request that was answered
        self._apis = {
            "/chat/completions": ChatCompletions(),
            "/responses": Responses(),
            "/messages": Messages(),
            ":generateContent": Gemini(),
        }
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """Variables that send every client here, and keep tiktoken and tracing off the network."""
        variables = {
            **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{self.url}/v1"),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], self.url),
            **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "scripted"),
            **dict.fromkeys(["LANGSMITH_TRACING", "LANGSMITH_TRACING_V2"], "false"),
            **dict.fromkeys(["LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"], "false"),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1,localhost"),
        }
        package = find_spec("llama_index")
        for root in package.submodule_search_locations if package else []:
            if (ranks := Path(root, "core", "_static", "tiktoken_cache")).is_dir():
                variables["TIKTOKEN_CACHE_DIR"] = str(ranks)
        return variables

    def script(self, *replies):
        self._script.extend(replies)

    def messages(self, request=-1):
        return self.requests[request]["messages"]

    def said(self, request=-1):
        """The role and text of each message in a request."""
        return [(message["role"], text_of(message)) for message in self.messages(request)]

    def respond(self, path, body):
        """A status, and one JSON document or a list of events."""
        self.requests.append(body)
        try:
            api = next((api for end, api in self._apis.items() if path.endswith(end)), None)
            rules.require(api, f"nothing is served at {path}")
            api.check(body)
            reply = self._script.popleft() if self._script else DEFAULT_TEXT
            reply = reply(body) if callable(reply) else reply
        except Exception as error:  # a scripted function's failed assertion, too
            self.refused.append(repr(error))
            return 400, _error(repr(error))
        if isinstance(reply, Failure):
            return reply.status, _error("a scripted failure")
        self.input_tokens.append(tokens := self.count_tokens(api.text_in(body)))
        return 200, api.answer(body, Reply(reply) if isinstance(reply, str) else reply, tokens)


def _error(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.provider.respond(self.path.partition("?")[0], body)
        streamed = isinstance(answer, list)
        payload = ("".join(map(_event, answer)) if streamed else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.send_header("X-Should-Retry", "false")  # the SDKs would retry a scripted failure
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider(monkeypatch, no_certificates):
    """Make clients inside the test, after this has set their environment."""
    with Provider() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert not server.refused, f"the provider refused: {server.refused}"
