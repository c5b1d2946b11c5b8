"""Prints each measurement as a Markdown table."""

from pathlib import Path

import click
import numpy as np

from benchmarks.trust import dragging, estimates, gates, pictures, recovery
from benchmarks.trust.data import Data

PARTS = {
    "estimates": estimates.table,
    "gates": gates.balanced_table,
    "fmr": gates.false_match_table,
    "recovery": recovery.table,
    "dragging": dragging.table,
}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seed", default=0, show_default=True)
@click.option("--pictures", "folder", type=click.Path(file_okay=False, path_type=Path), help="Draw here too.")
def main(data: Path, parts: tuple[str, ...], seed: int, folder: Path | None) -> None:
    """Measure PARTS, or all of them, on DATA.

    DATA holds scores/*.npz, with the arrays `score` and `same`, and embeddings/*.npz, with identities in `y`
    and the same items' embeddings in `clean` and in one array per other image condition.
    """
    loaded = Data.load(data)
    if not (loaded.score_sets and loaded.encoders):
        raise click.UsageError(f"{data} needs both scores/*.npz and embeddings/*.npz")
    for part in parts or PARTS:
        header, *rows = PARTS[part](loaded, np.random.default_rng(seed))
        lines = (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
        click.echo("\n".join([part, "", *lines, ""]))
    if folder:
        pictures.draw(loaded, np.random.default_rng(seed), folder)


if __name__ == "__main__":
    main()
