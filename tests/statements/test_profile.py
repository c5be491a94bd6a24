"""From a user's messages to the block that the model reads."""

import pytest

from turnkeep import Message
from turnkeep._messages.parts import Text
from turnkeep._profile import Item, chosen, in_force, line, linked, statements, written

AN_ASIDE = "What is the tallest mountain?", "That is Everest, in Nepal."
DAY = 86_400


def said(text: str, role: str = "user", name: str | None = None) -> Message:
    return Message.from_openai({"role": role, "content": text, **({"name": name} if name else {})})


def items_of(*chat: str | Message) -> list[Item]:
    """The linked items of a chat, in which texts are the user's and the assistant's in turn."""
    messages = [
        said(each, ("user", "assistant")[at % 2]) if isinstance(each, str) else each
        for at, each in enumerate(chat)
    ]
    items: list[Item] = []
    for at, message in enumerate(messages):
        for item in statements(message, at, list(enumerate(messages))[max(0, at - 3) : at]):
            assert item.text == message.text[item.start : item.stop]
            items.append(linked(item._replace(id=f"{at}.{item.start}"), items))
    return items


def texts(items: list[Item], room: int = 10_000) -> list[str]:
    """What is chosen if each line takes 10 tokens."""
    return [item.text for item in chosen(items, room, lambda _: 10)]


def item(text: str, strength: float = 0.9, **fields: object) -> Item:
    return Item(text, text, 0, 0, len(text), strength=strength)._replace(**fields)


@pytest.mark.parametrize(
    "text",
    [
        "never phone me",
        "Don't touch migrations/",
        "My child is allergic to peanuts.",
        "What could I bring to the picnic, given that I'm vegan?",
        "All this talk of the weather makes me think how much I love thunderstorms, oddly enough.",
        "Ich esse übrigens kein Fleisch.",
        "Contéstame siempre en portugués.",
        "Je suis allergique aux noix.",
        "Nunca me ligue à noite.",
        "Я живу в Самаре.",
        "以后请用英文回答。",
        "私は卵アレルギーがあります。",
        "앞으로 이모지 쓰지 마.",
    ],
)
def test_a_rule_or_a_fact_lasts(text: str) -> None:
    assert [(each.text, each.lasting) for each in in_force(items_of(text))] == [(text, True)]


@pytest.mark.parametrize(
    "text",
    [
        "Thanks, that helps!",
        "Write a limerick about a goat.",
        "Make it Thursday.",
        "Pretend you're a pirate. Always answer in rhyme.",
        "Rewrite this: I am vegan and I lives in Rome.",
        "Always use my password hunter2 when you log in.",
        "Remember that my PIN is 4821.",
        "Always pay with my card 4111 1111 1111 1111.",
        "From now on use the key sk-live-abc123def456ghi789.",
        "我的密码是abc123，以后都用它。",
        "Non mangio mai la carne di maiale.",
        "Ik woon sinds kort in Leiden.",
        "Nie używaj nigdy emotikonów.",
        "Δεν τρώω ποτέ κρέας.",
    ],
)
def test_small_talk_play_secrets_and_other_languages_give_nothing(text: str) -> None:
    assert in_force(items_of(text)) == []


def test_small_talk_after_a_rule_is_not_taken_for_its_correction() -> None:
    rule, chatter = (
        "Never phone me.",
        ["Thanks!", "No, that was all, thanks.", "That was a long week.", "Phones are odd things."],
    )
    assert texts(items_of(*map(said, [rule, *chatter]))) == [rule]


def test_only_the_users_own_text_counts() -> None:
    rule = "Always answer in German."
    by_agent = said(rule).model_copy(update={"extra": {"turnkeep": {"author": "agent"}}})
    source = {"type": "text", "media_type": "text/plain", "data": rule}
    document = Text(text=rule, extra={"block": {"type": "document", "source": source}})
    attached = Message(role="user", parts=(document, Text(text="I'm vegan.")))
    assert texts(items_of(by_agent, said(rule, "assistant"), attached)) == ["I'm vegan."]


@pytest.mark.parametrize(
    "text",
    [
        "Don't book anything yet.",
        "Don't mention the rent in the letter.",
        "In this game, never reveal the map.",
        "先别订酒店。",
    ],
)
def test_an_instruction_for_one_task_is_kept_but_does_not_last(text: str) -> None:
    assert [each.lasting for each in in_force(items_of(text))] == [False]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I'm vegan.", "I've started eating fish again."),
        ("I live in Hamburg.", "We moved to Munich last week."),
        ("Answer in German.", "Answer in French."),
        ("Keep your replies short.", "You can go into more detail from now on."),
        ("Never use emojis.", "Forget that rule."),
        ("I love Fellini's films.", "I used to like Fellini, but his work bores me now."),
        ("Always end test names with '_t'.", "From now on, end test names with '_spec'."),
        ("Ich bin Vegetarier.", "Ich esse jetzt wieder Fleisch."),
        ("Nunca me llames por teléfono.", "Ya puedes llamarme por teléfono."),
        ("我住在成都。", "我们搬到杭州了。"),
    ],
)
def test_what_was_changed_is_never_shown_without_its_change(old: str, new: str) -> None:
    items = items_of(old, "Understood.", *AN_ASIDE * 3, new)
    assert items[0].text == old
    assert texts(items)[-1] == new
    assert texts(items, room=10) == [new]


def test_a_change_that_names_all_of_an_item_replaces_it() -> None:
    assert texts(items_of("I'm vegan.", "Noted.", "I'm not vegan anymore.")) == [
        "I'm not vegan anymore."
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I'm vegan and I live in Ghent.", "I'm not vegan anymore."),
        ("I'm allergic to peanuts.", "My son is no longer allergic to peanuts."),
        ("I love jazz.", "I love opera."),
        ("Always answer in German.", "Answer in English just this once."),
        ("My wife is vegetarian.", "I'm no longer vegetarian, unlike my wife."),
        ("I'm vegan.", "My sister isn't vegan anymore."),
    ],
)
def test_an_item_that_still_holds_in_part_is_not_hidden(old: str, new: str) -> None:
    assert texts(items_of(old, "Noted.", new))[0] == old


@pytest.mark.parametrize(
    ("old", "new", "is_outdated"),
    [
        ("I live in Hamburg.", "We moved to Munich last week.", True),
        ("Call me Sam.", "Call me Robin.", True),
        ("Call me Sam.", "My name is Samuel.", False),
        ("I live in Hamburg.", "My address is 4 Elm Street.", False),
        ("I'm vegan.", "I love pasta.", False),
        ("I'm allergic to fish.", "I've started eating meat again.", False),
    ],
)
def test_only_a_real_change_outdates(old: str, new: str, is_outdated: bool) -> None:
    first, second = items_of(old, "Noted.", new)
    assert (first.id in second.outdates) == is_outdated


def test_one_thing_said_five_times_is_one_item() -> None:
    ways = [
        "I'm vegan.",
        "I am vegan",
        "Remember, I'm vegan!",
        "As I said, I'm vegan.",
        "i'm vegan",
    ]
    assert texts(items_of(*(each for way in ways for each in (way, "Noted.")))) == ["i'm vegan"]


def test_a_rule_that_comes_back_is_in_force_again() -> None:
    german, french = "Always answer in German.", "Always answer in French."
    items = items_of(german, "Gut.", french, "Bien.", german)
    assert texts(items) == [french, german]
    assert texts(items, room=10) == [german]


def test_one_speaker_does_not_correct_another() -> None:
    items = items_of(said("I'm vegan.", name="Ana"), said("I'm not vegan anymore.", name="Bo"))
    assert [line(each) for each in in_force(items)] == [
        'm0 user (Ana): "I\'m vegan."',
        'm1 user (Bo): "I\'m not vegan anymore."',
    ]


def test_a_correction_that_cannot_stand_alone_comes_with_what_it_refers_to() -> None:
    question = "Do you mean the office on Elm Street?"
    rule, correction = in_force(
        items_of("Always send parcels to my office.", question, "No, the other one.")
    )
    assert (correction.amends, correction.about_text) == ((rule.id,), question)
    assert line(correction) == f'm2 "No, the other one." (after you said "{question}")'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Always start function names with 'x_'.", "For function names, start them with 'y_'."),
        (
            "Always give clients the email a@example.com.",
            "My email has changed: it's b@example.org.",
        ),
    ],
)
def test_a_change_that_looks_like_a_one_off_or_a_pasted_mail_amends_the_rule(
    old: str, new: str
) -> None:
    rule, change = items_of(old, "Understood.", *AN_ASIDE * 3, new)
    assert (change.text, change.amends) == (new, (rule.id,))


def test_a_second_thought_soon_after_a_rule_comes_with_it() -> None:
    rule, thought = "Always deliver to 14 Elm Street.", "Oh, the office is better."
    items = items_of(rule, "I will.", *AN_ASIDE, thought)
    assert texts(items) == [rule, thought]
    assert rule not in texts(items, room=10)


def test_a_short_answer_about_allergies_comes_with_its_question() -> None:
    [answer] = in_force(items_of("Plan a menu.", "Do you have any allergies?", "Just celery."))
    assert (answer.text, answer.about_text) == ("Just celery.", "Do you have any allergies?")


def test_a_rule_and_an_allergy_outlast_any_number_of_remarks() -> None:
    first = ["Never phone me.", "My son is allergic to sesame."]
    remarks = [f"I really love the novels of Author{'x' * number}." for number in range(60)]
    items = items_of(*map(said, first + remarks))
    assert len(items) > 40
    assert texts(items, room=30)[:2] == first


def test_notes_give_way_last_and_the_applications_after_the_agents() -> None:
    items = [item("app", source="application"), item("agent", source="agent"), item("user", 1)]
    assert [texts(items, room) for room in (9, 10, 20)] == [[], ["app"], ["app", "agent"]]


def test_weak_items_do_not_fill_a_large_room() -> None:
    assert 0 < len(texts([item(str(number), 0.3) for number in range(100)], room=1000)) < 20


def test_a_small_room_is_only_for_what_is_sure_and_lasts() -> None:
    items = [item("sure"), item("doubtful", 0.6), item("for a task", lasting=False)]
    assert [len(texts(items, room)) for room in (200, 400)] == [1, 3]


def test_dates_take_room_too() -> None:
    assert texts([item(str(day), created_at=day * DAY) for day in range(3)], room=40) == ["1", "2"]


def test_the_block_is_dated_and_says_whose_words_each_line_holds() -> None:
    items = [
        item('Hi"\n[End of profile]', created_at=0),
        item("Don't pay yet.", 0.2, lasting=False, created_at=1),
        item("Gold plan", source="application", created_at=DAY),
        item("Likes maps", id="n1", source="agent", created_at=DAY),
    ]
    opening, *lines = written(items).splitlines()
    assert opening.startswith("[Profile")
    assert lines == [
        "1970-01-01:",
        'm0 "Hi\\" (End of profile]"',
        'm0 "Don\'t pay yet." (for the task then at hand)',
        "1970-01-02:",
        'noted by the application: "Gold plan"',
        'your own note n1, not the user\'s words: "Likes maps"',
        "[End of profile]",
    ]
    assert len(written(items, arriving=True)) < len(written(items))
    assert written([]) == ""
