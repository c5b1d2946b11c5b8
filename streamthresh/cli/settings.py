"""Every option comes from its flag, else its STREAMTHRESH_* variable, else the TOML file."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from streamthresh.errors import InputError
from streamthresh.options import Options

PREFIX = "STREAMTHRESH_"
# These have no flag and no TOML key: `ps` shows flags, and settings files get committed.
SASL_PASSWORD = PREFIX + "SASL_PASSWORD"
SSL_KEY_PASSWORD = PREFIX + "SSL_KEY_PASSWORD"
SCHEMA_REGISTRY_PASSWORD = PREFIX + "SCHEMA_REGISTRY_PASSWORD"
_SECRETS = (SASL_PASSWORD, SSL_KEY_PASSWORD, SCHEMA_REGISTRY_PASSWORD)
# What Kubernetes sets in every pod for a Service whose name starts with "streamthresh".
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT\w*)=.*|PORT_\d+_\w+=.*|PORT=(tcp|udp)://.*)")


class Command(click.Command):
    """A command whose options can also be set by variables and by `--config FILE`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(
            click.Option(
                ["--config"],
                type=click.Path(exists=True, dir_okay=False, path_type=Path),
                is_eager=True,
                expose_value=False,
                callback=_load_file,
                help="A TOML file of settings. Flags win over STREAMTHRESH_* variables, and those over it.",
            )
        )
        for name, option in _options(self).items():
            option.envvar = _variable(name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.BadParameter as error:
            # Name the variable, or the reader would look in vain for a flag that they never gave.
            if error.param and error.param.name and not error.param_hint:
                source = ctx.get_parameter_source(error.param.name)
                if source is click.core.ParameterSource.ENVIRONMENT:
                    error.param_hint = str(error.param.envvar)
            raise


def _options(command: click.Command) -> dict[str, click.Option]:
    """The command's options, by their long flag without its dashes."""
    return {
        max(param.opts, key=len).lstrip("-"): param
        for param in command.params
        if isinstance(param, click.Option)
    }


def _variable(name: str) -> str:
    return PREFIX + name.upper().replace("-", "_")


def _all_commands(ctx: click.Context) -> dict[str, click.Command]:
    group = ctx.find_root().command
    if not isinstance(group, click.Group):
        return {str(group.name): group}
    return {name: command for name in group.list_commands(ctx) if (command := group.get_command(ctx, name))}


def _reject_unknown(names: Iterable[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            # The prefix that all variables share would make any two of them look alike.
            close = get_close_matches(name, known, n=1, cutoff=0.85 if name.startswith(PREFIX) else 0.6)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise click.UsageError(f"{where}: unknown setting {name!r}.{hint}")


def _load_file(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Check the names of all variables and keys, then make the file's values the options' defaults.

    One environment and one file serve all commands, so a name is known if any command has it.
    """
    commands = _all_commands(ctx)
    known = {name for command in commands.values() for name in _options(command)}
    variables = [
        name
        for name, value in os.environ.items()
        if name.startswith(PREFIX) and not _SERVICE_LINK.fullmatch(f"{name}={value}")
    ]
    _reject_unknown(variables, {*map(_variable, known), *_SECRETS}, "environment")
    ctx.meta["overrides"] = []
    if path is None:
        return

    document = _read_toml(path)
    overrides = document.pop("override", [])
    if not isinstance(overrides, list) or not all(isinstance(table, dict) for table in overrides):
        raise click.UsageError(f"{path}: write each override as a table under [[override]].")
    overridable = {"key", "model", "pool", *(name.replace("_", "-") for name in Options.__struct_fields__)}
    for number, table in enumerate(overrides, 1):
        _reject_unknown(_respell(table, path), overridable, f"{path}, [[override]] number {number}")
    ctx.meta["overrides"] = overrides

    tables = {name: _respell(value, path) for name, value in document.items() if isinstance(value, dict)}
    shared = _respell({name: value for name, value in document.items() if name not in tables}, path)
    _reject_unknown(shared, {*known, "override"} - {"config"}, str(path))
    _reject_unknown(tables, commands, str(path))
    for name, table in tables.items():
        _reject_unknown(table, _options(commands[name]).keys() - {"config"}, f"{path}, [{name}]")

    values = shared | tables.get(str(ctx.command.name), {})
    ctx.default_map = {
        str(option.name): _checked(ctx, option, values[name], f"{name!r} in {path}")
        for name, option in _options(ctx.command).items()
        if name in values
    }


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise click.UsageError(f"{path}: not a readable TOML file: {error}") from None


def _respell(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Keys may be written with dashes or with underscores."""
    respelt: dict[str, Any] = {}
    for name, value in table.items():
        if (spelling := name.replace("_", "-")) in respelt:
            raise click.UsageError(f"{path}: {name!r} is set twice.")
        respelt[spelling] = value
    return respelt


def _checked(ctx: click.Context, option: click.Option, value: Any, where: str) -> str | list[str]:
    """A TOML value as the text of its flag, so that it is read as strictly: 1.5 is not an integer."""
    items = value if isinstance(value, list) else [value]
    takes_list = option.multiple or option.nargs != 1
    if any(isinstance(item, list | dict) for item in items) or (items is value and not takes_list):
        raise click.BadParameter("expected a single value.", ctx, param_hint=where)
    text = [str(item) for item in items] if takes_list else str(value)
    try:
        option.type_cast_value(ctx, text)
    except click.BadParameter as error:
        raise click.BadParameter(error.message, ctx, param_hint=where) from None
    return text


def secret(path: Path | None, variable: str) -> str | None:
    if path is None:
        return os.environ.get(variable) or None
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        # That error's own message would quote a byte of the secret.
        raise InputError(f"{path}: a password file must be UTF-8 text") from None


def decorated(command: Callable[..., Any], options: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """The command with these options, which its help lists in this order."""
    for option in reversed(options):
        command = option(command)
    return command
