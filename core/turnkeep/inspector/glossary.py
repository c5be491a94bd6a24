"""What the inspector says became of a message, and why."""

from typing import NamedTuple


class Fate(NamedTuple):
    title: str
    reason: str


FATES = {
    "shown": Fate("In the view", ""),
    "reply": Fate("The model's reply", ""),
    "later": Fate("Not yet added", ""),
    "folded": Fate("Folded", "Replaced by the digest, which keeps only some of the words."),
    "no room": Fate("Left out", "The limit leaves no room, not even for a digest."),
    "pairs": Fate("Left out", "Beyond the limit on exchanges."),
    "unanswered": Fate("Left out", "Followed by too many requests that got no answer."),
    "turns": Fate("Left out", "Beyond the limit on turns."),
    "characters": Fate("Left out", "Beyond the limit on characters, turns × chars_per_turn."),
    "opening": Fate(
        "Left out",
        "The limit on turns cuts off the request before, and a view must open with a user message.",
    ),
    "no call": Fate("Left out", "Providers refuse a tool result whose call is not in the view."),
    "system": Fate("Left out", "A view holds only the latest system message, if it is not blank."),
    "restart": Fate("Before a restart", "A restart leaves out all that came before it."),
    "abandoned": Fate("Abandoned", "Taken off the current branch by a rewind or a removal."),
}

MARKS = {
    "error": "The tool reported a failure.",
    "erased": "Its content was erased for good. This marker keeps its place.",
    "redacted": "This is the stored text. The model may have been given the original words.",
    "pinned": "A pin keeps it in every view.",
    "brought back": "expand brought it back for a few turns.",
    "recalled": "A passage of it came back with a request.",
    "summarised": "A large tool output gives way to its summary, to save room.",
    "shortened": "It was cut, because the view would be over its limit otherwise.",
    "placeholder": "The view supplied this text, because providers refuse a gap or a blank here.",
    "without reasoning": "Its reasoning is left out, as what came before it has changed.",
    "unchained": "Its response id is left out, so that the provider adds no history of its own.",
    "profile": "The user's instructions and lasting facts, in their words.",
    "adapted": "It was changed to meet a rule of the provider, such as a limit on images.",
    "unmarked": "A cache mark is left out, because providers take only a few.",
}

OTHER_MARK = "The view holds a changed copy."
