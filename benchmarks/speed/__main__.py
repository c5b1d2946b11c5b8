"""Measures every row beside its baseline, and prints the table as Markdown."""

import importlib

import click

from benchmarks.speed.timing import Row

PARTS = ("estimator", "daemon", "delay")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    """Measure PARTS, or all of them. Run nothing else on the machine meanwhile."""
    click.echo("| work | baseline | ours | baseline's | ratio |\n|---|---|--:|--:|--:|")
    for part in parts or PARTS:
        for row in importlib.import_module(f"benchmarks.speed.{part}").rows():
            click.echo(_markdown(row))


def _markdown(row: Row) -> str:
    ours, theirs = (f"{_rounded(figure)} {row.unit}" for figure in (row.ours, row.theirs))
    return f"| {row.work} | {row.baseline} | {ours} | {theirs} | {row.ours / row.theirs:.2f} |"


def _rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,.10g}"


if __name__ == "__main__":
    main()
