"""The command line: options in, one call out. Commands import their heavy parts only when they run."""

import logging
from typing import Any

import click

from streamthresh import __version__
from streamthresh.cli import demo, fit, orders, produce, record, replay, run, schema, train, watch, why
from streamthresh.errors import InputError
from streamthresh.light import NeedsFullPackageError, explaining_missing_libraries


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_missing_libraries():
                return super().invoke(ctx)
        except (InputError, NeedsFullPackageError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  streamthresh fit scores.csv",
)
@click.version_option(__version__, prog_name="streamthresh")
def main() -> None:
    """Keep a siamese network's match threshold right on a live stream, with no labels."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("streamthresh").setLevel(logging.INFO)


for command in (
    *(demo.demo, fit.fit, replay.replay, train.train, run.run),
    *(watch.watch, why.why, record.record, produce.produce, schema.schema),
    *(orders.pin, orders.unpin, orders.reset, orders.forget, orders.inspect),
):
    main.add_command(command)
