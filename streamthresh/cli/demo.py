"""`streamthresh demo`: the whole job on real data, with no set-up."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamthresh.cli.kafka_options import optional_kafka_options
from streamthresh.cli.settings import Command

if TYPE_CHECKING:
    from streamthresh.kafka.cluster import Cluster

_EXAMPLES = """\b
Examples:
  streamthresh demo --report demo.html
  streamthresh demo --bootstrap-servers localhost:9092"""


@click.command(cls=Command, epilog=_EXAMPLES)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.html",
    help="Write the full report.",
)
@click.option(
    "--normalize/--no-normalize",
    default=False,
    show_default=True,
    help="Train with embeddings of unit length, whose best threshold this drift hardly moves.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of training and traffic.")
@optional_kafka_options
def demo(cluster: Cluster | None, report: Path | None, normalize: bool, seed: int) -> None:
    """Train an encoder on handwritten digits, then keep its threshold right while the light fades.

    It downloads nothing and needs no broker. With --bootstrap-servers the pairs go through Kafka and
    the daemon, on topics of their own that are deleted at the end.
    """
    from streamthresh.cli.outputs import check_outputs
    from streamthresh.demo.story import run_demo

    check_outputs([report])
    run_demo(seed=seed, normalize=normalize, cluster=cluster, report=report)
