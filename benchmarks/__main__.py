"""The command: `python -m benchmarks`, from the repository's root."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from benchmarks import chat, datasets, report
from benchmarks.run import FULL, QUICK, Run, Scale

SCORED = ["overview", "support", "work", "recall", "standing", "data"]
TIMED = ["turns", "growth", "folds", "shapes", "imports"]
SECTIONS = [*SCORED, *TIMED]
_MANUAL = Path(__file__).parents[1] / "docs" / "performance.md"
PUBLISHED = {
    **dict.fromkeys(["overview", "turns", "hardware"], _MANUAL),
    "data": Path(__file__).with_name("README.md"),
}
_GROUPS = {"scored": SCORED, "timed": TIMED}
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)


def _data_options(command: Callable[..., None]) -> Callable[..., None]:
    for source in reversed(datasets.SOURCES):
        help_text = f"{source.title}: {source.published_as}, or JSON Lines."
        command = click.option(f"--{source.option}", type=_FILE_OR_FOLDER, help=help_text)(command)
    return command


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice([*SECTIONS, *_GROUPS]))
@click.option("--quick", is_flag=True, help="Tiny sizes and few turns, to see that it all runs.")
@click.option("--unsampled", is_flag=True, help="Score the slow subjects on all the data too.")
@click.option("--conversation", type=_FILE, help="Time this chat, not a generated one.")
@_data_options
@click.option("--write", is_flag=True, help="Put the headline tables into the manual.")
def main(
    sections: tuple[str, ...],
    quick: bool,
    unsampled: bool,
    conversation: Path | None,
    write: bool,
    **data: Path | None,
) -> None:
    """Measure turnkeep beside its peers. With no section named, run them all."""
    if write and quick:
        raise click.UsageError("The figures of --quick are too rough to --write.")
    scale = QUICK if quick else FULL
    if unsampled:
        scale = replace(scale, sample_one_in=1)
    names = [name for each in sections or SECTIONS for name in _GROUPS.get(each, [each])]
    with tempfile.TemporaryDirectory(prefix="turnkeep-benchmarks-") as folder:
        try:
            run = Run(
                scale,
                Path(folder),
                (lambda: chat.from_file(conversation)) if conversation else chat.generated,
                corpora=_corpora(data, scale),
            )
        except ValueError as error:
            raise click.ClickException(str(error)) from None

        def show(name: str, blocks: list[str]) -> None:
            click.echo("\n\n".join([f"## {name}", *blocks]) + "\n")
            is_skipped = all(isinstance(block, report.Skipped) for block in blocks)
            if write and name in PUBLISHED and not is_skipped:
                report.replace_section(PUBLISHED[name], name, report.for_the_manual(blocks))

        for name in names:
            started = time.monotonic()
            show(name, import_module(f"benchmarks.{name}").measure(run))
            click.echo(f"({name} took {time.monotonic() - started:.0f} s)\n", err=True)
        if set(names) & set(TIMED):
            chat_source = f"`{conversation.name}`" if conversation else "generated"
            coding_source = "recorded" if datasets.LONG_CODING in run.corpora else "generated"
            timed = f"- Chat timed: {chat_source}. Coding timed: {coding_source}."
            show("hardware", [f"{report.hardware()}\n{timed}"])


def _corpora(paths: dict[str, Path | None], scale: Scale) -> dict[datasets.Source, datasets.Corpus]:
    corpora = {}
    for source in datasets.SOURCES:
        if path := paths[source.option.replace("-", "_")]:
            if not (conversations := datasets.read(path)[: scale.scored_conversations]):
                raise ValueError(f"{path} holds no conversation to score")
            corpora[source] = datasets.Corpus(source.title, conversations)
    return corpora


if __name__ == "__main__":
    main()
