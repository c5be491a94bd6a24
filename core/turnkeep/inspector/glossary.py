"""What the inspector says became of a message, of the cache or of an item, and why."""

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
    "system": Fate(
        "Left out", "A later system message replaced it, it is blank, or there was no room for it."
    ),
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
    "adapted": "It was changed to meet a rule of the provider, such as a limit on images.",
    "unmarked": "A cache mark is left out, because providers take only a few.",
}

OTHER_MARK = "The view holds a changed copy."

CAUSES = {
    "restart": "The conversation was restarted.",
    "rewind": "Messages were taken off the branch, or put back.",
    "settings": "The memory's settings changed.",
    "erasure": "A message was erased.",
    "system": "A system message was added or replaced.",
    "remembered": "A note was added to the profile.",
    "forgotten": "An item of the profile was forgotten.",
    "shared": "Another session changed the profile.",
    "fold": "A fold wrote a new digest.",
    "pin": "A message was pinned.",
    "unpin": "A message was unpinned.",
    "expand": "expand brought messages back.",
    "expired": "What expand had brought back left again.",
    "profile": "The profile changed.",
    "digest": "The digest was made again, to fit the limit.",
    "recalled": "The recalled passages changed.",
    "cut": "A message is cut or summarised otherwise than before.",
    "placeholder": "A placeholder came or went.",
    "provider": "A message was changed to meet a rule of the provider.",
    "limit": "Older messages left the view, to keep it within its limit.",
}
"""Why a view does not begin with the whole of the one before."""

ITEM_STATES = {
    "said": Fate("Entered", "Its message is still in the view, so the profile does not repeat it."),
    "shown": Fate("Shown", ""),
    "no room": Fate("Not shown", "It holds, but the view has no room for it."),
    "outdated": Fate("Corrected", "It stays in the view, before its correction, until a fold."),
    "replaced": Fate("Left: replaced", "A later item corrects it."),
    "repeated": Fate("Left: said again", "A later item says the same."),
    "forgotten": Fate("Left: forgotten", "forget removed it."),
    "abandoned": Fate("Left: abandoned", "A rewind or a restart took it out."),
    "withdrawn": Fate("Left: withdrawn", "The scope no longer shares it."),
    "crowded out": Fate("Left: no room", "More items have come than the profile keeps."),
}
