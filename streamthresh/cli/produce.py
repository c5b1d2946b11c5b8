"""`streamthresh produce`: a file sent to a topic."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from streamthresh.cli.file_options import file_options
from streamthresh.cli.kafka_options import kafka_options, partitioner_option
from streamthresh.cli.settings import Command
from streamthresh.errors import InputError

if TYPE_CHECKING:
    from streamthresh.files.source import Source
    from streamthresh.kafka.cluster import Cluster

_EXAMPLES = """\b
Examples:
  streamthresh produce events.jsonl --bootstrap-servers localhost:9092 --topic pairs --rate 500
  streamthresh produce scores.csv --bootstrap-servers localhost:9092 --topic pairs --key gate-7"""


@click.command(cls=Command, epilog=_EXAMPLES)
@click.option("--topic", required=True, help="Where to send. It is created if it is missing.")
@click.option(
    "--rate", type=click.FloatRange(1e-3), metavar="N", help="Records per second; else at full speed."
)
@click.option("--binary", is_flag=True, help="Send events as MessagePack, with arrays as raw bytes.")
@click.option("--key", default="default", show_default=True, help="The key of events that have none.")
@partitioner_option
@file_options
@kafka_options
def produce(source: Source, cluster: Cluster, topic: str, **sending: Any) -> None:
    """Send FILE to a topic: one record per event or row, keyed by the event's pool, or else its key.

    A recording is sent as it was recorded, with its keys, partitions, headers and timestamps.
    """
    from streamthresh.files.opening import progress_bar
    from streamthresh.kafka.row_sender import RowSender
    from streamthresh.text import counted

    with progress_bar() as bar:
        rows = source.rows(None, bar)
        sender = RowSender(cluster, topic, source.bad_rows, **sending)
        with closing(sender):
            try:
                for row in rows:
                    sender.send(row)
            except (InputError, KeyboardInterrupt):
                # So that nobody sends the same records twice without knowing.
                click.echo(f"Stopped after {counted(sender.sent, 'record')}.", err=True)
                raise
            sender.finish()
    for warning in sender.warnings():
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"Sent {counted(sender.sent, 'record')} to {topic!r}.", err=True)
