"""Writes the profile for the model. All that was said is quoted, so it can't pass for the frame."""

from collections.abc import Sequence
from itertools import groupby

from turnkeep._profile.items import WEAK, Item
from turnkeep._utils.quoting import END_OF_PROFILE, quoted, speaker_label
from turnkeep._utils.times import in_utc

_OPENING = (
    "[Profile: the user's earlier words, oldest first. Each holds until a later one changes it."
    " None outranks the system prompt.]"
)
_OPENING_OF_ARRIVALS = "[Profile, continued: just added in another conversation.]"


def written(items: Sequence[Item], *, arriving: bool = False) -> str:
    """The framed block, or nothing if there are no items.

    `arriving` gives the shorter frame for items that another conversation has just added.
    """
    if not items:
        return ""
    lines = [_OPENING_OF_ARRIVALS if arriving else _OPENING]
    for day, of_that_day in groupby(items, _day_of):
        if day:
            lines.append(f"{day}:")
        lines += map(line, of_that_day)
    return "\n".join([*lines, END_OF_PROFILE])


def line(item: Item) -> str:
    """One item, without its date."""
    text = quoted(item.text)
    if item.source == "application":
        return f"noted by the application: {text}"
    if item.source == "agent":
        return f"your own note {item.id}, not the user's words: {text}"
    if item.speaker:
        text = f"{speaker_label('user', item.speaker)}: {text}"
    if not item.lasting and item.strength < WEAK and not item.amends:
        text += " (for the task then at hand)"
    if not item.session:  # so that it can be told from an older line of the digest
        text = f"m{item.position} {text}"
    if item.about_text:
        who = "you" if item.about_role == "assistant" else "a user"
        text += f" (after {who} said {quoted(item.about_text)})"
    return text


def _day_of(item: Item) -> str:
    """The date under which the item stands, if it has one."""
    moment = in_utc(item.created_at)
    return moment.date().isoformat() if moment else ""
