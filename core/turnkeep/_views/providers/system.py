"""Where a view's system messages stand: as one at the head, or each where it was added."""

from functools import partial
from itertools import takewhile

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.metadata import is_directive
from turnkeep._messages.parts import Part
from turnkeep._messages.readable import plain_parts
from turnkeep._tokens.models import claude_version, is_claude, is_served_by_openai

_FIRST_CLAUDE_THAT_TAKES_THEM = 4, 8
_CLAUDE_THAT_DOES_NOT = "sonnet", (5, 0)


def with_system_placed(view: list[Entry], tail: Tail, model: str | None) -> list[Entry]:
    """Return the view with its leading system messages joined, but for those that go in place.

    In place, a message leaves the provider's cache and the model's earlier thinking intact.
    """
    system = list(takewhile(lambda entry: entry.role == "system", view))
    if not system or (len(system) == 1 and not is_directive(system[0].message)):
        return view
    said = view[len(system) :]
    first = min((entry.position for entry in said if entry.position != UNSTORED), default=None)
    head, in_place = list[Entry](), list[Entry]()
    for entry in system:
        has_place = first is not None and first < entry.position
        if is_directive(entry.message):
            if has_place or not _is_for_one_turn(entry):
                in_place.append(entry)
        elif head and has_place and _takes_in_place(model, entry):
            in_place.append(entry)
        else:
            head.append(entry)
    if len(head) > 1:  # many chat templates and clients take only one
        head = [head[-1].cached("head", head, partial(_joined, head))]
    return head + _placed(in_place, said, anywhere=is_served_by_openai(model))


def _joined(entries: list[Entry]) -> Entry:
    """Return one message in the prompt's format, which can't read the others' private fields."""
    prompt, parts = entries[0].message, list[Part]()
    for message in (entry.message for entry in entries):
        parts += message.parts if message.origin == prompt.origin else plain_parts(message)
    joined = Entry(prompt.with_parts(parts), entries[-1].position)
    joined.joined = tuple(entries)
    joined.changes = tuple(change for entry in entries for change in entry.changes)
    return joined


def _takes_in_place(model: str | None, entry: Entry) -> bool:
    """Of Claude's clients, only `to_anthropic` is sure to leave a message where it stands."""
    if not is_claude(model) or entry.message.origin != "anthropic":
        return is_served_by_openai(model)
    name, version = (model or "").lower(), claude_version(model or "") or (0, 0)
    family, its_version = _CLAUDE_THAT_DOES_NOT
    return version >= _FIRST_CLAUDE_THAT_TAKES_THEM and not (
        family in name and version == its_version
    )


def _is_for_one_turn(entry: Entry) -> bool:
    return bool(entry.message.extra.get("fields", {}).get("clear_at") == "next_user_message")


def _placed(system: list[Entry], said: list[Entry], *, anywhere: bool) -> list[Entry]:
    """Claude takes one only between a user's turn and a reply, or last."""
    waiting = sorted(system, key=lambda entry: -entry.position)
    placed: list[Entry] = []
    for entry in said:
        follows_user = bool(placed) and placed[-1].role != "assistant"
        if entry.role != "tool" and (anywhere or (entry.role == "assistant" and follows_user)):
            while waiting and waiting[-1].position < entry.position:
                placed.append(waiting.pop())
        placed.append(entry)
    return placed + waiting[::-1]
