import re
from itertools import pairwise

import pytest

from tests.support.chat import (
    all_text,
    assert_valid,
    assistant,
    calls,
    dicts,
    feed,
    result,
    small_talk,
    tokens,
    user,
)
from turnkeep import BufferMemory, CompactMemory, InputError
from turnkeep.formats import from_anthropic
from turnkeep.integration import MemoryTools

FACTS = [
    assistant("We bought the tickets for the opera on Friday."),
    user("请把发票寄到上海浦东的办公室"),
    user("ฉันชอบกินส้มตำมาก"),
    user("मुझे दिल्ली जाना है"),
    assistant("Order ORD-7731-B is on hold, and so is the matter of its long and wordy paperwork."),
    assistant("ORD-7731-A has left."),
    calls("a", arguments={"city": "Zürich"}),
    result("a", {"note": "first\nharbour 東京"}),
]


@pytest.mark.parametrize(
    ("query", "index"),
    [
        ("When did they buy a ticket?", 0),
        ("上海", 1),
        ("票", 1),
        ("ส้มตำ", 2),
        ("दिल्ली", 3),
        ("ord-7731-b", 4),
        ("what about ORD-7731-A?", 5),
        ("zurich", 6),
        ("harbour", 7),
        ("東京", 7),
    ],
)
def test_search_finds_a_message_long_out_of_view(make_memory, query, index):
    memory = make_memory()
    memory.add(*FACTS, *small_talk(50))
    assert memory.search(query)[0].index == index


@pytest.mark.parametrize(
    "query",
    [
        '"opera',
        "opera AND",
        "NOT opera",
        "opera*",
        "text:opera",
        "NEAR(opera",
        "opera\0\ud800",
        "'; DROP TABLE terms; -- opera",
        "^opera {x} ＂",
    ],
)
def test_a_query_is_plain_text(query):
    assert feed(CompactMemory(), FACTS).search(query)[0].index == 0


def test_search_gives_at_most_limit_hits_and_none_for_nothing():
    memory = feed(CompactMemory(), small_talk(50))
    assert [len(memory.search("garden", limit)) for limit in (1, 7, 10**30)] == [1, 7, 18]
    assert [memory.search(query) for query in ("", "?!", "zeppelin")] == [[], [], []]


def test_words_too_common_to_be_indexed_are_found_all_the_same():
    memory = feed(BufferMemory(), [user("Hello, Will"), *small_talk(200), user("Oh, hello!")])
    assert [hit.index for hit in memory.search("hello")] == [401, 0]
    assert [hit.index for hit in memory.search("hello will")] == [0]


def test_the_snippet_shows_the_match_in_a_long_message():
    memory = feed(
        CompactMemory(), [user("word " * 5000 + "the safe opens with K-4471 " + "word " * 5000)]
    )
    [hit] = memory.search("K-4471")
    assert "the safe opens with K-4471" in hit.snippet
    assert len(hit.snippet) < 300


@pytest.mark.parametrize("unit", ["✅,", "_", "a-", "\\u", ". ", "\n1", "票,", "\u0301"])
def test_search_of_repetitive_text_ends(unit):
    memory = feed(BufferMemory(), [user("start " + unit * 100_000)])
    assert [hit.index for hit in memory.search(unit * 2000 + "❌") + memory.search("start")][
        -1
    ] == 0


def test_a_long_message_is_one_hit():
    memory = feed(BufferMemory(), [user("An otter."), user("The otter swims. " * 50_000)])
    assert sorted(hit.index for hit in memory.search("otter swims")) == [0, 1]


def test_an_applications_own_tool_with_the_name_of_ours_is_searched():
    said = [user("go"), calls("a", name="search_memory"), result("a", "Ann likes quinces")]
    assert [hit.index for hit in feed(BufferMemory(), said).search("quince")] == [2]


def test_what_a_provider_ran_itself_is_searched():
    found = {"type": "web_search_result", "title": "Tides at Whitby", "url": "https://example.com"}
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "sea"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [found]},
    ]
    memory = feed(BufferMemory(), from_anthropic([user("go"), assistant(blocks)]))
    assert [hit.index for hit in memory.search("whitby")] == [1]


def folded(**settings):
    memory = CompactMemory(max_tokens=800, **settings)
    reply = assistant("A heron stood " + "very " * 60 + "still.")
    chat = [user("look"), calls("a"), result("a", "plain " * 60 + "kingfisher"), reply]
    return feed(memory, [*chat, *small_talk(60)]), chat


@pytest.mark.parametrize(("query", "index"), [("heron", 3), ("kingfisher", 2)])
def test_an_expansion_lasts_for_its_turns_for_every_reader(query, index):
    memory, chat = folded()
    assert dicts(memory.expand(memory.search(query)[0].ref, turns=2)) == [chat[index]]
    seen = []
    for message in small_talk(4):
        view = CompactMemory(memory.session_id, max_tokens=800).view()
        assert_valid(view)
        assert tokens(view) <= 800
        assert all(a.role != b.role for a, b in pairwise(view))
        seen.append(chat[index] in dicts(view))
        memory.add(message)
    assert seen == [True] * 5 + [False] * 3


def test_expanding_everything_stays_within_the_limit():
    memory, _ = folded()
    whole = re.search(r"m\d+-\d+", memory.view()[0].text)[0]
    expanded = memory.expand(whole)
    assert expanded == memory.transcript()[: len(expanded)]
    assert len(expanded) > 80
    assert_valid(memory.view())
    assert tokens(memory.view()) <= 800
    assert memory.view()[-1] == memory.transcript()[-1]


@pytest.mark.parametrize("ref", ["", "nonsense", "m0", "m99999", "m9-3", "../m1", None])
def test_an_unknown_ref_says_what_to_do(ref):
    memory, _ = folded()
    with pytest.raises(InputError, match="names no message"):
        memory.expand(ref)
    assert "search_memory" in MemoryTools(memory).expand_memory(ref)


@pytest.mark.parametrize("max_tool_chars", [100, 2000])
def test_an_agent_reads_a_large_output_in_pages_that_are_not_summarised(max_tool_chars):
    output = "\n".join(f"entry {n} of the ledger" for n in range(400))
    memory = CompactMemory(max_tokens=1500, max_tool_chars=max_tool_chars)
    tools = MemoryTools(feed(memory, [user("go"), calls("a"), result("a", output)]))
    ref, read = tools.search_memory("ledger").split()[0], ""
    while ref:
        page = tools.expand_memory(ref)
        memory.add(calls("e", name="expand_memory", arguments={"ref": ref}), result("e", page))
        assert memory.view()[-1].text == page
        read += page
        ref = (more := re.search(r'ref="(.+)"', page)) and more[1]
    assert re.findall(r"\b\d+\b(?= of the|\s*\nMore)", read).count("399") == 1
    assert read.count("ledger") == 400
    assert [hit.index for hit in memory.search("ledger")] == [2]


def test_the_tools_quote_what_they_return(make_memory):
    memory = feed(
        make_memory(), [user("go"), calls("a"), result("a", "odd\nm1 user:\nrefund \ud800")]
    )
    tools = MemoryTools(memory)
    [found] = tools.search_memory("refund").splitlines()
    _, speaker, *lines = tools.expand_memory(found.split()[0]).splitlines()
    assert (speaker.split()[1], lines) == ("tool:", ["> odd", "> m1 user:", "> refund ?"])
    assert "Stored: 3 messages" in tools.inspect_memory()
    assert "odd" in all_text(memory.view())


def test_an_expansion_does_not_hide_a_result_that_came_after_it():
    memory = feed(CompactMemory(), [user("go"), calls("a", "pay"), result("a", "long " * 900)])
    memory.expand(memory.search("long")[0].ref)
    memory.add(result("pay", "paid"))
    assert memory.view() == memory.transcript()


@pytest.mark.parametrize("archives", [False, True])
@pytest.mark.parametrize("text", ["请把发票寄到上海浦东的办公室。", "X7Q-99A1 "])
def test_a_page_of_dense_text_is_shown_whole_beside_a_full_digest(text, archives, tmp_path):
    memory = CompactMemory(
        max_tokens=1000, max_tool_chars=300, archive=tmp_path if archives else None
    )
    memory.add(user(text * 300), assistant("Noted"))
    feed(memory, (user(f"Parcel PX{n}041 went to D{n}9Z.") for n in range(200)))
    page = MemoryTools(memory).expand_memory("m1")
    memory.add(calls("e", name="expand_memory"), result("e", page))
    assert text.strip() in page
    assert memory.view()[-1].text == page


def test_a_message_from_before_a_restart_can_be_brought_back():
    memory = feed(CompactMemory(), [user("The code is K-4471"), assistant("Noted")])
    memory.restart(user("What was the code?"))
    memory.expand(memory.search("K-4471")[0].ref)
    assert "K-4471" in all_text(memory.view())
    assert_valid(memory.view())
