import re

import pytest

from tests.support.chat import (
    all_text,
    assistant,
    calls,
    dicts,
    feed,
    result,
    small_talk,
    used,
    user,
)
from turnkeep import BufferMemory, CompactMemory, InputError
from turnkeep.stores import SQLiteStore

CARD = "4111111111111111"


def mask(text):
    return re.sub(r"\d{16}", "[card]", text)


@pytest.mark.parametrize("how", ["redact", "stored_as"])
def test_the_model_sees_the_live_text_until_it_answers(make_memory, tmp_path, how):
    store = tmp_path / "chat.db"
    memory = make_memory("s", store=store, redact=mask if how == "redact" else None)
    memory.add(
        user(f"Pay with {CARD}"), stored_as="Pay with [card]" if how == "stored_as" else None
    )
    memory.add(calls("a"), result("a", "paid"))
    assert memory.view()[0].text == f"Pay with {CARD}"
    assert memory.text() == f"user: Pay with {CARD}"
    assert make_memory("s", store=store).view()[0].text == "Pay with [card]"
    assert memory.transcript()[0].text == memory.view(at=3)[0].text == "Pay with [card]"
    make_memory("s", store=store).add(assistant("Done"))
    assert memory.view()[0].text == "Pay with [card]"
    assert not any(CARD.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_every_unanswered_message_stays_live(make_memory):
    memory = make_memory(redact=mask)
    memory.add(user(f"Pay with {CARD}"))
    memory.add(user(f"or else {CARD[::-1]}"))
    assert memory.text() == f"user: Pay with {CARD}\nuser: or else {CARD[::-1]}"


def test_a_fold_during_the_turn_never_sees_the_live_text():
    requests = []
    memory = CompactMemory(
        max_tokens=300, redact=mask, summarizer=lambda r: requests.append(r) or "ok"
    )
    memory.add(user(f"Pay with {CARD}"))
    for n in range(30):
        memory.add(calls("a"), result("a", f"attempt {n} was not accepted by the bank"))
    assert CARD in all_text(memory.view())
    feed(memory, [assistant("Done"), *small_talk(20)])
    assert "[card]" in str(requests)
    assert CARD not in str(requests) + all_text(memory.view())


def test_only_the_users_text_and_its_echo_are_redacted(make_memory):
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    memory = make_memory(redact=mask)
    memory.add(user([{"type": "text", "text": CARD}, image]), assistant(f"I have {CARD}."))
    memory.add(user("Give me a test number"), assistant(CARD))
    assert dicts(memory.transcript()) == [
        user([{"type": "text", "text": "[card]"}, image]),
        assistant("I have [card]."),
        user("Give me a test number"),
        assistant(CARD),
    ]


def hide_numbers(text):
    return re.sub(r"\d{4,}", "[n]", text)


def hide_addresses(text):
    return re.sub(r"\w+@\w+\.\w+", "[email]", text)


@pytest.mark.parametrize(
    ("redact", "said", "reply", "stored"),
    [
        (hide_numbers, "PIN:4921,CVV 7788", "7788 and 4921, in 2026", "[n] and [n], in 2026"),
        (hide_numbers, "They are 4921 7788.", "The first is 4921", "The first is [n]"),
        (hide_numbers, "我的密码是4921吗", "密码4921已保存", "密码[n]已保存"),
        (hide_addresses, "Write to ana@example.com.", "ANA@example.com, then", "[email], then"),
        (lambda text: text.replace("Mark", "X"), "I am Mark", "Mark's Market", "X's Market"),
        (lambda _: "[hidden]", "Order 48213 please", "Order 48213 ships", "Order 48213 ships"),
        (lambda _: "[hidden]", "open sesame", "You said open sesame.", "You said [hidden]."),
    ],
)
def test_a_reply_loses_just_what_was_redacted_from_the_request(redact, said, reply, stored):
    memory = BufferMemory(redact=redact)
    memory.add(user(said))
    memory.add(assistant(reply))
    assert memory.transcript()[-1].text == stored


def test_a_tools_echo_is_not_stored_but_the_model_reads_it(make_memory):
    memory = make_memory(redact=hide_numbers)
    for message in (user("My PIN is 4921"), *used("set_pin", "PIN 4921 is set", pin="4921")):
        memory.add(message)
    assert "4921" not in str(memory.transcript())
    assert memory.view()[-1].text == "PIN 4921 is set"


def test_live_text_does_not_reach_a_later_session(make_memory):
    memory = make_memory(redact=mask)
    memory.add(user(CARD))
    other = make_memory(memory.session_id)
    other.clear()
    other.add(user("someone else"))
    assert memory.text() == "user: someone else"


def test_a_redactor_that_fails_stores_and_reveals_nothing(make_memory):
    memory = make_memory(redact=int)
    with pytest.raises(InputError, match="redact raised ValueError") as raised:
        memory.add(user(f"card {CARD}"))
    assert raised.value.__suppress_context__
    assert memory.transcript() == []


@pytest.mark.parametrize("messages", [[assistant("a")], [user("a"), user("b")]])
def test_stored_as_needs_one_user_message(make_memory, messages):
    with pytest.raises(InputError, match="stored_as needs exactly one"):
        make_memory().add(*messages, stored_as="x")


def test_reasoning_that_was_bound_to_the_live_text_is_left_out_afterwards(make_memory, tmp_path):
    paid = [{"type": "text", "text": "Paid"}]
    thought = {"type": "thinking", "thinking": "Pay it.", "signature": "signed"}
    make_memory("s", store=tmp_path / "chat.db", redact=mask).add(
        user(CARD), assistant([thought, *paid]), user("Thanks")
    )
    view = make_memory("s", store=SQLiteStore(tmp_path / "chat.db")).view()
    assert dicts(view) == [user("[card]"), assistant(paid), user("Thanks")]


def test_a_document_of_text_is_redacted_too(make_memory):
    def document(text):
        return user([{"type": "document", "source": {"type": "text", "data": text}}])

    assert dicts(feed(make_memory(redact=mask), [document(CARD)]).transcript()) == [
        document("[card]")
    ]


def test_other_roles_are_redacted_on_request_and_shown_live_until_the_answer(make_memory):
    roles = ("user", "tool", "assistant")
    memory = make_memory(redact=lambda text: text.replace("4921", "****"), redact_roles=roles)
    memory.add(user("PIN 4921"), calls("a"), result("a", "4921 is right"))
    assert all_text(memory.view()).count("4921") == 2
    memory.add(assistant("Yes, 4921."))
    assert "4921" not in all_text(memory.view() + memory.transcript())
    with pytest.raises(InputError, match="redact_roles"):
        make_memory(redact_roles="user")
