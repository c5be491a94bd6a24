"""What must hold of any view, given only the messages added since the last restart."""

from tests.support.chat import assert_valid, texts, tokens
from turnkeep import BudgetError, BufferMemory, CompactMemory, TurnMemory, WindowMemory

KINDS = {
    "buffer": BufferMemory,
    "window": WindowMemory,
    "turns": TurnMemory,
    "compact": CompactMemory,
}

# No system message and request can need more than this, cut as far as they go.
_ALWAYS_ENOUGH_TOKENS = 500
_ALWAYS_ENOUGH_CHARS = 30
_MARK = "[Messages left out]"


def assert_view_keeps_promises(memory, limits, history, pinned=()):
    """`pinned` are the pinned messages, which stay beyond a limit of exchanges."""
    try:
        view = memory.view()
    except BudgetError:
        if isinstance(memory, TurnMemory):
            assert limits["turns"] * limits["chars_per_turn"] < _ALWAYS_ENOUGH_CHARS
        else:
            assert limits["max_tokens"] < _ALWAYS_ENOUGH_TOKENS
        return None
    spoken = [message for message in history if message["role"] in ("user", "assistant")]
    shown = [message for message in view if message.role in ("user", "assistant")]
    assert_valid(view, cut=len(shown) < len(spoken))
    has_marks = pinned and not isinstance(memory, CompactMemory)
    _assert_fits(memory, limits, _without_marks_beside_pins(view) if has_marks else view, pinned)
    _assert_has_latest(memory, view, history)
    return view


def _without_marks_beside_pins(view):
    """Such a mark is no turn. It may stand only where a role would otherwise follow itself."""
    roles = ["assistant", *(each.role for each in view if each.role != "system"), None]
    body = [each for each in view if each.role != "system"]
    for before, message, after in zip(roles, body, roles[2:], strict=False):
        assert message.text != _MARK or before == after != message.role
    return [each for each in view if each.text != _MARK]


def _assert_fits(memory, limits, view, pinned):
    if isinstance(memory, CompactMemory):
        assert tokens(view) <= limits["max_tokens"] - limits.get("reserve", 0)
    elif isinstance(memory, TurnMemory):
        most = limits["turns"] * limits["chars_per_turn"]
        turns = [each for each in view if each.role in ("user", "assistant") and each.text.strip()]
        assert len(turns) <= limits["turns"]
        assert sum(len(" ".join(turn.text.splitlines())) for turn in turns) <= most
        assert len(memory.text()) <= most
        assert len(memory.text().splitlines()) <= limits["turns"]
    else:
        marks = "".join("U" if each.role == "user" else "A" * _answers(each) for each in view)
        opener = any(each.text == _MARK for each in view[:2])
        # Pins take the place of exchanges, but never of the last one.
        assert marks.count("UA") <= max(limits["pairs"], 1 + len(pinned)) + opener


def _answers(message):
    return message.role == "assistant" and not message.tool_calls


def _assert_has_latest(memory, view, history):
    for role in ("user", "system"):
        said = next((texts(each)[0] for each in reversed(history) if each["role"] == role), "")
        if not said.strip():
            continue
        message = [each for each in view if each.role == role][-1]
        parts = [part.text for part in message.parts if part.type == "text"]
        if isinstance(memory, CompactMemory):
            assert any(text.startswith(said[:40]) for text in parts)
        elif role == "system":
            assert said in parts
        elif isinstance(memory, TurnMemory):
            assert parts[0] == said or "…" in parts[0]
        else:
            assert parts[0] == said
