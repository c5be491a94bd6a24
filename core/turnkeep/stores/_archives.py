"""The places that an archive can be. Names are made by turnkeep: `<generation>/<hash>`."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from turnkeep._utils.checks import show
from turnkeep._utils.lazy import lazy
from turnkeep.errors import InputError, StoreError, needs_extra
from turnkeep.stores.drivers import Driver
from turnkeep.stores.protocol import DamagedLogError

_TRIES = 100  # against other processes that add or remove files in the same folder


class Archive(Protocol):
    def put(self, name: str, data: bytes) -> None: ...

    def get(self, name: str) -> bytes:
        """Raises `DamagedLogError` if there is no such file."""

    def has(self, name: str) -> bool: ...

    def names(self, folder: str) -> list[str]:
        """The files in a folder, with any that a killed writer left unfinished."""

    def remove(self, name: str) -> None:
        """Remove one file, if it is there."""

    def remove_folder(self, folder: str) -> None:
        """Remove a folder's files. If a `put` ends after this, its caller must clean up."""


def archive_location(given: object) -> str:
    """Check a memory's `archive`, and return it as a path or as `s3://bucket/prefix`."""
    location = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(location, str) or not location or "\0" in location:
        raise InputError(f"archive must be a folder or an s3:// URL, not {show(given)}")
    location = location.removeprefix("file://")
    if "://" not in location:
        return location
    url = urlsplit(location)
    if url.scheme != "s3" or not url.netloc or "@" in location or url.query:
        raise InputError(
            "archive must be a folder or s3://bucket/prefix;"
            " credentials and AWS_ENDPOINT_URL come from the environment"
        )
    Driver("boto3", "s3")  # raises if it is not installed
    return location.rstrip("/")


def absolute_location(location: str) -> str:
    """What is stored in links, so that a process in any folder can follow them."""
    return location if location.startswith("s3://") else str(Path(location).expanduser().absolute())


def open_archive(location: str) -> Archive:
    if not location.startswith("s3://"):
        return _Folder(Path(location))
    return _bucket(location, os.getpid(), os.environ.get("AWS_ENDPOINT_URL"))


@lru_cache(maxsize=16)
def _bucket(location: str, _process: int, _endpoint: str | None) -> Archive:
    """One client for each process and endpoint: connections do not survive a fork."""
    return _Bucket(location)


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, name: str, data: bytes) -> None:
        path = self._root / name
        with self._errors():
            for _ in range(_TRIES):
                with suppress(FileNotFoundError, FileExistsError):  # the folder was being removed
                    return _write_whole(path, data)
            return _write_whole(path, data)

    def get(self, name: str) -> bytes:
        with self._errors(), suppress(FileNotFoundError):
            return (self._root / name).read_bytes()
        raise DamagedLogError(f"archive {self._root}: {name} is missing")

    def has(self, name: str) -> bool:
        with self._errors():
            return (self._root / name).exists()

    def names(self, folder: str) -> list[str]:
        with self._errors(), suppress(FileNotFoundError, NotADirectoryError):
            return [f"{folder}/{file.name}" for file in (self._root / folder).iterdir()]
        return []

    def remove(self, name: str) -> None:
        path = self._root / name
        with self._errors(), suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
            _sync(path.parent)

    def remove_folder(self, folder: str) -> None:
        with self._errors(), suppress(FileNotFoundError, NotADirectoryError):
            if not any(_try_to_remove(self._root / folder) for _ in range(_TRIES)):
                raise OSError("files are still being added to a folder; try again")
            _sync(self._root)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"archive {self._root}: {error}") from error


def _write_whole(path: Path, data: bytes) -> None:
    """Write a private file, and wait for the disk: the log will hold no other copy."""
    _make_folder(path.parent)
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(unfinished).replace(path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
    _sync(path.parent)


def _make_folder(folder: Path) -> None:
    if not folder.parent.exists():
        _make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    _sync(folder.parent)


def _sync(folder: Path) -> None:
    """Wait until the names in a folder are on disk."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # Windows and some network file systems can't do this
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def _try_to_remove(folder: Path) -> bool:
    """False if a file was added meanwhile."""
    for file in folder.iterdir():
        file.unlink(missing_ok=True)
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


class _Bucket:
    def __init__(self, location: str) -> None:
        self._location = location
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""

    @lazy
    def _client(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=5, read_timeout=15, retries={"total_max_attempts": 2})
        try:
            return boto3.Session().client("s3", config=config)
        except ValueError:  # its message would quote the endpoint, with any password in it
            raise StoreError(
                f"archive {self._location}: AWS_ENDPOINT_URL, or another AWS setting, is not valid;"
                " an endpoint begins with https:// or http://"
            ) from None

    def put(self, name: str, data: bytes) -> None:
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data)

    def get(self, name: str) -> bytes:
        with self._errors(), suppress(self._client.exceptions.NoSuchKey):
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            return bytes(found["Body"].read())
        raise DamagedLogError(f"archive {self._location}: {name} is missing")

    def has(self, name: str) -> bool:
        return name in self._names_from(name)

    def names(self, folder: str) -> list[str]:
        return self._names_from(f"{folder}/")

    def remove(self, name: str) -> None:
        with self._errors():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def remove_folder(self, folder: str) -> None:
        for name in self.names(folder):
            self.remove(name)

    def _names_from(self, start: str) -> list[str]:
        with self._errors():
            listing = self._client.get_paginator("list_objects_v2")
            pages = listing.paginate(Bucket=self._bucket, Prefix=self._prefix + start)
            keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return [key.removeprefix(self._prefix) for key in keys]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with needs_extra("s3"):
            from botocore.exceptions import BotoCoreError, ClientError
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            raise StoreError(f"archive {self._location}: {error}") from None
