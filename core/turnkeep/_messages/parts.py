"""The parts that a message is made of.

The named fields are neutral and are the truth: views shorten them and redaction rewrites them.
`extra` holds whatever else the part's source put there. It never repeats a named field's content,
and only the format named by `Message.origin` reads it.
"""

from base64 import b64decode
from typing import Annotated, Any, Literal, Protocol
from urllib.parse import unquote_to_bytes

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from turnkeep._utils.json_data import plain_data

Extra = Annotated[dict[str, Any], AfterValidator(plain_data)]


class Model(BaseModel):
    # Schemas are built on first use, which keeps `import turnkeep` quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Text(Model):
    """Words.

    Attributes:
        text: The words themselves.
        type: Tells the kinds of part apart.
        extra: Whatever else its source put there.
    """

    type: Literal["text"] = "text"
    text: str
    extra: Extra = Field(default_factory=dict)


class Attachment(Model):
    """An image, sound, video or file.

    Attributes:
        kind: Which of these it is.
        url: Where it is, unless it has `data` or a `file_id`.
        data: Its content, as base64.
        file_id: The id under which a provider holds it.
        media_type: Such as `image/png`.
        name: Its file name or title.
        type: Tells the kinds of part apart.
        extra: Whatever else its source put there.
    """

    type: Literal["attachment"] = "attachment"
    kind: Literal["image", "audio", "video", "file"]
    url: str | None = None
    data: str | None = None
    file_id: str | None = None
    media_type: str | None = None
    name: str | None = None
    extra: Extra = Field(default_factory=dict)

    @property
    def inline(self) -> tuple[str, str] | None:
        """The media type and base64 content, whether held as `data` or as a data URL."""
        if self.data is not None:
            default = "image/png" if self.kind == "image" else "application/octet-stream"
            return self.media_type or default, self.data
        if self.url and self.url.startswith("data:"):
            header, _, data = self.url.partition(",")
            return header.removeprefix("data:").partition(";")[0], data
        return None

    @property
    def as_url(self) -> str | None:
        """Its URL, which is a data URL for inline content."""
        if self.url is None and (inline := self.inline):
            return f"data:{inline[0]};base64,{inline[1]}"
        return self.url

    @property
    def file_text(self) -> str | None:
        """The content of an inline text file. None for any other attachment."""
        if self.kind != "file" or not (inline := self.inline) or inline[0] == "application/pdf":
            return None
        escaped = self.data is None and ";base64" not in (self.url or "").partition(",")[0]
        packed = inline[1].replace("\n", "").replace("\r", "")
        try:
            content = unquote_to_bytes(inline[1]) if escaped else b64decode(packed, validate=True)
            text = content.decode()
        except ValueError:
            return None
        return None if "\0" in text or text.startswith("%PDF-") else text

    @property
    def label(self) -> str:
        """How text refers to it: never by its content."""
        inline = self.inline
        where = self.file_id or (inline[0] if inline else self.url)
        return " ".join(filter(None, (self.kind, self.name, where)))


class ToolCall(Model):
    """An assistant's call to a tool.

    Attributes:
        id: The id that its result names.
        name: The tool's name.
        arguments: JSON text as the model wrote it, which may be invalid.
        type: Tells the kinds of part apart.
        extra: Whatever else its source put there.
    """

    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str
    extra: Extra = Field(default_factory=dict)


class Reasoning(Model):
    """A model's thinking.

    Attributes:
        text: What is readable of it. Signatures and encrypted content are in `extra`.
        type: Tells the kinds of part apart.
        extra: Whatever else its source put there.
    """

    type: Literal["reasoning"] = "reasoning"
    text: str = ""
    extra: Extra = Field(default_factory=dict)


class Opaque(Model):
    """Content that turnkeep keeps and counts, but does not interpret.

    Attributes:
        type: Tells the kinds of part apart.
        extra: Whatever else its source put there.
    """

    type: Literal["opaque"] = "opaque"
    extra: Extra = Field(default_factory=dict)


Part = Text | Attachment | ToolCall | Reasoning | Opaque


class MessageFields(Protocol):
    """A `Message`, for the modules that its own is built on."""

    @property
    def role(self) -> str: ...

    parts: tuple[Part, ...]
    name: str | None
    tool_call_id: str | None
    origin: str
    extra: dict[str, Any]
