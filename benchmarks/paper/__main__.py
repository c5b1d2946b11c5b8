import logging
from pathlib import Path

import click
import numpy as np

from benchmarks.paper import encoders, tables
from benchmarks.paper.thresholds import PAIRS, WARM_UP, Sample, compare, judge
from streamthresh.threshold.metrics import distances

BEGIN, END = "<!-- begin results -->\n", "<!-- end results -->\n"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/paper",
    show_default=True,
    help="Keeps each encoder and its embeddings, so that a second run trains nothing.",
)
@click.option(
    "--page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Put the tables in this page too.",
)
def main(data: Path, work: Path, page: Path | None) -> None:
    """Run the paper's protocol on mnist.npz, cifar10.npz, lfw.npz and vehicles.npz in DATA."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    encoders.log.setLevel(logging.INFO)
    if missing := [f"{name}.npz" for name in encoders.RECIPES if not (data / f"{name}.npz").exists()]:
        raise click.UsageError(f"{data} lacks {', '.join(missing)}")
    if page and not all(mark in page.read_text(encoding="utf-8") for mark in (BEGIN, END)):
        raise click.UsageError(f"{page} needs the lines {BEGIN.strip()} and {END.strip()}")
    results: tables.Results = {}
    official_lfw = []
    for run in encoders.plan():
        validation, test = encoders.embeddings(run, data, work)
        rng = np.random.default_rng(run.recipe.seed)
        samples = {
            share: (
                Sample.draw(validation, PAIRS, share, rng),
                Sample.draw(test, WARM_UP + PAIRS, share, rng),
            )
            for share in tables.MATCH_SHARES
        }
        results[run] = {share: compare(*both, run.recipe.loss_margin) for share, both in samples.items()}
        if (run.data_set, run.variant) == ("lfw", tables.MAIN_VARIANT):
            left, right, same = np.load(data / "lfw.npz")["pairs_test"].T
            scores = distances(test.items[left], test.items[right], "euclidean")
            threshold = samples[tables.BALANCED][0].roc().equal_error()
            official_lfw.append(judge(scores, same == 1, threshold).accuracy)
    markdown = tables.render(results, official_lfw)
    click.echo(markdown)
    if page:
        text = page.read_text(encoding="utf-8")
        before, after = text[: text.index(BEGIN)], text[text.index(END) :]
        page.write_text(f"{before}{BEGIN}\n{markdown}\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
