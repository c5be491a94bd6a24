"""Refs: the short names by which a view points at what it left out.

`m12` is the message at position 12 of the log, and `m12-40` those from 12 to 40.
"""

import re

from turnkeep.errors import InputError

SINGLE_REF = r"m(\d{1,12})"
REF = re.compile(SINGLE_REF + r"(?:-m?(\d{1,12}))?")


def ref_to(first: int, last: int | None = None) -> str:
    return f"m{first}" if last is None or last == first else f"m{first}-{last}"


def positions_of(ref: object) -> range:
    if not (match := _parsed(ref)):
        raise unknown_ref(ref)
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def unknown_ref(ref: object) -> InputError:
    """Only a ref is quoted: other text could be a message that was passed in its place."""
    kind = type(ref).__name__
    if isinstance(ref, list | tuple):
        return InputError(
            f"ref must be one ref, not a {kind}. For several, make one call for each. add returns"
            " a list, with a ref for each message: write [ref] = memory.add(message)"
        )
    if hasattr(ref, "ref"):
        return InputError(f"ref must be text such as m12, not a {kind}; pass its .ref")
    given = f"ref {match[0]!r}" if (match := _parsed(ref)) else f"the {kind} given as ref"
    return InputError(
        f"{given} names no message of this session."
        " Use a ref such as m12 or m12-40 from the view, the history or a search."
    )


def empty_session() -> InputError:
    return InputError(
        "the ref names no message, since this session is empty. If it should not be, check that"
        " session_id, scope, key and store are those that it was written with."
    )


def _parsed(ref: object) -> re.Match[str] | None:
    return REF.fullmatch(ref.strip()) if isinstance(ref, str) else None
