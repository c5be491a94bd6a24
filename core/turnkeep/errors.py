"""Every error that turnkeep raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class TurnkeepError(Exception):
    """The base of every error that turnkeep raises."""


class InputError(TurnkeepError, ValueError):
    """A setting, message, ref or file is not usable. Nothing was stored."""


class BudgetError(TurnkeepError):
    """The limit is too small for any valid view."""


class StoreError(TurnkeepError):
    """A store or an archive failed, or holds something that can't be read."""


class MissingExtraError(TurnkeepError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the install command."""
    try:
        yield
    except MissingExtraError:
        raise
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the {extra} extra ({error}): pip install 'turnkeep[{extra}]'"
        ) from error
