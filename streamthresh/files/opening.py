"""Opens files for reading and writing: gzip, the standard streams, and a progress bar."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import combinations, count
from pathlib import Path
from typing import Any, BinaryIO, cast

from rich.console import Console
from rich.progress import Progress

from streamthresh.errors import InputError
from streamthresh.files.text import printable

STANDARD_STREAM = Path("-")
# Above the largest event, even once a recording has escaped it.
MAX_LINE_CHARACTERS = 128 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"

Line = tuple[int, str]


def display_name(path: Path) -> str:
    return "standard input" if path == STANDARD_STREAM else printable(str(path))


def progress_bar(output: Path | None = None) -> Progress:
    """A bar on standard error, if that is a terminal which `output` leaves free. It vanishes at the end."""
    shown = sys.stderr.isatty() and not (output == STANDARD_STREAM and sys.stdout.isatty())
    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not shown)


def read_lines(path: Path, encoding: str, bar: Progress | None = None) -> Iterator[Line]:
    """Each line with its number. Bytes that do not decode spoil their own line only, as surrogates."""
    name, number = display_name(path), 1
    try:
        with ExitStack() as stack:
            source = sys.stdin.buffer if path == STANDARD_STREAM else stack.enter_context(path.open("rb"))
            if bar and path.is_file():
                source = bar.wrap_file(source, path.stat().st_size, description="Reading")
            buffered = (
                source if isinstance(source, io.BufferedReader) else io.BufferedReader(cast(Any, source))
            )
            data = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(_GZIP_MAGIC) else buffered
            text = io.TextIOWrapper(data, encoding, "surrogateescape")
            for number in count(1):
                if not (line := text.readline(MAX_LINE_CHARACTERS)):
                    return
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(f"{name}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
                yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}, line {number}: the gzip data are cut short or broken: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{name}, line {number}: not {encoding} text: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def check_outputs(outputs: Iterable[Path | None], source: Path | None = None) -> None:
    """Refuse, before any work is done, outputs that would overwrite the input or each other."""
    paths = [path for path in outputs if path]
    for one, other in combinations(paths, 2):
        if _is_same_file(one, other):
            raise InputError(f"two outputs would both go to {printable(str(one))}")
    if source:
        # Either standard stream may be a redirected file.
        read = Path("/dev/stdin") if source == STANDARD_STREAM else source
        for path in (*paths, Path("/dev/stdout")):
            if path != STANDARD_STREAM and _is_same_file(path, read) and read.is_file():
                raise InputError(f"{display_name(path)} is the input; give the output another name")
    for path in paths:
        if path != STANDARD_STREAM and not os.access(
            path if os.access(path, os.F_OK) else path.parent, os.W_OK
        ):
            raise InputError(f"{display_name(path)}: cannot write: no such folder, or no permission")


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A file to write, gzipped if its name ends in `.gz`; or standard output."""
    try:
        if path == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        with gzip.open(path, "wb", compresslevel=6) if path.suffix == ".gz" else path.open("wb") as file:
            yield cast(BinaryIO, file)
    except BrokenPipeError:
        raise  # The reader has seen enough, and click ends quietly.
    except OSError as error:
        name = "standard output" if path == STANDARD_STREAM else display_name(path)
        raise InputError(f"{name}: cannot write: {error.strerror}") from None
