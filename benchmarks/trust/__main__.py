"""Prints each measurement as a Markdown table."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import click
import numpy as np

from benchmarks.trust import dragging, estimates, field, picks, pictures, recovery, scoreboard
from benchmarks.trust.data import Data
from benchmarks.trust.judging import mean
from benchmarks.trust.suite import Refused

GROUPS = {"scoreboard": scoreboard.SUITES, "field": field.SUITES}
SUITES = scoreboard.SUITES | field.SUITES
STUDIES = {"estimates": estimates, "recovery": recovery, "dragging": dragging, "picks": picks}
SETS = {"design": "used in design", "aside": "set aside"}

_NOT_PERCENTAGES = ("regret", "frozen", "factor", "drifts")


@click.command()
@click.argument("folder", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice([*GROUPS, *STUDIES, *SUITES]), metavar="[PART]...")
@click.option("--only", type=click.Choice(list(SETS)), help="Only the sets used in design, or set aside.")
@click.option("--seed", default=0, show_default=True)
@click.option("--streams", "each_stream", is_flag=True, help="Also print each stream's figures.")
@click.option("--replay-options", default="", help="For the suites, such as '--method valley'.")
@click.option("--pictures", "images", type=click.Path(file_okay=False, path_type=Path), help="Draw here too.")
def main(
    folder: Path,
    parts: tuple[str, ...],
    only: str | None,
    seed: int,
    each_stream: bool,
    replay_options: str,
    images: Path | None,
) -> None:
    """Measure each PART, or all of them, on the public data sets in DATA.

    A PART is scoreboard, field, one of their suites, estimates, recovery, dragging or picks.
    docs/data.md gives the layout of DATA, and defines the figures.
    """
    if not any(folder.glob("*/*.npz")):
        raise click.UsageError(f"{folder} has no data sets; docs/data.md says where they belong")
    columns = {title: Data(folder, name == "aside") for name, title in SETS.items() if only in (None, name)}

    def cell(name: str, data: Data) -> str:
        try:
            streams = SUITES[name].run(data, np.random.default_rng(seed), shlex.split(replay_options))
        except Refused as refusal:
            click.echo(f"{name}: {refusal}", err=True)
            return "failed"
        for stream, figures in streams.items() if each_stream else ():
            click.echo(f"{name}: {stream}: {_in_words(figures)}", err=True)
        return _averaged(list(streams.values()))

    def suite_rows(names: Iterable[str]) -> Iterator[list[str]]:
        for name in names:
            yield [f"`{name}`", SUITES[name].traffic, *(cell(name, data) for data in columns.values())]

    parts = parts or (*GROUPS, *STUDIES)
    for group, suites in GROUPS.items():
        if names := [name for name in suites if name in parts or group in parts]:
            _print_table(group, ["suite", "traffic", *columns], suite_rows(names))
    for name, study in STUDIES.items():
        if name in parts:
            rows = (
                [title, *row]
                for title, data in columns.items()
                for row in study.rows(data, np.random.default_rng(seed))
            )
            _print_table(name, ["data sets", *study.HEADER], rows)
    if images:
        pictures.draw(Data(folder), np.random.default_rng(seed), images)


def _averaged(streams: list[dict[str, float]]) -> str:
    if not streams:
        return "no data"
    means = {name: mean(np.array([stream[name] for stream in streams])) for name in streams[0]}
    words = f"{len(streams)} streams: {_in_words(means)}"
    if not np.isnan(means.get("regret", np.nan)):
        words += f", worst {np.nanmax([stream['regret'] for stream in streams]):.1f}"
    return words


def _in_words(figures: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} {value:.2f}" if name in _NOT_PERCENTAGES else f"{name} {value:.1f}%"
        for name, value in figures.items()
        if not np.isnan(value)
    )


def _print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    """Row by row, since each can take a minute."""
    click.echo(f"{title}\n\n| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    for row in rows:
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


if __name__ == "__main__":
    main()
