import logging
from pathlib import Path

import click
import numpy as np

from benchmarks.paper import encoders, tables
from benchmarks.paper.thresholds import PAIRS, WARM_UP, Outcome, Sample, compare

BEGIN, END = "<!-- begin results -->\n", "<!-- end results -->\n"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/paper",
    show_default=True,
    help="Keeps features and embeddings, so that a second run only sets thresholds.",
)
@click.option(
    "--page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Put the tables in this page too.",
)
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
def main(data: Path, work: Path, page: Path | None, seeds: int) -> None:
    """Run the paper's protocol on mnist.npz, cifar10.npz, lfw.npz and vehicles.npz in DATA."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    encoders.log.setLevel(logging.INFO)
    if missing := [f"{name}.npz" for name in encoders.SIDES if not (data / f"{name}.npz").exists()]:
        raise click.UsageError(f"{data} lacks {', '.join(missing)}")
    if page and not all(mark in page.read_text(encoding="utf-8") for mark in (BEGIN, END)):
        raise click.UsageError(f"{page} needs the lines {BEGIN.strip()} and {END.strip()}")
    names = list(encoders.SIDES)
    if (work / f"{encoders.FACE_MODEL}.npz").exists():
        names.append(encoders.FACE_MODEL)
    markdown = tables.render(
        {name: [_run(name, seed, data, work) for seed in range(seeds)] for name in names}
    )
    click.echo(markdown)
    if page:
        text = page.read_text(encoding="utf-8")
        before, after = text[: text.index(BEGIN)], text[text.index(END) :]
        page.write_text(f"{before}{BEGIN}\n{markdown}\n{after}", encoding="utf-8")


def _run(name: str, seed: int, data: Path, work: Path) -> dict[float, dict[str, Outcome]]:
    (validation, test), rng = encoders.embeddings(name, seed, data, work), np.random.default_rng(seed)
    return {
        share: compare(
            Sample.draw(validation, PAIRS, share, rng), Sample.draw(test, WARM_UP + PAIRS, share, rng)
        )
        for share in tables.MATCH_SHARES
    }


if __name__ == "__main__":
    main()
