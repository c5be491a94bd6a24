"""What the readers of saved conversations have in common."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Any

from turnkeep._messages.message import Message
from turnkeep.errors import InputError

Row = dict[str, Any]

_TIME_FIELDS = ("created_at", "createdAt", "create_time", "timestamp")
_LATEST_SECOND = 1e11  # the year 5138: a larger number counts milliseconds


@dataclass
class Recording:
    """The messages of one conversation, and what its file says about them."""

    messages: list[Message] = field(default_factory=list)
    id: Any = None
    _: KW_ONLY
    times: list[float | None] = field(default_factory=list)
    """When each message was written, in Unix seconds, if the file says."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Of the session, such as its title."""
    skipped: int = 0
    """How many lines or entries were passed over, being no message of the conversation."""

    def add(self, messages: Iterable[Message], source: object = None) -> None:
        """Append messages, with the time that the object they were read from gives."""
        self.messages += messages
        self.times += [time_of(source)] * (len(self.messages) - len(self.times))

    def name(self, title: object) -> None:
        if isinstance(title, str) and title:
            self.metadata["title"] = title


class BadEntryError(InputError):
    """Carries the value that was wrong, by which its line is found."""

    def __init__(self, cause: str, value: object, number: int) -> None:
        super().__init__(cause)
        self.value, self.number = value, number


@contextmanager
def entry(value: object, number: int) -> Iterator[None]:
    """Marks the errors raised within as being about this entry of a conversation."""
    try:
        yield
    except BadEntryError:
        raise
    except InputError as error:
        raise BadEntryError(str(error), value, number) from None


def as_object(value: object) -> Row:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def first_of(value: object, *names: str) -> Any:
    """The first of these fields that an object has and that is not null."""
    fields = as_object(value)
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def id_of(record: Row, *names: str) -> Any:
    """Return the first of these fields that is neither null nor empty."""
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def time_of(source: object) -> float | None:
    """From Unix seconds or milliseconds, or ISO 8601, which is UTC unless it says otherwise."""
    given = first_of(source, *_TIME_FIELDS)
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(given)
        except ValueError:
            return None
        given = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif type(given) in (int, float) and _LATEST_SECOND <= given < 1000 * _LATEST_SECOND:
        given /= 1000
    return float(given) if type(given) in (int, float) and 0 < given < _LATEST_SECOND else None
