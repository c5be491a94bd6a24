"""Cuts speech, lines and JSON into the pieces that a digest chooses from."""

import re
from typing import Any

from turnkeep._digest.notes import Form, Path, Piece
from turnkeep._digest.outputs.blobs import without_blobs
from turnkeep._digest.outputs.errors import is_error_field
from turnkeep._digest.outputs.outline import abridge
from turnkeep._digest.outputs.plain import DEFINITION, LINE_NUMBER, is_code, lines_of
from turnkeep._digest.outputs.structured import (
    DEEPEST,
    is_scalar,
    is_short_scalar,
    odd_records,
    scalar_text,
)
from turnkeep._digest.terms import identifiers_in
from turnkeep._utils.text import sentences

PIECE_CHARS = 300
NAME_CHARS = 64
TAG = re.compile(r"</?[\w-]{1,40}>")

# These bound the work for one message, however large it is.
_MOST_PIECES = 1000
_MOST_FULL_RECORDS = 25

_CODE_LINES = 6
_PLAIN_ITEM = -1  # in a path, in place of the index that only a record needs

_LIST_MARKER = re.compile(r"(?:[-*•]|#{1,6}|\d{1,2}[.)]) +")
_ITEM_NUMBER = re.compile(r"^(\d{1,2})\. ")
_EMPHASIS = re.compile(r"\*\*([^*\n]{1,200})\*\*")


class Pieces(list[Piece]):
    """The pieces of one note, in their order."""

    def add(
        self,
        form: Form,
        text: str,
        parent: int | None = None,
        stands_out: bool = False,
        key: str = "",
        path: Path = (),
        line: int = 0,
    ) -> int:
        """Add a piece, and return its order."""
        self.append(Piece(len(self), form, text, parent, stands_out, key, path, line))
        return len(self) - 1

    def add_speech(self, text: str, *, is_reply: bool) -> None:
        """Add sentences, and whole lines of code. An item belongs to the line above its list."""
        in_code, asks, above = False, text.rstrip().endswith(("?", "？")), None
        for line in map(str.strip, without_blobs(text).splitlines()):
            if line.startswith("```") and "`" not in line.lstrip("`"):
                in_code = not in_code
            elif in_code and line and len(line) <= PIECE_CHARS:
                self.add("line", line)
            elif line and not TAG.fullmatch(line):
                is_item = bool(_LIST_MARKER.match(line)) and not line.startswith("#")
                # "The first one" means nothing without the choices that were offered.
                is_choice = asks and is_item and line[0].isdigit()
                if is_reply:
                    line = _EMPHASIS.sub(r"\1", line).lstrip("-*•# ")
                # A number before an item is no sentence of its own.
                for sentence in sentences(_ITEM_NUMBER.sub(r"\1) ", line)):
                    self.add("sentence", sentence, above if is_item else None, is_choice)
                if not is_item and self:
                    above = len(self) - 1

    def add_text(
        self, text: str, key: str = "", path: Path = (), parent: int | None = None
    ) -> None:
        lines = lines_of(without_blobs(text))
        self.add_lines(lines, is_code(lines), key, path, parent)

    def add_lines(
        self,
        lines: list[str],
        as_code: bool,
        key: str = "",
        path: Path = (),
        parent: int | None = None,
    ) -> None:
        """Add code in short passages, and other text by the line. A long line is cut up."""
        room = (_MOST_PIECES - len(self)) * (_CODE_LINES if as_code else 1)
        if len(lines) > room:
            lines = lines[: max(0, room) // 2] + lines[len(lines) - max(0, room) // 2 :]
        if as_code:
            return self._add_code(lines, key, path, parent)
        for line in lines:
            if len(line) <= PIECE_CHARS:
                self.add("line", line, parent, False, key, path)
            elif ". " in line or "。" in line:  # other long lines are data
                for sentence in sentences(line[: PIECE_CHARS * 20]):
                    self.add("sentence", sentence, parent, False, key, path)
        return None

    def _add_code(self, lines: list[str], key: str, path: Path, parent: int | None) -> None:
        """A definition is a piece of its own, to which the lines after it belong."""
        held: list[str] = []
        owner, start, expected = parent, 0, 0

        def close(is_definition: bool = False) -> int:
            text = "\n".join(held)
            held.clear()
            return self.add(
                "code", text, parent if is_definition else owner, is_definition, key, path, start
            )

        for line in lines:
            number = 0
            if numbered := LINE_NUMBER.match(line):
                number, line = int(numbered[1]), line[numbered.end() :]
            defines = DEFINITION.match(line)
            if held and (defines or len(held) == _CODE_LINES or number > expected + 1):
                close()
            start, expected = start if held else number, number + 1
            if line and len(line) <= PIECE_CHARS:
                held.append(line)
                if defines:
                    owner = close(is_definition=True)
        if held:
            close()

    def add_json(
        self,
        value: Any,
        key: str = "",
        path: Path = (),
        parent: int | None = None,
        is_known: bool = False,
    ) -> None:
        """Add `value`, which stands under `key` in the object at `path`.

        A record that `is_known` by its call's arguments needs no field to tell it from others.
        """
        inside = (*path, key) if key else path
        if len(self) >= 2 * _MOST_PIECES or len(path) > DEEPEST:
            return
        if is_short_scalar(value):
            text = without_blobs(scalar_text(value))
            self.add("field", text, parent, is_error_field(key, value), key, path)
        elif is_scalar(value):
            self.add_text(value, key, path, parent)
        elif isinstance(value, dict):
            owners = [] if key or is_known else _identifying_keys(value)
            for name in owners:
                text = scalar_text(value[name])
                parent = self.add("field", text, parent, False, short_key(name), inside)
            for at, (name, child) in enumerate(value.items()):
                if isinstance(child, dict) and name in child.values():
                    # A map from ids to records that hold their id is only a list.
                    self.add_json(child, "", (*inside, at), parent)
                elif name not in owners:
                    self.add_json(child, short_key(name), inside, parent)
        else:
            self._add_list(value, inside, parent)

    def _add_list(self, items: list[Any], path: Path, parent: int | None) -> None:
        """Of a long list, only the first records and the odd ones are kept in full."""
        odd: dict[int, str] = {}
        if len(items) > _MOST_FULL_RECORDS:
            count = f"({len(items):,} items)"
            parent = self.add("field", count, parent, False, "", (*path, _PLAIN_ITEM))
            odd = odd_records(items)
        for at in sorted({*range(min(len(items), _MOST_PIECES)), *odd}):
            item, start = items[at], len(self)
            if at in odd:
                self.add_json(item, "", (*path, at), parent)
                self[start:] = [
                    piece._replace(stands_out=piece.key == odd[at]) for piece in self[start:]
                ]
            elif start < _MOST_PIECES:
                if at >= _MOST_FULL_RECORDS and isinstance(item, dict):
                    item = {name: item[name] for name in _identifying_keys(item)}
                self.add_json(item, "", (*path, _PLAIN_ITEM if is_scalar(item) else at), parent)


def _identifying_keys(record: dict[str, Any]) -> list[str]:
    """The fields that tell this record from others: its name and its id, else its first text."""
    texts = [key for key, value in record.items() if isinstance(value, str) and len(value) < 80]
    names = [key for key in texts if key.lower() in ("name", "title", "subject")]
    # A long number may be a price, unless it comes first.
    coded = (key for key in texts if key == texts[0] or not record[key].isdecimal())
    ids = (key for key in coded if key.lower() == "id" or identifiers_in(record[key]))
    found = list(dict.fromkeys([*names[:1], *filter(None, [next(ids, "")])]))
    return found or [key for key in texts if record[key][:1].isalpha()][:1]


def short_key(name: str) -> str:
    return abridge(name, NAME_CHARS)
