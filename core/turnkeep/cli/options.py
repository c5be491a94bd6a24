"""The options that commands share."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from turnkeep.cli.terminal import inert
from turnkeep.memories.base import Memory
from turnkeep.stores.urls import open_existing, with_keys_from_environment

F = TypeVar("F", bound=Callable[..., Any])


def _scope(
    _context: click.Context, _option: click.Parameter, entries: tuple[str, ...]
) -> dict[str, str]:
    if not all("=" in entry for entry in entries):
        raise click.BadParameter("write NAME=VALUE, as in tenant=acme.")
    given: dict[str, str] = {}
    for name, value in (entry.split("=", 1) for entry in entries):
        if not name or not value:
            raise click.BadParameter("neither NAME nor VALUE may be empty.")
        if given.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given two values.")
    return given


store = click.option(
    "--store",
    required=True,
    envvar="TURNKEEP_STORE",
    show_envvar=True,
    callback=lambda _context, _option, given: with_keys_from_environment(open_existing(given)),
    metavar="STORE",
    help="A SQLite file or a store's URL.",
)
key = click.option("--key", metavar="KEY", help="The memory's key within the session.")
scope = click.option(
    "--scope",
    multiple=True,
    callback=_scope,
    metavar="NAME=VALUE",
    help="An entry of the session's scope. Repeat it for more.",
)


def which_sessions(command: F) -> F:
    """Add --store, --key and --scope."""
    return store(key(scope(command)))


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
html = click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the inspector, one self-contained page, to this file.",
)


def in_words(key: str | None, scope: dict[str, str]) -> str:
    named = [] if key is None else [f"key {key}"]
    return inert(", ".join([*named, *map("=".join, scope.items())]))


def nothing_matches(key: str | None, scope: dict[str, str]) -> str:
    wanted = in_words(key, scope)
    return f"No session has {wanted}." if wanted else "No sessions."


def write_page(memory: Memory, path: Path) -> None:
    from turnkeep.inspector import page

    html = page(memory)
    with open(path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        file.write(html)
