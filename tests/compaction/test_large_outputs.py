import base64
import json
import random
import re
import tracemalloc

import pytest
from hypothesis import given

from tests.support import strategies
from tests.support.chat import (
    all_text,
    assert_valid,
    calls,
    dicts,
    digest_of,
    feed,
    result,
    small_talk,
    tokens,
    used,
    user,
)
from tests.support.coding_session import SOURCE, TRACEBACK, pytest_output
from turnkeep import CompactMemory, InputError
from turnkeep._digest import extract, outputs
from turnkeep.integration import MemoryTools

ORDERS = [
    {
        "id": f"ORD-{n:04}",
        "status": "lost" if n == 317 else "shipped",
        "currency": "EUR",
        "to": {"zip": 10000 + n},
    }
    for n in range(500)
]


def summary(output, **settings):
    chat = [user("go"), calls("a"), result("a", output)]
    memory = feed(CompactMemory(summarize_outputs="at_once", **settings), chat)
    assert dicts(memory.transcript()) == chat
    text = memory.view()[-1].text
    assert len(text) <= min(settings.get("max_tool_chars", 2000), 0.3 * len(chat[-1]["content"]))
    assert memory.expand(text.partition("]")[0].split()[-1])[0].to_openai() == chat[-1]
    return text


@pytest.mark.parametrize(
    "output",
    [ORDERS, {"page": 1, "orders": ORDERS}, "\n".join(map(json.dumps, ORDERS))],
    ids=range(3),
)
def test_records_become_a_table_with_counts_and_the_odd_row(output):
    text = summary(output)
    assert "500 rows, all currency=EUR" in text
    assert "status: shipped ×499, lost ×1" in text
    assert "id | status | to.zip\nORD-0000 | shipped | 10000" in text
    assert "ORD-0317 | lost | 10317" in text


@pytest.mark.parametrize("separator", [",", "\t", " | "])
def test_a_text_table_is_treated_alike(separator):
    rows = [("id", "status"), *((order["id"], order["status"]) for order in ORDERS)]
    text = summary("\n".join(map(separator.join, rows)))
    assert "500 rows" in text
    assert "ORD-0317 | lost" in text


@pytest.mark.parametrize("wrap", [str, lambda log: {"exit_code": 1, "stdout": log}])
def test_a_log_keeps_its_errors_its_start_and_its_end(wrap):
    text = summary(wrap(pytest_output(failing=True)), max_tool_chars=700)
    for needed in (
        "session starts",
        "half_cent_rounds_up FAILED",
        "AssertionError",
        "1 failed, 199",
    ):
        assert needed in text


def test_a_traceback_inside_a_log_keeps_its_error_and_last_frame():
    noise = "\n".join(f"INFO request {n} served" for n in range(2000))
    text = summary(f"{noise}\n{TRACEBACK}\n{noise}", max_tool_chars=900)
    assert TRACEBACK.splitlines()[-1] in text
    assert 'totals.py", line 23' in text


def test_code_keeps_what_it_defines():
    text = summary(SOURCE)
    assert all(line in text for line in SOURCE.splitlines() if line.startswith("def "))


def test_prose_keeps_its_opening_its_close_and_its_exact_values():
    filler = "The committee met and talked at length about several matters. " * 100
    text = summary(
        f"This report concerns the bridge. {filler}See permit BR-20417. {filler}It is safe."
    )
    assert all(each in text for each in ("concerns the bridge.", "BR-20417", "It is safe."))


def test_with_no_max_tool_chars_an_output_stays_whole_while_it_fits():
    chat = [user("go"), calls("a"), result("a", ORDERS)]
    memory = feed(CompactMemory(max_tool_chars=None), chat)
    assert dicts(memory.view()) == chat
    assert "500 rows" in memory.view(window=500)[-1].text


def test_a_table_keeps_the_keys_of_a_map_and_what_is_nested_in_its_rows():
    users = {f"u{n}": {"key": n, "orders": [{"sku": f"S-{n}", "count": 1}]} for n in range(99)}
    assert "(key) | key | orders\nu0 | 0 | 1: S-0" in summary(users)


def test_an_output_is_whole_until_a_fold_needs_the_room():
    memory = feed(CompactMemory(max_tokens=3000), [user("go"), *used("read", SOURCE)])
    for message in small_talk(100):
        assert (SOURCE in all_text(memory.view())) == (memory.stats().folds == 0)
        memory.add(message)
    assert memory.stats().folds


def test_an_output_that_a_fold_leaves_among_the_latest_steps_becomes_its_summary():
    memory, log = CompactMemory(max_tokens=8000), pytest_output(failing=True)
    runs = [message for run in range(3) for message in used("run", log, attempt=run)]
    memory.add(user("go"), *runs, *used("read", SOURCE))
    *_, older, _, latest = memory.view()
    assert older.text.startswith("[Summary of")
    assert "AssertionError" in older.text
    assert latest.text == SOURCE


def test_an_unknown_way_to_summarize_outputs_is_refused():
    with pytest.raises(InputError, match="summarize_outputs"):
        CompactMemory(summarize_outputs="never")


def test_an_output_that_cannot_fit_fills_the_view_and_says_how_to_read_on():
    lines = [f"step {n} done" for n in range(9000)]
    lines[7000] = "ERROR: disk full"
    memory = feed(CompactMemory(max_tokens=4000), [user("go"), *used("run", "\n".join(lines))])
    view = memory.view()
    assert 3900 < tokens(view) <= 4000
    start, mark, end = re.split(r"\n\[|\]\n", view[-1].text)
    shown = len(start.splitlines())
    assert start.splitlines() == lines[:shown]
    assert end.splitlines() == lines[-len(end.splitlines()) :]
    assert "ERROR: disk full" in mark
    ref = re.search(r'expand_memory\(ref="(.*?)"', mark)[1]
    assert MemoryTools(memory).expand_memory(ref).splitlines()[2] == f"> {lines[shown]}"


def test_a_cut_output_is_measured_once_for_all_its_views():
    measured = []

    def tokenizer(text):
        measured.append(len(text))
        return len(text) // 4

    memory = CompactMemory(max_tokens=2000, tokenizer=tokenizer)
    first = feed(memory, [user("go"), *used("run", "a line of the log\n" * 50_000)]).view()
    measured.clear()
    assert memory.view() == first
    assert sum(measured) < 1000


BLOB = base64.b64encode(random.Random(0).randbytes(30_000)).decode()


@pytest.mark.parametrize(
    ("blob", "label"),
    [
        (BLOB, "[base64, 40,000 characters]"),
        (f"data:image/png;base64,{BLOB}", "[base64 image/png, 40,000 characters]"),
        (base64.encodebytes(base64.b64decode(BLOB)).decode(), "[base64, 40,"),
        (base64.b64decode(BLOB).hex(), "[hexadecimal, 60,000 characters]"),
        ("\\x89\\x00PK" * 4000, "[binary data, "),
    ],
    ids=["base64", "data URL", "lines", "hexadecimal", "escapes"],
)
@pytest.mark.parametrize("wrap", [str, lambda text: {"page": text}], ids=["text", "JSON"])
def test_a_blob_is_given_by_its_kind_and_size(blob, label, wrap):
    text = summary(wrap(f"Saved the chart as sales.png: {blob} It shows a fall in March."))
    assert all(each in text for each in ("sales.png", label, "a fall in March"))
    assert len(text) < 300


def test_an_applications_own_search_memory_is_a_tool_like_any_other():
    notes = "\n".join(f"note {n} about heron-{n}" for n in range(900))
    memory = CompactMemory(summarize_outputs="at_once")
    feed(memory, [user("go"), *used("search_memory", notes, query="birds")])
    assert memory.view()[-1].text.startswith("[Summary of")
    assert memory.search("heron-450")


def test_an_output_that_cannot_be_read_falls_back_to_its_start_and_end(monkeypatch, caplog):
    def broken(text):
        raise MemoryError

    monkeypatch.setattr(outputs, "plain_lines", broken)
    monkeypatch.setattr(extract, "lines_of", broken)
    log = pytest_output(failing=True)
    first, *_, last = log.splitlines()
    assert first in summary(log)
    assert last in summary(log)
    memory = feed(CompactMemory(max_tokens=1500), [user("go"), *used("run", log), *small_talk(5)])
    assert last in digest_of(memory)
    assert "raised MemoryError" in caplog.text


@strategies.seeded(60)
@given(output=strategies.large_output)
def test_an_output_of_any_shape_is_cut_summarised_and_folded(output, caplog):
    for way in ("at_fold", "at_once"):
        memory = CompactMemory(max_tokens=700, summarize_outputs=way, recall=False)
        for step in ([user("go"), *used("f", output)], used("g", "ok", text=output), small_talk(8)):
            view = feed(memory, step).view()
            assert_valid(view)
            assert tokens(view) <= 700
    assert caplog.messages == []


def _wide_table(size):
    header = ",".join(f"c{n}" for n in range(size // 20))
    return "\n".join([header, *(",".join([str(row)] * (size // 20)) for row in range(4))])


def _deep_list(size):
    value = [*[0] * (size // 3), [1]]
    for letter in "abcdefghijk":
        value = {letter * 200: value}
    return json.dumps(value)


@pytest.mark.parametrize("shape", [_wide_table, _deep_list])
def test_a_summary_takes_memory_in_proportion_to_its_output(shape):
    output = shape(60_000)
    tracemalloc.start()
    try:
        outputs.outline_of(output).write(2000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * len(output)
