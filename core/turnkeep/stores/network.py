"""What the stores on a network share: bounded waits and retries, and errors with no secret."""

import math
import random
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec, TypeVar
from urllib.parse import unquote

from turnkeep._utils.checks import positive_number
from turnkeep._utils.forking import PerProcess
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.protocol import Closeable, DamagedLogError

P = ParamSpec("P")
T = TypeVar("T")

TIMEOUT_SECONDS = 10.0
_RETRIES = 7
_FIRST_PAUSE_SECONDS = 0.02
_jitter = random.SystemRandom()  # leaves the application's seeded sequence alone


class NetworkStore(Closeable, ABC):
    url: str | None
    """Holds no secret. None for a store on the application's own client."""

    def __init__(
        self, url: str | None, timeout: float, connections: int, secrets: Iterable[str] = ()
    ) -> None:
        self.url = url
        self._timeout = positive_number("timeout", timeout, maximum=3600)
        self._connections = connections
        self._callers = PerProcess(partial(_Callers, connections))
        self._secrets = set(secrets)
        self._answered_at = self._timed_out_at = -math.inf

    def __repr__(self) -> str:
        place = repr(self.url) if self.url else "<the application's client>"
        return f"{type(self).__name__}({place})"

    @abstractmethod
    def _driver_errors(self) -> tuple[type[Exception], ...]:
        """What the driver raises when a call fails."""

    @abstractmethod
    def _retry_after(self, error: Exception) -> float | None:
        """The least number of seconds to wait before trying again, or None if that can't help."""

    def _run(self, operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an operation that is harmless to repeat, for about twice the timeout at most."""
        started = time.monotonic()
        with self._callers.get().join() as turn:
            is_queued = not turn.is_set()
            if is_queued and not turn.wait(self._timeout):
                raise StoreError(f"{self!r}: timeout: all {self._connections} connections are busy")
            if is_queued and self._answered_at < started < self._timed_out_at:
                raise StoreError(f"{self!r}: timeout: the calls before this one got no answer")
            is_stalled = max(self._answered_at, started - self._timeout) < self._timed_out_at
            call = partial(operation, *args, **kwargs)
            result = self._retry(call, started + self._timeout, is_queued or is_stalled)
            self._answered_at = time.monotonic()
            return result

    def _retry(self, operation: Callable[[], T], deadline: float, is_late: bool) -> T:
        failures: tuple[type[Exception], ...] = (*self._driver_errors(), OSError, StoreError)
        for retries in range(_RETRIES + 1):
            try:
                return operation()
            except failures as error:
                failure = error
            least = self._retry_after(failure)
            if least is None or least > self._timeout or retries == _RETRIES:
                break
            pause = least + _FIRST_PAUSE_SECONDS * 2**retries * _jitter.uniform(0.5, 1)
            # One retry follows even a timeout, as the connection may have died silently while
            # idle. That is not tried after a wait in the queue, or while others time out too.
            if (retries or is_late) and time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        if (now := time.monotonic()) > deadline:
            self._timed_out_at = now
        cause = shown = " ".join(str(failure).split()) or type(failure).__name__
        for secret in filter(None, self._secrets):
            shown = shown.replace(secret, "***")
        kind = DamagedLogError if isinstance(failure, DamagedLogError) else StoreError
        raise kind(f"{self!r}: {shown}") from (failure if shown == cause else None)


class _Callers:
    """A line of threads, of which the first few may use a connection.

    With `threading.Semaphore`, newcomers overtake, and under load a few callers wait until they
    time out.
    """

    def __init__(self, connections: int) -> None:
        self._connections = connections
        self._line: list[threading.Event] = []
        self._lock = threading.Lock()

    @contextmanager
    def join(self) -> Iterator[threading.Event]:
        """Stand in line during the block. The event is set when this thread's turn has come."""
        turn = threading.Event()
        with self._lock:
            self._line.append(turn)
            if len(self._line) <= self._connections:
                turn.set()
        try:
            yield turn
        finally:
            with self._lock:
                self._line.remove(turn)
                if len(self._line) >= self._connections:
                    self._line[self._connections - 1].set()


# Secrets are taken out of a URL, so that no driver, message or repr can echo them.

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
