"""The options that choose an encoder, and where it runs."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streamthresh.cli.settings import decorated

_ENCODER = [
    click.option("--encoder", metavar="DIR|MODULE:FACTORY", help="The encoder for events with inputs."),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "gpu", "tpu"]),
        default="auto",
        show_default=True,
        help="Where the encoder runs.",
    ),
    click.option(
        "--compilation-cache",
        type=click.Path(file_okay=False, path_type=Path),
        help="A folder that keeps the compiled encoder, for a quicker start.",
    ),
]


def encoder_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the encoder's flags, and passes the loaded encoder, or None, as `encoder`."""

    @functools.wraps(command)
    def with_encoder(
        encoder: str | None, device: str, compilation_cache: Path | None, **arguments: Any
    ) -> Any:
        if encoder is None:
            return command(encoder=None, **arguments)
        from streamthresh.encoder import load_encoder

        return command(encoder=load_encoder(encoder, device, compilation_cache), **arguments)

    return decorated(with_encoder, _ENCODER)
