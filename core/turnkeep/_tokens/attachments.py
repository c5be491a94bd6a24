"""What providers charge for an attachment: by its pixels, pages or seconds, and not its bytes."""

import math
import re
from base64 import b64decode
from contextlib import suppress
from io import BytesIO

from turnkeep._messages.blocks import ATTACHMENT_KINDS, detail_of, read_block
from turnkeep._messages.parts import Attachment, Opaque, Part
from turnkeep._tokens.estimate import estimate_tokens
from turnkeep._utils.cache import Cache
from turnkeep._utils.json_data import plain_data

_PATCH_PIXELS = 28
_LEAST_TOKENS = 85
# The longest edge in pixels and the most tokens to which an image is scaled down.
_IMAGE_LIMITS, _LARGE_IMAGE_LIMITS = (1568, 1568), (2576, 4784)
_UNMEASURED_TOKENS = 1120
_PAGE_TOKENS = 1600
_TOKENS_PER_SECOND = {"audio": 32, "video": 263}

# For what can't be measured: speech at 16 kHz, sound at 128 kbit/s, and video at 2 Mbit/s.
_WAV_BYTES_PER_SECOND = 32_000
_BYTES_PER_SECOND = {"audio": 16_000, "video": 250_000}
_FILE_BYTES_PER_TOKEN = 100

# A block's own word for its content is often missing, or just "file".
_FIRST_BYTES = re.compile(
    rb"(?P<image>\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|....ftyp(?:hei[cx]|mif1|avif))"
    rb"|(?P<pdf>%PDF-)"
    rb"|(?P<audio>RIFF....WAVE|ID3[\2-\4]|OggS|fLaC|FORM....AIF|....ftypM4A)"
    rb"|(?P<video>....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI )",
    re.DOTALL,
)
_FIRST_CHARS = 24
_SHORTEST_FILE = 80  # in characters of base64
_PAGE_OBJECT = re.compile(rb"/Type\s{0,2}/Page\b")

# By the content's hash, so that each is decoded once and none is held here.
_counted: Cache[int] = Cache(4096)


def attachment_tokens(attachment: Attachment, *, large_images: bool = False) -> int:
    """Return what it costs, on a model that reads `large_images` whole or on any other."""
    if large_images:
        size = image_size(attachment)
        return _image_tokens(size, *_LARGE_IMAGE_LIMITS) if size else _LARGE_IMAGE_LIMITS[1]
    if attachment.kind == "image" and detail_of(attachment) == "low":
        return _LEAST_TOKENS
    key = attachment.kind, hash(attachment.data or attachment.url)
    if (tokens := _counted.get(key)) is None:
        _counted.put(key, tokens := _count(attachment))
    return tokens


def image_size(image: Attachment) -> tuple[int, int] | None:
    """Return its width and height in pixels, or None if it is not inline or can't be read."""
    return _image_size(_decoded(inline[1])) if (inline := image.inline) else None


def embedded_attachment(node: object) -> Attachment | None:
    """Return the attachment that a value within a provider's own structure is, if it is one."""
    if isinstance(node, dict) and ATTACHMENT_KINDS.get(str(node.get("type"))) == "image":
        return part if isinstance(part := read_block(plain_data(node)), Attachment) else None
    if not isinstance(node, str) or len(node) < _SHORTEST_FILE:
        return None
    encoded = node.partition(",")[2] if node.startswith("data:") else node
    if not (kind := _kind_of(_decoded(encoded[:_FIRST_CHARS]))):
        return None
    return Attachment(kind="image" if kind == "image" else "file", data=encoded)


def attachments_in(part: Part) -> list[Attachment]:
    """Return the part if it is an attachment, or else those inside a block that is kept whole."""

    def within(node: object) -> list[Attachment]:
        if attachment := embedded_attachment(node):
            return [attachment]
        values = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        return [each for value in values for each in within(value)]

    if isinstance(part, Attachment):
        return [part]
    return within(part.extra) if isinstance(part, Opaque) else []


def _count(attachment: Attachment) -> int:
    if not (inline := attachment.inline):
        return _UNMEASURED_TOKENS
    media_type, encoded = inline
    content = _decoded(encoded)
    declared = media_type.partition("/")[0] if attachment.kind == "file" else attachment.kind
    match kind := _kind_of(content) or declared:
        case "image":
            size = _image_size(content)
            return _image_tokens(size, *_IMAGE_LIMITS) if size else _UNMEASURED_TOKENS
        case "pdf":
            return _pdf_tokens(content)
        case "audio" | "video":
            return _recording_tokens(content, "audio" if declared == "audio" else kind)
    if text := attachment.file_text:
        return estimate_tokens(text)
    return max(_UNMEASURED_TOKENS, len(content) // _FILE_BYTES_PER_TOKEN)


def _decoded(encoded: str) -> bytes:
    try:
        return b64decode(encoded + "==")
    except ValueError:
        return b""


def _kind_of(content: bytes) -> str | None:
    found = _FIRST_BYTES.match(content)
    return found.lastgroup if found else None


def _image_tokens(size: tuple[int, int], longest_edge: int, most: int) -> int:
    scale = min(1, longest_edge / max(size))
    patches = math.prod(math.ceil(edge * scale / _PATCH_PIXELS) for edge in size)
    return min(max(patches, _LEAST_TOKENS), most)


def _pdf_tokens(content: bytes) -> int:
    pages = _page_count(content) or len(_PAGE_OBJECT.findall(content))
    return _PAGE_TOKENS * min(max(pages, 1), len(content))


def _recording_tokens(content: bytes, kind: str) -> int:
    is_wav = content[8:12] == b"WAVE"
    usual_rate = _WAV_BYTES_PER_SECOND if is_wav else _BYTES_PER_SECOND[kind]
    seconds = _duration(content) or len(content) / usual_rate
    return max(_LEAST_TOKENS, math.ceil(seconds * _TOKENS_PER_SECOND[kind]))


# These give None if the `media` extra is not installed, or can't read the file. Its libraries raise
# errors of many kinds on a damaged one, which is then left for the provider to judge.


def _image_size(content: bytes) -> tuple[int, int] | None:
    with suppress(Exception):
        from PIL import Image

        with Image.open(BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            return image.size
    return None


def _page_count(content: bytes) -> int | None:
    with suppress(Exception):
        from pypdf import PdfReader

        # Strictly, since repairing a damaged file can take long.
        pages = PdfReader(BytesIO(content), strict=True).root_object["/Pages"]
        return int(pages["/Count"])  # type: ignore[index]
    return None


def _duration(content: bytes) -> float | None:
    with suppress(Exception):
        from tinytag import TinyTag

        return TinyTag.get(file_obj=BytesIO(content), tags=False).duration
    return None
