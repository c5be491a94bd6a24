from tests.support.chat import user
from turnkeep import BufferMemory, CompactMemory

STORE = "--store", "chat.db"


def test_it_lists_a_sessions_items_or_a_users_and_forgets_one(turnkeep):
    for name, text in {"a": "I'm vegan.", "b": "Never phone me."}.items():
        CompactMemory(name, store="chat.db", scope={"user": "u7"}).add(user(text))
    [item] = turnkeep("profile", "a", *STORE, "--json").json
    assert (item["text"], item["source"], item["ref"]) == ("I'm vegan.", "user", "m1")
    both = turnkeep("profile", *STORE, "--scope", "user=u7").out
    assert both.index("I'm vegan.") < both.index("Never phone me.")
    assert turnkeep("profile", "a", *STORE, "--forget", item["id"]).out == "The profile is empty.\n"


def test_an_items_control_codes_are_shown_and_not_obeyed(turnkeep):
    CompactMemory("a", store="chat.db").remember("Premium \x1b[2J plan")
    assert "\x1b" not in turnkeep("profile", "a", *STORE).out


def test_mistakes_are_named(turnkeep):
    BufferMemory("a", store="chat.db").add(user("Hello"))
    assert "no profile" in turnkeep("profile", "a", *STORE).error
    assert "Name a SESSION" in turnkeep("profile", *STORE).error


def test_an_export_keeps_notes_and_what_was_forgotten(turnkeep, tmp_path):
    memory = CompactMemory("a", store="chat.db")
    memory.add(user("I'm vegan."), user("Never phone me."))
    memory.forget(memory.profile()[0].id)
    memory.remember("On the basic plan", key="plan")
    (tmp_path / "a.jsonl").write_text(turnkeep("export", *STORE).out)
    assert turnkeep("replay", "a.jsonl", "--store", "copy.db").status == 0
    copy = CompactMemory("a", store="copy.db")
    assert [item.text for item in copy.profile()] == ["Never phone me.", "On the basic plan"]
    copy.remember("On the premium plan", key="plan")
    assert [item.text for item in copy.profile()] == ["Never phone me.", "On the premium plan"]
