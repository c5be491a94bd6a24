import subprocess
import sys

import pytest

from tests.support.chat import calls, dicts, feed, result, small_talk, tokens, user
from turnkeep import CompactMemory, InputError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_a_message_over_64_mib_is_refused_before_it_is_counted():
    memory = CompactMemory(tokenizer=lambda text: pytest.fail("it was counted"))
    with pytest.raises(InputError, match="64 MiB"):
        memory.add(user("fine"), user("x" * (64 * 1024 * 1024 + 1)))
    assert memory.transcript() == []


def test_nesting_past_100_levels_is_refused(make_memory):
    memory = make_memory()
    cycle = []
    cycle.append(cycle)
    for value in (nested(101), nested(100_000), cycle):
        with pytest.raises(InputError, match="nested more than 100"):
            memory.add(user("hi") | {"data": value})
    memory.add(fine := user("hi") | {"data": nested(90)})
    assert dicts(memory.transcript()) == [fine]


@pytest.mark.parametrize("depth", [50, 900, 100_000])
def test_json_inside_text_may_be_nested_to_any_depth(depth):
    text = '{"a":[' * depth + "]}" * depth
    memory = CompactMemory(max_tokens=200, max_tool_chars=100)
    memory.add(user("go"), calls("a", arguments=text), result("a", text))
    assert tokens(memory.view()) <= 200
    assert tokens(feed(memory, small_talk(10)).view()) <= 200


def test_a_nul_comes_back_from_every_store(any_store):
    chat = [user("go"), calls("a"), result("a", "before\0after \udc80")]
    CompactMemory("s", store=any_store).add(*chat)
    assert dicts(CompactMemory("s", store=any_store).transcript()) == chat


LARGE = """
import base64, json, random, resource, sys
from tests.support.chat import *
from turnkeep import CompactMemory

resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))  # linear takes seconds, quadratic far longer
size = int(sys.argv[1])
units = [*"1 1. a/ ** [ \\\\u0 字 a@ A_".split(), "\\n", "a,b\\n", "public ", "- \\n "]
for text in {
    "json": lambda: [json.dumps([{"id": n, "name": f"item {n}"} for n in range(size // 36)])],
    "base64": lambda: [base64.b64encode(random.Random(1).randbytes(size * 3 // 4)).decode()],
    "repeated": lambda: ["a" * size],
    "spaces": lambda: [" " * size + "."],
    "awkward": lambda: [unit * (size // len(unit)) for unit in units] + ["user:" + "*" * size],
}[sys.argv[2]]():
    for chat in ([user("go"), calls("a"), result("a", text)], [user(text)]):
        memory = feed(CompactMemory(max_tokens=1000), chat)
        assert tokens(memory.view()) <= 1000
        assert tokens(feed(memory, small_talk(4)).view()) <= 1000
        assert memory.search("garden " + text[:50])
        assert memory.transcript()[len(chat) - 1].text == text
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets limits on the process")
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ("json", 10_000_000),
        *((shape, 1_000_000) for shape in ("base64", "repeated", "spaces")),
        ("awkward", 100_000),
    ],
)
def test_large_input_stays_under_a_cap_on_memory_and_time(shape, size, pytestconfig):
    command = [sys.executable, "-c", LARGE, str(size), shape]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-2000:]
