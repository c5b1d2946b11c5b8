"""`streamthresh pin`, `unpin`, `reset`, `forget` and `inspect`: orders to a running group."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamthresh.cli.kafka_options import kafka_options
from streamthresh.cli.settings import Command

if TYPE_CHECKING:
    from streamthresh.kafka.cluster import Cluster


def _give(cluster: "Cluster", group: str, timeout: int, **fields: Any) -> None:
    import msgspec

    from streamthresh.kafka.orders import Order, give_order

    order = Order(order=click.get_current_context().command.name, **fields)  # type: ignore[arg-type]
    click.echo(msgspec.json.encode(give_order(cluster, group, order, timeout)))


def _order(name: str, help: str, example: str = "gate-7", *arguments: Callable[[Any], Any]) -> click.Command:
    command: Any = kafka_options(_give)
    options = [
        click.argument("key"),
        *arguments,
        click.option("--model", metavar="ID", help="The stream's model, if it has one."),
        click.option("--group", required=True, metavar="NAME", help="The daemons' group."),
        click.option(
            "--timeout",
            type=click.IntRange(1),
            default=60,
            show_default=True,
            metavar="SECONDS",
            help="How long to wait for the answer.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    epilog = f"\b\nExample:\n  streamthresh {name} --bootstrap-servers localhost:9092 --group gates {example}"
    return click.command(name, cls=Command, help=help, epilog=epilog)(command)


pin = _order(
    "pin",
    "Hold a stream at THRESHOLD until it is unpinned. Put -- before KEY if THRESHOLD is negative.",
    "gate-7 0.55",
    click.argument("threshold", type=float),
)
unpin = _order("unpin", "Give a pinned stream back to the estimator.")
reset = _order("reset", "Empty a stream's window. It keeps its threshold and its seq.")
forget = _order("forget", "Erase a stream's state, and tombstone its updates.")
inspect = _order("inspect", "Print a stream's histogram and fit, as JSON.")
