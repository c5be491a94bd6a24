"""One entry of the profile."""

from typing import NamedTuple

FOR_TASK = 0.2
"""The strength of an instruction for one task."""
WEAK = 0.55
"""Items below this strength get only a small part of the room."""
SURE = 0.65
"""Items below this strength are too doubtful for a cramped view, or for another session."""
SLIGHT = ("taste", "other")
"""The topics of facts that are weak even when sure, since to overlook one does little harm."""
MANNERS = ("language", "format", "tone", "name", "contact")
"""The topics of rules on how to answer, which a later rule changes without saying so."""


class Item(NamedTuple):
    """Something laid down, in the words in which it was said. Every field is JSON data."""

    id: str
    text: str
    position: int
    """The message that it quotes."""
    start: int
    stop: int
    """`text` is `message.text[start:stop]`."""
    created_at: float | None = None
    speaker: str = ""
    """The message's name."""
    source: str = "user"
    """`user`, `application` or `agent`."""
    key: str | None = None
    strength: float = 0
    """From 0 to 1: how much would be lost without it. At 0 it is not shown."""
    topic: str = ""
    is_change: bool = False
    lasting: bool = True
    """False if it is for the task at hand, and so never reaches another session."""
    about: tuple[int, int, int] | None = None
    """The position, start and stop of an earlier stretch without which it can't be understood."""
    about_text: str = ""
    about_role: str = ""
    replaces: tuple[str, ...] = ()
    """Earlier items that it wholly corrects. They are no longer in force."""
    repeats: tuple[str, ...] = ()
    """Earlier items that it only says again. They come back if it is erased."""
    amends: tuple[str, ...] = ()
    """Earlier items that it may change. They are shown only together with it."""
    outdates: tuple[str, ...] = ()
    """Those of `amends` that it most probably does change. They give way first."""
    session: str = ""
    """Where it was said, if in another session."""
    size: int = 0
    """The tokens of its line, once they have been measured."""

    @property
    def is_worth_sharing(self) -> bool:
        """Whether other sessions get it. A doubtful one goes only with an item that it corrects."""
        corrects = self.strength > 0 and bool(self.amends or self.replaces or self.repeats)
        least = WEAK if self.topic in SLIGHT else SURE
        return self.lasting and (self.strength >= least or corrects)
