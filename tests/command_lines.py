"""Checks a `streamthresh` command line without running it."""

import click

from streamthresh.cli import main


def check_parses(arguments, command=main):
    """Raise a UsageError for an unknown command, flag or value. The files that it names need not exist."""
    context = click.Context(command, **main.context_settings)
    values, rest, _ = command.make_parser(context).parse_args(list(arguments))
    for param in command.params:
        value = values.get(param.name)
        if isinstance(value, str) and not isinstance(param.type, click.Path | click.File):
            param.type.convert(value, param, context)
    if isinstance(command, click.Group) and rest:
        _, subcommand, rest = command.resolve_command(context, rest)
        check_parses(rest, subcommand)
    elif rest:
        raise click.UsageError(f"unexpected arguments: {rest}")
