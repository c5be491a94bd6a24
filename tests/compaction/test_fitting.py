"""The hard limit, and the order in which things give way."""

import json
import re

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
    system,
    tokens,
    user,
)
from turnkeep import BudgetError, CompactMemory, Message
from turnkeep._log.entry import Entry
from turnkeep._tokens.meter import ESTIMATE
from turnkeep._views.shrink import shrunk

PASTE = "The start of it. " + "Some words in the middle. " * 9000 + "The very end."


def fitted(memory, limit, **options):
    view = memory.view(**options)
    assert_valid(view)
    assert tokens(view) <= limit
    return view


def test_one_request_with_300_tool_rounds():
    memory = feed(CompactMemory(max_tokens=2000), [user("Check every host")])
    for n in range(300):
        last = [calls("a", arguments={"host": f"web-{n}"}), result("a", f"web-{n} is up")]
        view = fitted(feed(memory, last), 2000)
        assert view[0].parts[0].text == "Check every host"
        assert dicts(view[-2:]) == last


def test_a_huge_request_keeps_its_ends_and_names_its_ref():
    memory = feed(CompactMemory(max_tokens=1000), [user(PASTE)])
    [request] = fitted(memory, 1000)
    assert request.text.startswith("The start of it.")
    assert request.text.endswith("The very end.")
    assert tokens([request]) > 900
    assert memory.expand(re.search(r"ref (m\d+)", request.text)[1])[0].text == PASTE


def test_a_huge_request_leaves_room_for_the_work_on_it():
    chat = [
        user("My order is ORD-7731."),
        *small_talk(10),
        user(PASTE),
        calls("a"),
        result("a", "42"),
    ]
    view = fitted(feed(CompactMemory(max_tokens=1000), chat), 1000)
    assert dicts(view[-2:]) == chat[-2:]
    assert "ORD-7731" in view[0].text


@pytest.mark.parametrize(
    "arguments",
    [{"path": "a.py", "content": PASTE}, {"rows": list(range(9000))}, "{" + PASTE],
    ids=["long string", "long list", "not JSON"],
)
def test_huge_arguments_are_shortened_to_valid_json(arguments):
    chat = [user("write it"), calls("a", arguments=arguments), result("a", "ok")]
    view = fitted(feed(CompactMemory(max_tokens=500), chat), 500)
    shortened = json.loads(view[1].tool_calls[0].arguments)
    assert "ref m" in str(shortened)
    assert isinstance(arguments, str) or shortened.keys() == arguments.keys()


def test_results_shrink_before_the_request_and_the_system_message():
    head = [system("Be exact. " * 30), user("Please read this file. " * 20)]
    chat = [*head, calls("a"), result("a", PASTE)]
    view = fitted(feed(CompactMemory(max_tokens=400, max_tool_chars=None), chat), 400)
    assert dicts(view[:2]) == head
    assert "The start of it." in view[-1].text


def test_a_huge_system_message_is_cut_and_the_request_is_not():
    view = fitted(feed(CompactMemory(max_tokens=300), [system(PASTE), user("Hello?")]), 300)
    assert view[0].text.startswith("The start of it.")
    assert view[1].text == "Hello?"


def test_a_round_with_too_many_calls_goes_into_the_digest():
    ids = [str(n) for n in range(200)]
    chat = [user("go"), calls(*ids), *(result(each, f"found K{each}77") for each in ids)]
    [only] = fitted(feed(CompactMemory(max_tokens=500), chat), 500)
    assert "K19977" in only.text


def test_an_image_that_cannot_fit_is_named():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
    memory = feed(CompactMemory(max_tokens=60), [user([{"type": "text", "text": "What?"}, image])])
    assert "example.com/cat.png" in fitted(memory, 60)[0].text


def test_when_nothing_fits_view_raises_and_add_still_stores():
    memory = feed(CompactMemory(max_tokens=5), small_talk(5))
    with pytest.raises(BudgetError, match="5 tokens"):
        memory.view()
    assert memory.stats().messages == len(memory.transcript()) == 10


def test_the_window_and_both_reserves_count():
    memory = feed(CompactMemory(reserve=100), [user("Order ORD-7731"), *small_talk(100)])
    assert len(memory.view()) == 201
    assert "ORD-7731" in all_text(fitted(memory, 400, window=700, reserve=200))
    fitted(CompactMemory(memory.session_id, max_tokens=300), 300, window=100_000)
    fitted(CompactMemory(memory.session_id, max_tokens=5000), 300, window=300)
    assert memory.stats().folds == 0


def test_the_limit_holds_before_min_messages():
    memory = CompactMemory(max_tokens=200, min_messages=10)
    feed(memory, [user("one " * 150), assistant("two " * 150), user("three")])
    fitted(memory, 200)
    assert memory.stats().folds == 0


@pytest.mark.parametrize("head", [[user(PASTE)], [system(PASTE), user("go")]])
def test_what_no_fold_can_remove_does_not_cause_one_at_every_add(head):
    memory = feed(CompactMemory(max_tokens=2000), head + [calls("a"), result("a", "ok")] * 50)
    fitted(memory, 2000)
    assert memory.stats().folds < 8


@pytest.mark.parametrize(
    "output", [" | | \n-+-+-\n" * 300, '{"":' * 900 + "1" + "}" * 900], ids=["grid", "empty keys"]
)
def test_an_odd_output_is_summarised_and_folded(output, caplog):
    memory = feed(CompactMemory(max_tokens=600), [user("go"), calls("a"), result("a", output)])
    fitted(memory, 600)
    fitted(feed(memory, small_talk(20)), 600)
    assert caplog.messages == []


def test_the_digest_gives_way_to_a_result_that_can_be_read_whole():
    memory = feed(CompactMemory(max_tokens=1000), [user("Order ORD-7731"), *small_talk(60)])
    page = "word " * 930
    assert fitted(feed(memory, [calls("a"), result("a", page)]), 1000)[-1].text == page
    assert "ORD-7731" in all_text(fitted(feed(memory, small_talk(1)), 1000))


def test_a_long_call_is_cut_before_its_result():
    page = "word " * 600
    chat = [user("go"), calls("a", arguments={"script": "step " * 600}), result("a", page)]
    assert fitted(feed(CompactMemory(max_tokens=1000), chat), 1000)[-1].text == page


def test_results_are_whole_when_the_user_speaks_before_the_model_has_read_them():
    page = "word " * 600
    chat = [*small_talk(30), calls("a"), result("a", page), user("And be quick.")]
    assert fitted(feed(CompactMemory(max_tokens=1000), chat), 1000)[-2].text == page


def test_a_request_that_nearly_fills_the_view_gives_way_to_results_once_it_is_read():
    request, page = "Please compare these. " * 230, "word " * 400
    memory = feed(CompactMemory(max_tokens=1000), [user(request)])
    assert fitted(memory, 1000)[0].text == request
    assert fitted(feed(memory, [calls("a"), result("a", page)]), 1000)[-1].text == page


def test_a_pin_is_cut_after_the_results_and_before_the_request():
    rule, request = "Keep to the style guide. " * 100, "Now check this. " * 100
    memory = CompactMemory(max_tokens=1000)
    memory.add(user(rule), pin=True)
    feed(memory, [*small_talk(30), calls("a"), result("a", PASTE)])
    assert rule in all_text(fitted(memory, 1000))
    text = all_text(fitted(feed(memory, [assistant("Done."), user(request)]), 1000))
    assert request in text
    assert rule not in text
    assert "Keep to the style guide." in text


def test_a_view_with_a_smaller_window_keeps_its_prefix_between_its_own_folds():
    memory, before, changes = CompactMemory(max_tokens=100_000, recall=False), [], 0
    for message in small_talk(150):
        view = fitted(feed(memory, [message]), 2000, window=2000)
        changes += view[: len(before)] != before
        before = view
    assert memory.stats().folds == 0
    assert 0 < changes <= 10


def test_no_fold_is_made_while_results_are_awaited():
    ids = [str(n) for n in range(30)]
    memory = feed(CompactMemory(max_tokens=1000), [*small_talk(10), calls(*ids)])
    feed(memory, [result(each, "word " * 20) for each in ids[:-1]])
    assert memory.stats().folds == 0
    assert feed(memory, [result(ids[-1], "done")]).stats().folds == 1


def test_the_same_messages_are_cut_in_whichever_groups_they_come():
    request = Entry(
        Message.model_validate({"role": "user", "parts": [{"type": "text", "text": PASTE}]}), 0
    )
    assert len(shrunk([[], [request]], 100, ESTIMATE)) == 2
    assert len(shrunk([[request]], 100, ESTIMATE)) == 1
