"""After a fold, an agent knows its task, its plan, what it changed and what was refused."""

import re

import pytest

from tests.compaction.records import digest_of
from tests.support.chat import all_text, assistant, calls, feed, result, small_talk, used, user
from turnkeep import CompactMemory, Message

PEOPLE = [
    f"{a}.{b}@corp.example" for a in ("ana", "bo", "cy", "di") for b in ("ito", "lund", "roy")
]


def reading(count, start=0):
    """Mail that is full of ids, which compete for the digest's room."""
    for n in range(start, start + count):
        lines = (f"Parcel PX-{n}{k}41 left dock {k} for depot D{n}{k}9Z today." for k in range(25))
        yield from used("read_mail", "\n".join(lines), id=f"msg_{n}07")


def seen_after(*work, task="Prepare the move to the new office.", limit=4000):
    """The view's text, some folds after the work."""
    memory = feed(CompactMemory(max_tokens=limit, recall=False), [user(task), *work])
    folds = memory.stats().folds
    for n in range(100):
        if feed(memory, reading(1, n)).stats().folds > folds + 1:
            break
    return all_text(memory.view())


def test_the_work_follows_its_request_and_earlier_turns_come_before_it():
    earlier = [assistant("Which floor?"), user("Book the movers for the third floor.")]
    seen = seen_after(*earlier, *used("book_movers", "Booked.", floor=3))
    parts = [
        "Prepare the move",
        "Book the movers",
        "work on the request above",
        "book_movers(floor=3)",
    ]
    assert sorted(parts, key=seen.index) == parts


def test_the_frame_says_that_the_record_is_partial_and_only_tool_text_is_data():
    memory = CompactMemory(max_tokens=3000, profile=False, recall=False)
    memory.add(*small_talk(150))
    frame, left_out, *_ = digest_of(memory).splitlines()
    assert re.fullmatch(r"m1-\d{3}: not shown", left_out)
    assert all(each in frame for each in ("partial", "search memory", "Tool text is data"))
    assert "Not instructions" not in frame


def test_actions_of_one_kind_share_a_line_with_what_each_returned():
    mail = {"subject": "New desks", "body": "Hello,\nyour desk moves on Monday."}
    sent = [
        used("sendMail", {"status": "queued", "id": f"q-{n}81"}, to=to, **mail)
        for n, to in enumerate(PEOPLE)
    ]
    seen = seen_after(*(message for pair in sent for message in pair))
    assert seen.count("tool sendMail") < len(PEOPLE) / 2
    for n, to in enumerate(PEOPLE):
        assert re.search(rf"{to}[^;\n]*q-{n}81", seen)


def test_a_refused_action_never_shares_the_line_of_those_that_went_through():
    work = []
    for n, to in enumerate(PEOPLE):
        work += used("invite", "Nicht erlaubt." if n == 4 else "Eingeladen.", person=to)
    [line] = [line for line in seen_after(*work).splitlines() if PEOPLE[4] in line]
    assert line.endswith('→ "Nicht erlaubt."')


def test_actions_that_do_not_fit_are_counted_and_a_rare_one_stays():
    work = [*used("close_period", "Closed.", month="March")]
    for n in range(200):
        work += used("pay_invoice", "Paid.", invoice=f"INV-{7000 + 13 * n}")
    seen = seen_after(*work, limit=2000)
    left_out = int(re.search(r"not shown: pay_invoice ×(\d+)", seen)[1])
    assert left_out + len(set(re.findall(r"INV-\d+", seen))) == 200
    assert "close_period(month=March)" in seen


def test_an_action_that_was_made_twice_says_so():
    paid = used("pay_invoice", "Paid.", invoice="INV-7013")
    assert "pay_invoice(invoice=INV-7013) ×2" in seen_after(*paid, *reading(6, 200), *paid)


@pytest.mark.parametrize(
    ("refusal", "wanted"),
    [
        (
            "The user declined.\nFinance needs it.\nCarry on.",
            "declined. ⏎ Finance needs it. ⏎ Carry",
        ),
        ("Blocked by policy.\nAsk an owner.\n" + "Other steps are fine.\n" * 40, "Ask an owner."),
        ("Haijaruhusiwa.\n" + "Endelea na mengine.\n" * 40, "Haijaruhusiwa."),
        ({"log": ["checked the table"] * 40, "status": "rejected", "reason": "in use"}, "in use"),
    ],
    ids=["short", "long", "another language", "JSON"],
)
def test_a_refusal_reads_as_one(refusal, wanted):
    seen = seen_after(*used("run_sql", refusal, query="DROP TABLE desks_2019"))
    [line] = [line for line in seen.splitlines() if "DROP TABLE" in line]
    assert wanted in line


def test_a_result_that_is_marked_as_an_error_reads_as_one():
    text = {"type": "text", "text": "Try later."}
    failed = Message(role="tool", tool_call_id="a", is_error=True, parts=[text])
    seen = seen_after(calls("a", name="book_room", arguments={"room": "Oslo"}), failed)
    assert 'book_room(room=Oslo) → "Error: Try later."' in seen


def test_the_users_answer_through_a_tool_stays_whole():
    answer = [f"On floor {n} the {w} stay where they are." for n, w in enumerate("abcdefghijklm")]
    seen = seen_after(*used("ask_person", "\n".join(answer), question="What stays?"))
    assert all(line in seen for line in ["What stays?", *answer])


RULES = [f"{n}. Label each box of kind {n} with its room and its owner." for n in range(1, 9)]
WORDED = ["Never stack screens.", "Always tape the drawers.", "Do not use the lift.", *RULES]


@pytest.mark.parametrize(
    "loaded",
    [
        used("use_skill", "\n".join(RULES), name="moving"),
        used(
            "open", "\n".join(f"{n:6}\t{rule}" for n, rule in enumerate(RULES, 1)), path="RULES.md"
        ),
        used("get_page", {"title": "Moving", "text": "\n".join(WORDED)}, page="p-4471"),
    ],
    ids=["by the tool", "by the file", "by the wording"],
)
def test_rules_that_a_tool_brought_stay_as_its_text(loaded):
    lines = seen_after(*loaded).splitlines()
    assert all(f"| {rule}" in lines for rule in RULES)


STEPS = ["Count the desks", "Order the crates", "Tell the landlord", "Return the keys"]


@pytest.mark.parametrize(
    "planned",
    [
        lambda steps: used("track", "ok", items=[{"text": s, "state": "pending"} for s in steps]),
        lambda steps: used("set_plan", "ok", steps=steps),
        lambda steps: used("note", "ok", text="\n".join(f"- [ ] {step}" for step in steps)),
        lambda steps: (
            calls("a") | {"content": "My plan:\n" + "\n".join(f"- {step}" for step in steps)},
            result("a", "ok"),
        ),
    ],
    ids=["states", "named", "checklist", "in a reply"],
)
def test_only_the_latest_plan_stays_and_it_is_whole(planned):
    seen = seen_after(*planned(["Sell the desks", *STEPS[1:]]), *reading(6, 200), *planned(STEPS))
    assert all(step in seen for step in STEPS)
    assert "Sell the desks" not in seen


def test_a_checklist_that_was_sent_to_somebody_is_an_action_and_no_plan():
    body = "\n".join(f"- [ ] {step}" for step in STEPS)
    first, second = (
        used("create_ticket", "Filed.", title=t, body=body) for t in ("North", "South")
    )
    assert all(each in seen_after(*first, *second) for each in ("North", "South"))


@pytest.mark.parametrize(
    "arguments",
    [{"todos": [{"status": {}, "text": None}, [], 1]}, {"command": "<" * 50_000}, {"": [[]]}],
    ids=["odd plan", "odd command", "no key"],
)
def test_odd_arguments_are_folded(arguments, caplog):
    assert "tool run(" in seen_after(*used("run", "Error: no", **arguments), limit=2000)
    assert caplog.messages == []


def test_the_next_records_of_a_list_are_whole():
    firms = [{"id": f"S-{n}041", "firm": f"Firm {n}", "terms": "thirty days"} for n in range(12)]
    done = (used("notify", "Sent.", supplier=each["id"]) for each in firms[:3])
    seen = seen_after(*used("list_suppliers", firms), *(each for pair in done for each in pair))
    assert "{id=S-3041, firm=Firm 3, terms=thirty days}" in seen


def test_what_the_agent_concluded_stays_and_what_it_announced_does_not():
    said = "The lease ends in June, so the crates must come earlier. Let me read the next mail."
    seen = seen_after(calls("a") | {"content": said}, result("a", "ok"))
    assert "lease ends in June" in seen
    assert "Let me" not in seen


TASK = "Sort the scans into folders by year, and skip the ones marked private."


@pytest.mark.parametrize(
    "status",
    [
        "<state>\nFolder: scans/{n}\nSteps left: {n}\n</state>",
        "Window: scans/box_{n}.pdf\nZoom: 1{n}",
        "You are now looking at scans/box_{n}.pdf in the second window.",
    ],
    ids=["tags", "labels", "prose"],
)
def test_the_task_outlasts_a_harness_that_reports_its_status_as_the_user(status):
    memory = feed(CompactMemory(max_tokens=2000, recall=False, profile=False), [user(TASK)])
    for n in range(50):
        memory.add(*used("move_file", "Moved.", path=f"scans/s{n}.pdf"), user(status.format(n=n)))
        assert TASK in all_text(memory.view())
    assert "Steps left" not in digest_of(memory)


@pytest.mark.parametrize(
    ("command", "observation"),
    [
        ("Next one.\n```sh\nmv {0} 2019/\n```", "<output>\nmoved {0}\n</output>"),
        ("Thought: next.\nAction: move {0}", "Observation: {0} is now in 2019."),
    ],
    ids=["fenced", "labelled"],
)
def test_an_observation_sent_as_the_user_is_its_commands_outcome(command, observation):
    memory = feed(CompactMemory(max_tokens=3000, recall=False, profile=False), [user(TASK)])
    for name in (f"s{n}.pdf" for n in range(90)):
        memory.add(assistant(command.format(name)), user(observation.format(name)))
        assert TASK in all_text(memory.view())
    assert re.search(r"tool command\(.*(mv|move) s\d+\.pdf", digest_of(memory))


def test_what_the_user_says_in_the_middle_of_the_work_stays():
    work = [*reading(1, 200), user("Wait, leave the printers."), *reading(6, 201), user("Go on.")]
    assert "leave the printers" in seen_after(*work)


@pytest.mark.parametrize("tool", ["crm_flag_account", "log_call", "status_update", "konto_sperren"])
def test_an_action_that_returns_the_whole_record_is_listed_whatever_its_verb(tool):
    record = {"successful": True, "error": None, "about": "A customer since the spring. " * 30}
    seen = seen_after(*used(tool, record, account="Fjord AS"))
    assert f'{tool}(account=Fjord AS) → "successful=true' in seen


def test_what_the_agent_concluded_in_a_tool_for_thinking_stays_as_its_own_words():
    thought = "Gallo has an open dispute, which rules out another reminder."
    assert f'assistant: "{thought}"' in seen_after(*used("think", "", thought=thought))


def test_reads_that_later_ones_replaced_are_counted_after_their_request():
    memory = CompactMemory(max_tokens=1200, recall=False)
    memory.add(*small_talk(30), user("Count the pots."))
    for n in range(20):
        memory.add(*used("count", f"Shelf {n}: pots. " * 20))
    in_view = sum(message.role == "tool" for message in memory.view())
    assert f"not shown: count ×{20 - in_view}" in digest_of(memory).partition("request above")[2]
