"""The framework-neutral message."""

from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from turnkeep._messages import openai
from turnkeep._messages.blocks import is_document
from turnkeep._messages.parts import Extra, Model, Part, Text, ToolCall
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError

Role = Literal["system", "user", "assistant", "tool"]


class Message(Model):
    """One message of a conversation, in no framework's or provider's format. It is immutable.

    Attributes:
        role: `system`, `user`, `assistant` or `tool`.
        parts: Its content: `Text`, `Attachment`, `ToolCall`, `Reasoning` and `Opaque` parts.
        name: Who spoke, where several share a role.
        id: The id that a framework gave it.
        tool_call_id: For a tool message, the id of the call that it answers.
        is_error: Whether that call failed.
        origin: The format that wrote this message, and so the only one that reads its `extra`.
        extra: That format's other fields, as JSON data.
        stored_as: Text for a memory to store in place of this user message's own.
    """

    role: Role
    parts: tuple[Annotated[Part, Field(discriminator="type")], ...] = ()
    name: str | None = None
    id: str | None = None
    tool_call_id: str | None = None
    is_error: bool = False
    origin: str = "openai"
    extra: Extra = Field(default_factory=dict)
    stored_as: str | None = Field(default=None, exclude=True)

    if not TYPE_CHECKING:  # type checkers keep the signature that pydantic derives

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                first = error.errors(include_input=False)[0]
                field = ".".join(map(str, first["loc"]))
                raise InputError(f"{field}: {first['msg']}") from None
            self._check_roles()

    def _check_roles(self) -> None:
        if self.role == "tool" and self.tool_call_id is None:
            raise InputError("tool_call_id: a tool message needs the id of the call it answers")
        if self.role != "assistant" and self.tool_calls:
            raise InputError(f"tool_calls: a {self.role} message can't call tools")
        if self.role != "user" and self.stored_as is not None:
            raise InputError(f"stored_as: applies to user messages, not to {self.role} messages")

    @classmethod
    def from_openai(cls, message: Mapping[str, Any] | BaseModel) -> Self:
        """Read `message`, a Chat Completions dict. `to_openai()` gives back an equal dict.

        The SDK's message object is read too, and so is a whole completion, whose usage is kept.
        """
        return cls(**openai.read_fields(message))

    def to_openai(self) -> dict[str, Any]:
        """A new Chat Completions dict, without any other format's private fields.

        A tool message can hold only text there, so its attachments are named and not sent.
        `turnkeep.formats.to_openai` converts a whole view, and sends them too.
        """
        return openai.write(self)

    @property
    def text(self) -> str:
        """The text parts, one after another on their own lines."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The parts that are calls to tools."""
        return [part for part in self.parts if part.type == "tool_call"]

    def with_parts(self, parts: Iterable[Part]) -> Self:
        """A copy with `parts` in place of its own."""
        return self.model_copy(update={"parts": tuple(parts)})

    def with_text(self, text: str) -> Self:
        """A copy with `text` standing where its first text part stood, and no other text."""
        texts = [part for part in self.parts if isinstance(part, Text)]
        if not texts:
            # Thinking must stay first in its message.
            at = len(list(takewhile(lambda part: part.type == "reasoning", self.parts)))
            return self.with_parts([*self.parts[:at], Text(text=text), *self.parts[at:]])
        # A request must not become the content of a document that came with it.
        holder = next((part for part in texts if not is_document(part)), texts[0])
        at = self.parts.index(holder)
        before, after = (
            [part for part in parts if not isinstance(part, Text)]
            for parts in (self.parts[:at], self.parts[at:])
        )
        return self.with_parts([*before, holder.model_copy(update={"text": text}), *after])


M = TypeVar("M", bound=BaseModel)

# Every view copies every message, and `model_copy` takes five times as long as these do.
_set_dict, _set_fields_set, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


def detached(message: Message) -> Message:
    """Return an equal message that shares nothing mutable, so that no edit reaches a cache."""
    copy = _copy(message)
    copy.__dict__["parts"] = tuple(map(_copy, message.parts))
    return copy


def _copy(model: M) -> M:
    copy, fields = object.__new__(type(model)), model.__dict__.copy()
    fields["extra"] = plain_data(fields["extra"]) if fields["extra"] else {}
    _set_dict(copy, fields)
    _set_fields_set(copy, model.__pydantic_fields_set__)
    _set_extra(copy, None)
    _set_private(copy, None)
    return copy
