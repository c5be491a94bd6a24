import json

import pytest

pytest.importorskip("llama_index")

from benchmarks import datasets
from benchmarks.scoring import Item, Score, is_valid


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(**arguments):
    function = {"name": "book", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


RESULT = {"role": "tool", "tool_call_id": "1", "content": "done"}


def scored(run, views, budget):
    score, views = Score(), iter(views)
    score.replay(run, lambda new: next(views), budget)
    return score


def test_views_are_scored_once_the_history_is_over_budget():
    # Each message is one token, and four for being a message.
    run = [user("apple"), assistant("yes"), user("house"), assistant("no")]
    run += [user("water"), assistant("yes")]
    views = [run[:1], run[:3], run[3:5]]
    assert scored(run, views, budget=10) == Score(
        views=2,
        invalid=1,
        over_budget=1,
        user_words=2 + 3,
        user_words_kept=2 + 1,
        tokens=15 + 10,
        tokens_cached=5,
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


def test_tau_bench_gives_its_even_tasks_without_the_system_prompt(tmp_path):
    policy = {"role": "system", "content": "policy"}
    records = [{"task_id": n, "trial": 0, "traj": [policy, user(str(n))]} for n in range(3)]
    (tmp_path / "tau.json").write_text(json.dumps(records, indent=2))
    assert datasets.agent_runs(tmp_path / "tau.json") == [[user("0")], [user("2")]]


def test_locomo_gives_its_sessions_in_order_and_its_answerable_questions(tmp_path):
    conversation = {
        "speaker_a": "Bo",
        "session_10": [{"speaker": "Bo", "dia_id": "D10:1", "text": "later"}],
        "session_2_date_time": "noon",
        "session_2": [{"speaker": "Al", "dia_id": "D2:1", "text": "first"}],
    }
    qa = [
        {"question": "when?", "evidence": ["D10:1"], "category": 2},
        {"question": "no evidence?", "evidence": [], "category": 3},
        {"question": "a trick?", "evidence": ["D2:1"], "category": 5},
    ]
    samples = [{"sample_id": f"conv-{n}", "conversation": conversation, "qa": qa} for n in (26, 50)]
    (tmp_path / "locomo.json").write_text(json.dumps(samples))
    assert datasets.long_chats(tmp_path / "locomo.json") == [
        ([user("Al: first"), assistant("Bo: later")], [("when?", {1})])
    ]
