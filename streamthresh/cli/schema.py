"""`streamthresh schema`: the JSON Schemas of both messages, generated from the types that read them."""

import json
from typing import Any

import click

from streamthresh.cli.settings import Command


@click.command(cls=Command, epilog="\b\nExample:\n  streamthresh schema update > update.schema.json")
@click.argument("message", type=click.Choice(["event", "update"]))
def schema(message: str) -> None:
    """Print the JSON Schema of a pair event or of a threshold update."""
    import msgspec

    from streamthresh.events import KINDS, WireEvent
    from streamthresh.updates import Update

    document: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    document |= msgspec.json.schema(WireEvent if message == "event" else Update)
    if message == "event":
        # The one rule that the type cannot state. A field that is null counts as absent.
        *scores, review = (
            {"required": [name], "properties": {name: {"not": {"type": "null"}}}}
            for name in (*KINDS, "review")
        )
        document["oneOf"] = [*scores, review | {"not": {"anyOf": scores}}]
    click.echo(json.dumps(document, indent=2))
