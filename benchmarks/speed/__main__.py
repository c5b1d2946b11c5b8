"""Measures every row beside its baseline, and prints the table as Markdown."""

from pkgutil import resolve_name

import click

from benchmarks.speed.timing import Row

PARTS = {
    "estimator": "estimator:rows",
    "scores": "records:scores",
    "pairs": "records:pairs",
    "formats": "records:formats",
    "pools": "records:pools",
    "batches": "batches:rows",
    "restore": "batches:restores",
    "delay": "delay:rows",
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    """Measure PARTS, or all of them. Run nothing else on the machine meanwhile."""
    click.echo("| work | baseline | ours | baseline's | ratio |\n|---|---|--:|--:|--:|")
    for part in parts or PARTS:
        for row in resolve_name(f"benchmarks.speed.{PARTS[part]}")():
            click.echo(_markdown(row))


def _markdown(row: Row) -> str:
    ours, theirs = (f"{_rounded(figure)} {row.unit}" for figure in (row.ours, row.theirs))
    return f"| {row.work} | {row.baseline} | {ours} | {theirs} | {row.ours / row.theirs:.2f} |"


def _rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,.10g}"


if __name__ == "__main__":
    main()
