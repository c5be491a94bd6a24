"""Quotes users' text inside turnkeep's own frames, so that it can't pass for a part of them."""

import re

from turnkeep._utils.text import one_line

END_OF_RECORD = "[End of record]"
END_OF_PROFILE = "[End of profile]"
FRAME_ENDS = f"\n{END_OF_RECORD}", f"\n{END_OF_PROFILE}"

FRAME_MARKER = re.compile(r"\[(?=end of|quoted record|profile)", re.IGNORECASE)

_BACKSLASHES_BEFORE_A_QUOTE = re.compile(r'(?<!\\)\\++(?="|$)')
_NOT_IN_A_SPEAKER = re.compile(r"[^\w .'@-]")
_LONGEST_SPEAKER = 64


def quoted(text: str) -> str:
    """The text on one line and in double quotes, from which nothing in it can break out."""
    return f'"{escaped(text)}"'


def escaped(text: str) -> str:
    """The text on one line, with its quotes escaped and no marker of a frame.

    Other backslashes stay single, so that a Windows path can be copied as it stands.
    """
    text = FRAME_MARKER.sub("(", one_line(text))
    if "\\" in text:
        text = _BACKSLASHES_BEFORE_A_QUOTE.sub(r"\g<0>\g<0>", text)
    return text.replace('"', '\\"')


def speaker_label(role: str, name: str) -> str:
    """`user`, or `user (Ines)`. Nothing in the name can end the label or the line."""
    return f"{role} ({_NOT_IN_A_SPEAKER.sub('_', name[:_LONGEST_SPEAKER])})" if name else role
