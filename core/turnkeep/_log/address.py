"""Which log a memory uses: its session, key and scope, as one store key."""

import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from turnkeep._utils.checks import MAX_ID_CHARS, MAX_SCOPE_ENTRIES, show
from turnkeep.errors import InputError
from turnkeep.stores.protocol import DamagedLogError
from turnkeep.stores.session_keys import SESSIONS_PREFIX, escape

Identifier = str | int | uuid.UUID
Scope = Mapping[str, Any]


class Address(NamedTuple):
    session_id: str
    key: str
    scope: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, session_id: Identifier, key: str, scope: Scope | None) -> "Address":
        entries = tuple(checked_scope(scope).items())
        return cls(_identifier("session_id", session_id), _identifier("key", key), entries)

    @classmethod
    def from_store_key(cls, store_key: str) -> "Address":
        parts = store_key.removeprefix(SESSIONS_PREFIX).split("/")
        try:
            session_id, key, *scope = (unquote(part, errors="surrogatepass") for part in parts)
            return cls(session_id, key, tuple(zip(scope[::2], scope[1::2], strict=True)))
        except ValueError:
            raise DamagedLogError("a session's key is damaged") from None

    @property
    def store_key(self) -> str:
        parts = (self.key, *(text for entry in self.scope for text in entry))
        return session_prefix(self.session_id) + "/".join(map(escape, parts))


def checked_scope(scope: Scope | None) -> dict[str, str]:
    """The scope's names and values as text, in order. Raises `InputError` for a bad one."""
    if scope is not None and not isinstance(scope, Mapping):
        raise InputError(f"scope must be a mapping, not {show(scope)}")
    if scope and len(scope) > MAX_SCOPE_ENTRIES:
        raise InputError(f"scope has more than {MAX_SCOPE_ENTRIES} entries")
    entries = [
        (_identifier("a name in scope", name), _identifier(f"scope[{name!r}]", value))
        for name, value in (scope or {}).items()
    ]
    return dict(sorted(entries))


def session_prefix(session_id: str) -> str:
    """What the store keys of all of one session's logs begin with."""
    return f"{SESSIONS_PREFIX}{escape(session_id)}/"


def service_scope(
    chain_id: int | str, contract_address: str, token_id: int | str
) -> dict[str, str]:
    """The scope of an on-chain service. `1` and `"1"` are alike, as are both cases of hex.

    Args:
        chain_id: The chain that the contract is on.
        contract_address: The contract's address.
        token_id: The token that stands for the service.
    """
    given = {"chain_id": chain_id, "contract_address": contract_address, "token_id": token_id}
    texts = {field: _identifier(field, value) for field, value in given.items()}
    # Other addresses, base58 for one, are case-sensitive.
    is_hex = re.compile(r"0x[0-9a-f]+|[0-9a-f]{40}", re.IGNORECASE).fullmatch
    return {field: text.lower() if is_hex(text) else text for field, text in texts.items()}


def _identifier(field: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, Identifier):
        raise InputError(f"{field} must be a string, an integer or a UUID, not {show(value)}")
    text = value if isinstance(value, str) else str(value)
    if not 0 < len(text) <= MAX_ID_CHARS:
        raise InputError(f"{field} must have 1 to {MAX_ID_CHARS:,} characters, not {len(text):,}")
    return text
