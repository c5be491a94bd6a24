"""Reads the digest in a view."""


def digest_of(memory):
    """The record of earlier turns and that of the open request's work, whichever there are."""
    first = next(message for message in memory.view() if message.role != "system")
    texts = (getattr(part, "text", "") for part in first.parts)
    records = [text for text in texts if text.startswith("[Quoted record of messages")]
    assert first.role == "user"
    assert records
    return "\n".join(records)
