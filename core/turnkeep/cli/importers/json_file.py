"""The values in a JSON or JSON Lines file, and the lines on which they stand."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from turnkeep._utils.checks import MAX_NESTING
from turnkeep.errors import InputError

_NOT_BLANK = re.compile(r"\S")
_OBJECT_OPENING_A_LINE = re.compile(r"\n[ \t]*\{")
_decode = json.JSONDecoder().raw_decode

# By their first bytes, the files that people take for saved conversations.
_OTHER_FILES = {
    b"SQLite format 3\0": "a SQLite database, not JSON. If it is a turnkeep store, list it with"
    " `turnkeep sessions --store FILE`, or write JSON with `turnkeep export --store FILE`",
    b"PK\3\4": "a zip archive; unpack it, and give the JSON file in it",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}


class Document(NamedTuple):
    value: Any
    text: str
    line: int

    def line_of(self, inner: object) -> int:
        """Where an object within it begins. The parser keeps no positions, so it is sought."""
        for opening in _OBJECT_OPENING_A_LINE.finditer(self.text):
            with suppress(ValueError):
                if _decode(self.text, opening.end() - 1)[0] == inner:
                    return self.line + self.text.count("\n", 0, opening.end())
        return self.line


def documents(data: bytes) -> Iterator[Document]:
    for opening, kind in _OTHER_FILES.items():
        if data.startswith(opening):
            raise InputError(f"line 1: this file is {kind}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    line, start, end = 1, 0, 0
    while found := _NOT_BLANK.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            # A line that was cut short is only noticed on the next one.
            within = f", in the value that begins on line {line}" * (error.lineno != line)
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise InputError(
                f"line {error.lineno}, column {error.colno}: not valid JSON ({cause}){within}"
            ) from None
        except RecursionError:
            raise InputError(f"line {line}: nested more than {MAX_NESTING} levels deep") from None
        except ValueError:
            raise InputError(f"line {line}: a number has too many digits") from None
        yield Document(value, text[start:end], line)
