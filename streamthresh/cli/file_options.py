"""The FILE argument, and the options that say how to read it."""

import functools
import io
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


def _delimiter(ctx: click.Context, _: click.Parameter, text: str | None) -> str | None:
    delimiter = _DELIMITER_WORDS.get(text or "", text)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise click.BadParameter("give one character, or tab, or space.")
    return delimiter


def _encoding(ctx: click.Context, _: click.Parameter, name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a text encoding.") from None
    return name


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    default="utf-8-sig",
    callback=_encoding,
    help="The text's encoding, if not UTF-8.",
)

_OPTIONS = [
    click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)),
    click.option(
        "--distance-column",
        metavar="C",
        help="The column or JSON field of scores that are low for a match: a name, or a position from 1.",
    ),
    click.option("--similarity-column", metavar="C", help="The same, for scores that are high for a match."),
    click.option(
        "--label-column", metavar="C", help="The true labels, to judge thresholds by. They never move one."
    ),
    click.option("--key-column", metavar="C", help="What each pair belongs to, such as a camera."),
    click.option(
        "--delimiter",
        metavar="CHAR|tab|space",
        callback=_delimiter,
        help="A table's delimiter, if not clear.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="A table's decimal mark, if it is not clear."
    ),
    encoding_option,
    click.option("--strict", is_flag=True, help="Stop at the first bad row, instead of skipping it."),
    click.option(
        "--bad-rows", type=OUTPUT, metavar="OUT", help="List every skipped row here, as JSON Lines."
    ),
]

repartition_option = click.option(
    "--repartition", is_flag=True, help="Read a recording as `run --repartition` read its topic."
)


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds FILE and its options, and passes them as `source`. No OUTPUT option may name FILE."""

    @functools.wraps(command)
    def with_source(file: Path, strict: bool, bad_rows: Path | None, **arguments: Any) -> Any:
        from streamthresh.files.opening import check_outputs, display_name, open_output
        from streamthresh.files.rows import BadRows, Reading
        from streamthresh.files.source import Source

        reading = Reading(**{f.name: arguments.pop(f.name) for f in fields(Reading) if f.name in arguments})
        if reading.distance_column is not None and reading.similarity_column is not None:
            raise click.UsageError("give --distance-column or --similarity-column, not both.")
        ctx = click.get_current_context()
        check_outputs((ctx.params[str(p.name)] for p in ctx.command.params if p.type is OUTPUT), file)
        with open_output(bad_rows) if bad_rows else nullcontext() as listing:
            source = Source(file, reading, BadRows(display_name(file), strict=strict, listing=listing))
            return command(source=source, **arguments)

    decorated: Callable[..., Any] = with_source
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
