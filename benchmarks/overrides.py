"""Times 5,000 `[[override]]` tables: reading their TOML alone, and loading them as a command does."""

import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.speed.timing import interleaved
from streamthresh.cli.estimator_options import estimator_options
from streamthresh.cli.settings import Command

COUNT = 5000
NAMES = ['key = "cam-{}"', 'key = "site-{}-*"', 'key = "*-{}"', 'model = "v{}"']


@click.command(cls=Command)
@estimator_options
def _load(settings: object) -> None:
    pass


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    click.echo("| overrides | load, ms | parse the TOML, ms | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "settings.toml")
        for name in NAMES:
            file.write_text("".join(f"[[override]]\n{name.format(n)}\nanchor = 0.6\n" for n in range(COUNT)))
            load, parse = interleaved(
                lambda: _milliseconds(lambda: _load.main(["--config", str(file)], standalone_mode=False)),
                lambda: _milliseconds(lambda: tomllib.loads(file.read_text())),
            )
            click.echo(f"| `{name.format('N')}` | {load:.0f} | {parse:.0f} | {load / parse:.1f} |")


if __name__ == "__main__":
    main()
