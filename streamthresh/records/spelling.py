"""Numbers and times as people, spreadsheets and other programs spell them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from streamthresh.errors import Cause, Refusal

# 1973, in milliseconds. A smaller number is more likely seconds, days, or a date without its dashes.
EARLIEST_LIKELY_TIME = 10**11

_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"})
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'\u2019\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'\u2019\s]\d{3})+(,\d*)?"),
}
_GROUP_MARKS = re.compile(r"[,.'\u2019\s]")


def _read(text: str, decimal: str) -> float | None:
    """The number that `text` is under this decimal mark, if any."""
    text = unicodedata.normalize("NFKC", text).strip().translate(_SPELLINGS)
    text = text.strip("[ ]") if text.endswith("]") and "," not in text else text  # an array of one number
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if _GROUPED[decimal].fullmatch(text):
        text = _GROUP_MARKS.sub(lambda mark: mark[0] if mark[0] == decimal else "", text)
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return float(text.replace(decimal, ".")) / scale
    except ValueError:
        return None


@lru_cache(maxsize=256)
def is_number(text: str) -> bool:
    return _read(text, ".") is not None or _read(text, ",") is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the telling cells use. `1,234` tells nothing: it may be a thousand.

    >>> decimal_mark(["1,234", "0,5"]), decimal_mark(["1,234.5"]), decimal_mark(["1,234", "7"])
    (',', '.', None)
    """
    votes = sum((_read(cell, ".") is not None) - (_read(cell, ",") is not None) for cell in cells)
    return None if votes == 0 else "." if votes > 0 else ","


def parse_number(text: str, decimal: str, *, certain: bool = False) -> float:
    """A cell's number. Unless the decimal mark is `certain`, `1,234` is never taken for a thousand.

    >>> parse_number("1.234,5", ","), parse_number("0.5", ","), parse_number("1,234", ".", certain=True)
    (1234.5, 0.5, 1234.0)
    """
    if decimal == "." and "_" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    other = "," if decimal == "." else "."
    number, other_number = _read(text, decimal), _read(text, other)
    if number is None:
        number = None if certain else other_number
    elif not certain and decimal not in text and other_number not in (None, number):
        raise Refusal(
            Cause.INVALID, f"{text[:60]!r} may be {other_number:g} or {number:g}; say which with --decimal"
        )
    if number is None:
        problem = f"{text[:60]!r} is not a number" if text.strip() else "the score is missing"
        raise Refusal(Cause.INVALID, problem)
    return number


def parse_numbers(value: object, parse: Callable[[str], float]) -> object:
    """Nested lists with their texts read as numbers. A text in brackets is a list, as databases print one.

    >>> parse_numbers([["1", 2.0], "[3, 4]", "[5. 6.]"], float)
    [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    """
    if isinstance(value, list):
        return [item if type(item) is float else parse_numbers(item, parse) for item in value]
    if isinstance(value, str):
        items = value[1:-1].replace(",", " ").split() if value.startswith("[") and value.endswith("]") else []
        return list(map(parse, items)) if len(items) > 1 else parse(value)
    return float(value) if isinstance(value, Decimal) else value


def parse_time(text: str) -> int | None:
    """Milliseconds since 1970, from themselves or from an ISO 8601 time (UTC unless it says otherwise).

    >>> [parse_time(text) for text in ("1500", "1970-01-01 00:00:01.5", "1970/01/02", "01/02/2024")]
    [1500, 1500, 86400000, None]
    """
    try:
        if ":" not in text and (number := _read(text, ".") or _read(text, ",")) is not None:
            return round(number)
        return milliseconds_of(datetime.fromisoformat(text.strip().replace("/", "-")))
    except (ValueError, OverflowError):
        return None


def milliseconds_of(moment: datetime) -> int:
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
