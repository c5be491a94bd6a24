"""Whether a system message replaces an earlier one, or adds to it."""

import re
from collections.abc import Sequence

from turnkeep._log.entry import Entry
from turnkeep._utils.text import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_NUMBER = re.compile(r"\d+")
_SAME_OPENING_CHARS = 60


def mark_replacements(
    in_force: Sequence[Entry], opening: int | None, batch: Sequence[Entry]
) -> None:
    """Note on each system message of a batch that is about to be stored which ones it replaces.

    `opening` is the position of the conversation's first other message.
    """

    def is_old_prompt(old: Entry, new: Entry) -> bool:
        if new.prompt_version in (None, old.prompt_version):
            return False
        return old.is_changed_prompt or opening is None or 0 <= old.position < opening

    earlier: list[tuple[Entry, int | None]] = [(entry, None) for entry in _in_order(in_force)]
    for place, entry in enumerate(batch):
        if entry.role == "system":
            beside = _given_with(entry, [old for old, _ in earlier])
            replaced = [
                (old, at)
                for old, at in earlier
                if is_old_prompt(old, entry) or _replaces(entry, old, beside)
            ]
            entry.supersedes = tuple(e.position if at is None else at - place for e, at in replaced)
            earlier = [each for each in earlier if each not in replaced] + [(entry, place)]


def without_replaced(entries: Sequence[Entry]) -> list[Entry]:
    """Those that no later one of them replaces."""
    ordered, replaced = _in_order(entries), set[Entry]()
    for at, later in enumerate(ordered):
        beside = _given_with(later, ordered[:at])
        replaced.update(each for each in ordered[:at] if _replaces(later, each, beside))
    return [entry for entry in entries if entry not in replaced]


def _in_order(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.position)


def _given_with(entry: Entry, earlier: Sequence[Entry]) -> list[Entry]:
    """Those at the end of `earlier` that were given in one row with the entry."""
    row = [entry]
    for each in reversed(earlier):
        if not row[-1].with_previous:
            break
        row.append(each)
    return row[1:]


def _replaces(later: Entry, earlier: Entry, beside: Sequence[Entry]) -> bool:
    """A new version shares most of its words with the old, holds it whole, or opens like it.

    The opening tells of a template that is filled with other context at each turn. One that
    was given `beside` the later one is no old version of it, and goes only if it is the same.
    """
    new, old = later.message.text, earlier.message.text
    parts = (*earlier.message.parts, *later.message.parts)
    if earlier in beside or any(part.type != "text" for part in parts):
        return later.message.parts == earlier.message.parts
    if old in new or (len(old) > _SAME_OPENING_CHARS and new.startswith(old[:_SAME_OPENING_CHARS])):
        return True
    new_words, old_words = _words(later), _words(earlier)
    return 2 * len(new_words & old_words) > max(len(new_words), len(old_words))


def _words(entry: Entry) -> set[str]:
    """All numbers count as one word, since a date or a count is what a new version changes."""
    text = entry.message.text
    return entry.cached("words", None, lambda: {*_WORD.findall(_NUMBER.sub("0", text.casefold()))})
