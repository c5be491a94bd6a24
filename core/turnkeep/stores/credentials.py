"""Takes the secrets out of a server's URL, so that no driver, message or repr can echo them."""

import re
from urllib.parse import unquote

from turnkeep.errors import InputError

_HOST = r"(?:\[[\w:.%]+\]|[\w.%~-]*)(?::\d{1,5})?"
_URL = re.compile(
    rf"""(?P<scheme>[a-zA-Z][\w+-]*)://
    (?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?
    (?P<place>{_HOST}(?:,{_HOST})*(?:/[^?@\#:=]*)?)
    (?:\?(?P<query>.*))?""",
    re.VERBOSE,
)
# Misspellings too, since a driver refuses those only when it is first used.
_SECRET_OPTION = re.compile(r"pas(?!sfile)|ps?w|secret|token|scram", re.IGNORECASE)
_UNSENDABLE = re.compile(r"[\0\ud800-\udfff]|%00")
_MALFORMED = (
    "store: the URL is not of the form scheme://user:password@host:port/path?option=value;"
    " percent-encode any / ? or @ within a part"
)


def split_secrets(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its secrets, and those by option name."""
    if _UNSENDABLE.search(url):  # a driver's own error would hold the password
        raise InputError("store: the URL has a NUL or a lone surrogate, which can't be sent")
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise InputError(_MALFORMED)
    secrets = {"password": unquote(parts["password"])} if parts["password"] else {}
    options = []
    for option in filter(None, (parts["query"] or "").split("&")):
        name, equals, value = option.partition("=")
        name = unquote(name)
        if not equals or not name.isidentifier():
            raise InputError(_MALFORMED)
        if _SECRET_OPTION.search(name):
            secrets[name] = unquote(value)
        elif re.search("password=" if name in ("user", "username") else "password=|@", value):
            raise InputError(_MALFORMED)  # a password astray, or the end of one with a ? in it
        else:
            options.append(option)
    user = f"{parts['user'].replace('@', '%40')}@" if parts["user"] else ""
    query = "?" + "&".join(options) if options else ""
    return f"{parts['scheme'].lower()}://{user}{parts['place']}{query}", secrets
