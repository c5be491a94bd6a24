import json

import pytest

pytest.importorskip("llama_index")
pytest.importorskip("langchain")

from benchmarks.datasets import Conversation, Question
from benchmarks.needs import RecallScore, WorkScore
from benchmarks.scored import newest
from benchmarks.scoring import Item, SupportScore, is_valid


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(**arguments):
    function = {"name": "book", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


RESULT = {"role": "tool", "tool_call_id": "1", "content": "done"}


def scored(run, views, budget, kind=SupportScore, questions=()):
    score, views = kind(), iter(views)
    score.replay(Conversation("1", run, list(questions)), lambda new: next(views), budget)
    return score


def test_views_are_scored_once_the_history_is_over_budget():
    # Each message is one token, and four for being a message.
    run = [user("apple"), assistant("yes"), user("house"), assistant("no")]
    run += [user("water"), assistant("yes")]
    views = [run[:1], run[:3], run[3:5]]
    assert scored(run, views, budget=10) == SupportScore(
        views=2,
        invalid=1,
        over_budget=1,
        user_words=2 + 3,
        user_words_kept=2 + 1,
        tokens=15 + 10,
        tokens_cached=5,
        paid=15 + 10,
    )


def test_a_copied_value_is_kept_if_shown_and_labelled_if_it_follows_its_name():
    reply = call(a_flight="HAT001", a_card="VISA42", a_town="Oslo", invented="Rome", short="12")
    run = [user("flight HAT001, card VISA42, to Oslo, row 12"), assistant("ok"), user("go"), reply]
    score = scored(run, [run[:1], [user("VISA42 flight: HAT001"), user("go")]], budget=24)
    assert (score.facts, score.facts_kept, score.facts_labelled) == (3, 2, 1)


@pytest.mark.parametrize(
    ("view", "valid"),
    [
        ([{"role": "system", "content": "Be kind"}, user("go"), call(), RESULT], True),
        ([], False),
        ([user("an older request")], False),
        ([assistant("hi"), user("go")], False),
        ([user("go"), RESULT], False),
        ([user("go"), call()], False),
        ([user("go"), call(), assistant("well"), RESULT], False),
        ([user("go"), {"role": "system", "content": "Be kind"}], False),
    ],
)
def test_a_view_is_valid_only_if_a_model_could_answer_from_it(view, valid):
    assert is_valid([*map(Item.of, view)], Item.of(user("go"))) is valid


@pytest.mark.parametrize(
    ("first", "second", "bills"),
    [
        (500, 100, [504, 613]),
        (500, 600, [504, 1.25 * 1113]),
        (2000, 100, [1.25 * 2004, 0.1 * 2004 + 1.25 * 109]),
    ],
)
def test_a_long_enough_prefix_is_written_at_a_premium_and_read_at_a_tenth(first, second, bills):
    run = [user(" word" * first), assistant("yes"), user(" word" * second), assistant("no")]
    score = scored(run, [run[:1], run[:3]], 10_000, WorkScore)
    assert score.billed == pytest.approx(sum(bills) / 2)


@pytest.mark.parametrize(
    ("shown", "kept", "ready"),
    [
        ("src/app.py", 1, 0),
        ("src/app.py: return   total +\\n shipping + tax", 2, 1),
        ("nothing", 0, 0),
    ],
)
def test_a_call_is_ready_when_all_that_it_copied_is_in_view(shown, kept, ready):
    line = "return total + shipping + tax"
    reply = call(path="src/app.py", old=line, new="new_name", note="please")
    run = [user(f"please mend src/app.py\n{line}"), reply]
    score = scored(run, [[user(shown)]], 100, WorkScore)
    assert (score.calls, score.copied, score.copied_kept, score.calls_ready) == (1, 2, kept, ready)


@pytest.mark.parametrize(
    ("chars_shown", "budget", "expected"),
    [(2_500, 2_000, (1, 1)), (2_000, 2_000, (1, 0)), (2_000, 900, (0, 0))],
)
def test_a_large_result_should_be_whole_if_it_takes_half_the_budget_at_most(
    chars_shown, budget, expected
):
    output = "word " * 500
    run = [user("go"), call(), RESULT | {"content": output}, assistant("done")]
    views = [run[:1], [*run[:2], RESULT | {"content": output[:chars_shown]}]]
    score = scored(run, views, budget, WorkScore)
    assert (score.large_results, score.large_results_whole) == expected


@pytest.mark.parametrize(
    ("shown", "evidence"),
    [("Hello! My dog is Rex.", 0.5), ("My dog is Rex. Rex is two.", 1), ("Hello! Nice day.", 0)],
)
def test_evidence_is_the_key_sentence_of_each_answering_message(shown, evidence):
    chat = [user("Hello! My dog is Rex."), assistant("Rex is two. Nice day.")]
    question = Question("What is the dog called?", "Rex", {0, 1})
    assert scored(chat, [[user(shown)]], 100, RecallScore, [question]).evidence == evidence


def test_newest_keeps_the_first_message_the_request_and_whole_exchanges():
    run = [user("first"), assistant("old"), user("go"), call(), RESULT, call(), RESULT]
    assert newest(25)(run) == [user("first"), user("go"), call(), RESULT]
    assert newest(100)(run) == run
