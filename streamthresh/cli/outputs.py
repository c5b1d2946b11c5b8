"""Checks the outputs that a command line names."""

import os
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from streamthresh.errors import InputError
from streamthresh.files.opening import STANDARD_STREAM, display_name
from streamthresh.text import printable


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
        written = path if os.access(path, os.F_OK) else path.parent
        if path != STANDARD_STREAM and not os.access(written, os.W_OK):
            raise InputError(f"{display_name(path)}: cannot write: no such folder, or no permission")


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)
