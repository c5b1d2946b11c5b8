"""Makes the examples, trains, and writes the weights that the package ships."""

from pathlib import Path

import click
import numpy as np
import safetensors.numpy

from benchmarks.train_auto.examples import Examples, make_examples
from benchmarks.train_auto.training import losses, train
from streamthresh.threshold import splitter

_HELD_OUT = 3000


@click.command()
@click.option("--examples", default=600_000, show_default=True)
@click.option("--epochs", default=14, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--out", type=click.Path(path_type=Path), default=Path(splitter.__file__).with_suffix(".safetensors")
)
def main(examples: int, epochs: int, seed: int, out: Path) -> None:
    """Train the splitter. The defaults made the shipped weights, in about 25 minutes on one core."""
    making, checking, shuffling = np.random.default_rng(seed).spawn(3)
    held_out: Examples = make_examples(min(examples, _HELD_OUT), checking)
    for epoch, weights in enumerate(train(make_examples(examples, making), epochs, shuffling), 1):
        report = ", ".join(f"{name} {loss:.3f}" for name, loss in losses(weights, held_out).items())
        click.echo(f"epoch {epoch}, held-out losses: {report}", err=True)
    stored = {name: np.ascontiguousarray(array, np.float16) for name, array in weights.items()}
    safetensors.numpy.save_file(stored, out)


if __name__ == "__main__":
    main()
