"""Opens files for reading and writing: compression, the standard streams, and a progress bar."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import combinations, count, islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from rich.console import Console
from rich.progress import Progress

from streamthresh.errors import InputError
from streamthresh.files.text import printable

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
            buffered = (
                source if isinstance(source, io.BufferedReader) else io.BufferedReader(cast(Any, source))
            )
            text = io.TextIOWrapper(_unpacked(buffered), encoding, "surrogateescape")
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
    magic = file.peek(4)[:4]
    if magic == b"PK\x03\x04":
        archive = zipfile.ZipFile(file)
        members = [m for m in archive.infolist() if not m.is_dir() and "/." not in f"/{m.filename}"]
        # zipfile would unpack other methods with no bound on memory. The lowest flag marks a password.
        if len(members) != 1 or members[0].compress_type not in (0, 8) or members[0].flag_bits & 1:
            raise OSError(
                f"a zip must hold one file, deflated, with no password; unpack {archive.namelist()}"
            )
        return archive.open(members[0])
    if magic == b"\x28\xb5\x2f\xfd":
        from pyarrow import CompressedInputStream  # Unlike zstandard, it notices an early end.

        return CompressedInputStream(file, "zstd")
    if magic[:3] == b"BZh" or magic == b"\xfd7zX":
        return bz2.open(file) if magic[:3] == b"BZh" else lzma.open(file)
    return gzip.open(file) if magic[:2] == b"\x1f\x8b" else file


def read_head(lines: Iterator[Line], is_last: Callable[[str], object] = lambda _: False) -> list[Line]:
    """The opening lines that are not blank."""
    head, characters = [], 0
    for line in islice((line for line in lines if not line[1].isspace()), HEAD_LINES):
        head.append(line)
        if (characters := characters + len(line[1])) > _HEAD_CHARACTERS or is_last(line[1]):
            break
    return head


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
