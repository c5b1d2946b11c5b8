"""Opens files for reading and writing: compression, the standard streams, and a progress bar."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from rich.console import Console
from rich.progress import Progress

from streamthresh.errors import InputError
from streamthresh.text import printable

STANDARD_STREAM = Path("-")
# Above the largest event, even once a recording has escaped it.
MAX_LINE_CHARACTERS = 128 * 2**20
# So much of a file's start decides how it is read.
HEAD_LINES = 200
_HEAD_CHARACTERS = 2**20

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
            text = io.TextIOWrapper(_unpacked(source), encoding, "surrogateescape")
            for number in count(1):
                if not (line := text.readline(MAX_LINE_CHARACTERS)):
                    return
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(f"{name}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
                yield number, line
    except UnicodeError as error:
        raise InputError(f"{name}, line {number}: not {encoding} text: {error}") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{name}: {reason}") from None
        problem = f"the compressed data are cut short or cannot be read: {printable(str(error))}"
        raise InputError(f"{name}, line {number}: {problem}") from None


def _unpacked(file: Any) -> Any:
    file = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)
    magic = file.peek(4)[:4]
    if magic == b"PK\x03\x04":
        archive = zipfile.ZipFile(file)
        members = [m for m in archive.infolist() if not m.is_dir() and "/." not in f"/{m.filename}"]
        # zipfile would unpack other methods with no bound on memory. The lowest flag marks a password.
        if len(members) != 1 or members[0].compress_type not in (0, 8) or members[0].flag_bits & 1:
            raise OSError(f"a zip must hold one deflated file, with no password; unpack {archive.namelist()}")
        return archive.open(members[0])
    if magic == b"\x28\xb5\x2f\xfd":
        from pyarrow import CompressedInputStream  # Unlike zstandard, it notices an early end.

        return CompressedInputStream(file, "zstd")
    openers: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
    return next((opener(file) for start, opener in openers.items() if magic.startswith(start)), file)


def read_head(lines: Iterator[Line], is_last: Callable[[str], object] = lambda _: False) -> list[Line]:
    """The opening lines that are not blank."""
    head, characters = [], 0
    for line in islice((line for line in lines if not line[1].isspace()), HEAD_LINES):
        head.append(line)
        if (characters := characters + len(line[1])) > _HEAD_CHARACTERS or is_last(line[1]):
            break
    return head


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
