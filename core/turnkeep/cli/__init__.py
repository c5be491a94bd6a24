"""The `turnkeep` command."""

import io
import re
import sys
from typing import NoReturn

import click

from turnkeep.cli.encrypt import encrypt
from turnkeep.cli.export import export
from turnkeep.cli.mcp import mcp
from turnkeep.cli.profile import profile
from turnkeep.cli.reading import search, sessions, show
from turnkeep.cli.removing import delete, erase, prune
from turnkeep.cli.replay import replay
from turnkeep.cli.terminal import inert
from turnkeep.errors import TurnkeepError

# A store's URL that was typed in the wrong place comes back in the complaint about it.
_PASSWORD = re.compile(r"(:/{1,2}[^\s:/@]*:)\S*(?=@)|(password=)[^\s&]*", re.IGNORECASE)


@click.group(
    commands=[replay, sessions, show, search, profile, export, delete, erase, prune, encrypt, mcp],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="turnkeep")
def turnkeep() -> None:
    """Conversation memory for LLM applications: try it, and look into what it has stored."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has every character
    try:
        sys.exit(turnkeep.main(prog_name="turnkeep", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "turnkeep"
        _fail(f"{error.format_message()} See '{command} --help'.", error.exit_code)
    except click.Abort:
        _fail("cancelled")
    except click.ClickException as error:
        _fail(error.format_message())
    except TurnkeepError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(cause: str, status: int = 1) -> NoReturn:
    click.echo("Error: " + inert(_PASSWORD.sub(r"\1\2***", cause)), err=True)
    sys.exit(status)
