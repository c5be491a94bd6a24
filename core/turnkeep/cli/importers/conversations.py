"""Files of conversations: what `turnkeep replay` reads and `turnkeep export` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, ValidationError

from turnkeep._messages.incoming import prepare
from turnkeep._messages.parts import Model
from turnkeep._utils.checks import MAX_NOTE_CHARS
from turnkeep.cli.importers import one_message, shapes
from turnkeep.cli.importers.json_file import Document, documents
from turnkeep.cli.importers.recording import BadEntryError, Recording, entry, first_of
from turnkeep.errors import InputError

VERSION = 3

_UnixTime = Annotated[float, Field(gt=0, lt=1e11)]


class Fork(Model):
    """Where a rewind took the branch: to just before one message, or to just after one."""

    before: NonNegativeInt | None = None
    after: NonNegativeInt | None = None
    remove: tuple[NonNegativeInt, ...] = ()
    restore: tuple[NonNegativeInt, ...] = ()
    """Single messages that then left the branch, and that came back to it."""

    @property
    def message(self) -> int:
        return self.before or self.after or 0


class MessageNotes(Model):
    metadata: dict[str, Any] = Field(default_factory=dict)
    pinned: bool = False
    erased: bool = False


class Note(Model):
    """An item that the application or an agent added to the profile."""

    text: str = Field(min_length=1, max_length=MAX_NOTE_CHARS)
    source: Literal["application", "agent"]
    created_at: _UnixTime
    key: str | None = Field(default=None, max_length=64)


class Setup(Model):
    """What an export says of a session besides its messages, which it numbers from 0."""

    version: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    key: str | None = None
    """None for the default key of its kind of memory."""
    scope: dict[str, str] = {}  # noqa: RUF012
    restarts: tuple[int, ...] = ()
    """How many messages there were before each restart."""
    rewinds: dict[NonNegativeInt, Fork] = {}  # noqa: RUF012
    """By how many messages there were at the time. A restart at that count comes after it."""
    notes: dict[NonNegativeInt, MessageNotes] = {}  # noqa: RUF012
    remembered: tuple[Note, ...] = ()
    forgotten: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...] = ()
    """Each a message and a range of its characters."""
    expires_at: _UnixTime | None = None


class _Export(Setup):
    """With what other shapes of file can say too."""

    metadata: dict[str, Any] = {}  # noqa: RUF012
    times: list[_UnixTime | None] = []  # noqa: RUF012


@dataclass
class Conversation(Recording):
    setup: Setup = field(default_factory=Setup)
    line: int = 1

    def __post_init__(self) -> None:
        self.times = self.times or [None] * len(self.messages)


def read(data: bytes) -> list[Conversation]:
    """Every conversation in a file. Anything wrong raises an error that starts with its line."""
    found = list(documents(data))
    conversations = _read_rows(found)
    if conversations is None:
        conversations = [each for document in found for each in _read_records(document)]
    conversations = [each for each in conversations if each.messages]
    if not conversations:
        raise InputError("line 1: the file holds no messages")
    return conversations


def write(conversation: Conversation) -> dict[str, Any]:
    """The conversation as one line of an export."""
    times = conversation.times if any(conversation.times) else []
    fields = {**vars(conversation.setup), "version": VERSION, "metadata": conversation.metadata}
    export = _Export(**fields, times=times).model_dump(exclude_defaults=True)
    return {
        "id": conversation.id,
        one_message.MARK: export,
        "messages": [one_message.write(message) for message in conversation.messages],
    }


def _read_rows(found: list[Document]) -> list[Conversation] | None:
    """The file as a log, or as one message a line. None if it holds whole conversations."""
    rows = [document.value for document in found]
    is_array = len(rows) == 1 and isinstance(rows[0], list)
    with _located(found):
        recordings = shapes.read_log(rows[0] if is_array else rows)
        if recordings is None and shapes.are_messages(rows[:1]) and not shapes.is_record(rows[0]):
            recordings = [shapes.read_messages(rows)]
        return None if recordings is None else [_checked(each) for each in recordings]


def _read_records(document: Document) -> Iterator[Conversation]:
    records = shapes.records_in(document.value)
    for number, record in enumerate(records, 1):
        with _located([document], record, f", conversation {number}" if len(records) > 1 else ""):
            export = _export(first_of(record, one_message.MARK))
            conversation = _checked(shapes.read_record(record))
            if export:
                _apply(export, conversation)
        conversation.line = document.line
        yield conversation


def _checked(recording: Recording) -> Conversation:
    """With its messages as a memory would store them."""
    for at, message in enumerate(recording.messages):
        with entry(None, at + 1):
            recording.messages[at] = prepare([message], None, None)[0].stored
    return Conversation(**vars(recording))


@contextmanager
def _located(found: list[Document], record: object = None, which: str = "") -> Iterator[None]:
    """Begins the errors raised within with the line of what they are about."""
    try:
        yield
    except InputError as error:
        if isinstance(error, BadEntryError):
            record, which = error.value, f"{which}, message {error.number}"
        document = next((each for each in found if each.value is record), found[0])
        raise InputError(f"line {document.line_of(record)}{which}: {error}") from None


def _export(fields: object) -> _Export | None:
    if not isinstance(fields, dict):
        return None
    one_message.check_version(fields.get("version"), VERSION)
    try:
        # JSON's keys are text, so the numbers among them are read leniently.
        return _Export.model_validate(fields, strict=False)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"{one_message.MARK}.{first['loc'][0]}: {first['msg']}") from None


def _apply(export: _Export, conversation: Conversation) -> None:
    count = len(conversation.messages)
    is_consistent = {
        "times": len(export.times) in (0, count),
        "notes": all(number < count for number in export.notes),
        "forgotten": all(number < count for number, _, _ in export.forgotten),
        "rewinds": all(
            max((fork.message, *fork.remove, *fork.restore)) < at <= count
            for at, fork in export.rewinds.items()
        ),
    }
    for name, holds in is_consistent.items():
        if not holds:
            raise InputError(f"{one_message.MARK}.{name}: this does not go with the messages")
    conversation.setup = Setup(**{name: getattr(export, name) for name in Setup.model_fields})
    conversation.times = export.times or conversation.times
    conversation.metadata |= export.metadata
