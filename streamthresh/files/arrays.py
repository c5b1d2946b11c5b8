"""Reads NumPy's files as tables: the columns of a `.npy`, or the arrays of an `.npz`."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from streamthresh.errors import InputError
from streamthresh.files.layout import Layout
from streamthresh.files.opening import display_name
from streamthresh.files.rows import Reading, Row
from streamthresh.files.tables import HEAD_LINES, RowParser

MAX_COLUMNS = 1000
_BLOCK_CELLS = 2**16


def read_arrays(path: Path, reading: Reading, bar: Progress | None = None) -> Iterator[Row]:
    name = display_name(path)
    try:
        names, columns = _load(path)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: not a NumPy table of scores: {error}") from None

    parser = RowParser(name, Layout(",", names, None, 1), _cells(columns, 0, HEAD_LINES), reading)
    step = _BLOCK_CELLS // len(columns)
    starts = range(0, len(columns[0]), step)
    for start in bar.track(starts, description="Reading") if bar else starts:
        for row, cells in enumerate(_cells(columns, start, step), start + 1):
            yield Row(row, parser.parse(cells))


def _load(path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(loaded, np.ndarray):
        with loaded:
            named = {name: np.asarray(array) for name, array in loaded.items()}
    elif loaded.dtype.names:
        named = {name: loaded[name] for name in loaded.dtype.names}
    else:
        table = loaded.reshape(-1, 1) if loaded.ndim == 1 or loaded.shape[:-1] == (1,) else loaded
        if table.ndim != 2 or not 1 <= table.shape[1] <= MAX_COLUMNS:
            raise ValueError(f"its shape is {loaded.shape}, not (pairs,) or (pairs, up to {MAX_COLUMNS})")
        return [""] * table.shape[1], list(table.T)

    named = {name: a.reshape(-1) for name, a in named.items() if a.ndim and a.shape[1:] in ((), (1,))}
    if len({len(array) for array in named.values()}) != 1 or len(named) > MAX_COLUMNS:
        raise ValueError(f"it needs 1 to {MAX_COLUMNS} one-dimensional arrays, all of one length")
    return list(named), list(named.values())


def _cells(columns: list[NDArray[Any]], start: int, count: int) -> list[list[str]]:
    """Rows as text, so that they mean what a CSV would. Python's text of a float loses nothing."""
    blocks = (column[start : start + count].tolist() for column in columns)
    return [
        [cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell) for cell in row]
        for row in zip(*blocks, strict=True)
    ]
