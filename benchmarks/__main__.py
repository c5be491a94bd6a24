"""The command: `python -m benchmarks`, from the repository's root."""

import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from benchmarks import chat, datasets, report
from benchmarks.run import FULL, QUICK, Run

SECTIONS = ["speed", "growth", "servers", "footprint", "search", "imports", "quality"]
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--quick", is_flag=True, help="Tiny sizes and few turns, to see that it all runs.")
@click.option("--conversation", type=FILE, help="Time this chat, not a generated one.")
@click.option("--tau-bench", type=FILE, help="gpt-4o-airline.json, or JSON Lines of agent runs.")
@click.option("--locomo", type=FILE, help="locomo10.json, or JSON Lines of chats with questions.")
@click.option("--write", is_flag=True, help="Put the results into docs/performance.md.")
def main(
    sections: tuple[str, ...],
    quick: bool,
    conversation: Path | None,
    tau_bench: Path | None,
    locomo: Path | None,
    write: bool,
) -> None:
    """Measure turnkeep beside its peers. With no section named, run them all."""
    if write and quick:
        raise click.UsageError("The figures of --quick are too rough to --write.")
    scale = QUICK if quick else FULL
    with tempfile.TemporaryDirectory(prefix="turnkeep-benchmarks-") as folder:
        try:
            run = Run(
                scale,
                Path(folder),
                chat.from_file(conversation) if conversation else chat.generated(),
                agent_runs=datasets.agent_runs(tau_bench) if tau_bench else [],
                long_chats=datasets.long_chats(locomo) if locomo else [],
                plot=PAGE.with_suffix(".png") if write else None,
            )
        except ValueError as error:
            raise click.ClickException(str(error)) from None

        def show(name: str, blocks: list[str]) -> None:
            text = "\n\n".join(blocks)
            click.echo(f"## {name}\n\n{text}\n")
            if write and not all(isinstance(block, report.Skipped) for block in blocks):
                report.replace_section(PAGE, name, text)

        source = f"`{conversation.name}`" if conversation else "generated"
        show("hardware", [f"{report.hardware()}\n- Conversation timed: {source}"])
        for name in sections or SECTIONS:
            started = time.monotonic()
            show(name, import_module(f"benchmarks.{name}").measure(run))
            click.echo(f"({name} took {time.monotonic() - started:.0f} s)\n", err=True)


if __name__ == "__main__":
    main()
