"""Numbers, times and names, as people read them."""

import math

import numpy as np

from streamthresh.text import printable
from streamthresh.updates import Bounded, Measured, StreamId


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def percent(rate: float | None) -> str:
    """
    >>> [percent(rate) for rate in (0.12345, 0.0123, 0.0000123, 0.99987, 0)]
    ['12.3%', '1.23%', '0.0012%', '99.99%', '0%']
    """
    if rate is None:
        return "unknown"
    if (rest := min(rate, 1 - rate)) < 1e-12:
        return f"{abs(rate):.0%}"
    if rate > 0.5:
        return f"{rate:.{max(1, -2 - math.floor(math.log10(rest)))}%}"
    return f"{rate:.{1 if rate >= 0.09995 else max(2, -1 - math.floor(math.log10(rate)))}%}"


def range_of(rate: Bounded) -> str:
    """In whole hundredths of a percent, since further digits of a bound mean nothing.

    >>> range_of(Bounded(0.02, 0.0000003, 0.04501))
    '0% to 4.51%'
    """
    return f"{percent(math.floor(rate.low * 1e4) / 1e4)} to {percent(math.ceil(rate.high * 1e4) / 1e4)}"


def measured_rates(measured: Measured) -> str:
    """Empty if the reviews show none."""
    rates = {"FMR": measured.fmr, "FNMR": measured.fnmr, "precision": measured.precision}
    return ", ".join(
        f"{name} {percent(rate.value)} ({range_of(rate)})" for name, rate in rates.items() if rate
    )


def utc(ms: int) -> str:
    """
    >>> utc(1798200000999)
    '2026-12-25 12:00:00 UTC'
    """
    return str(np.datetime64(ms // 1000, "s")).replace("T", " ") + " UTC"


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (4.2, 150, 90_000)]
    ['4s', '2m', '1d']
    """
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"


def stream_name(stream: StreamId) -> str:
    return " \N{MIDDLE DOT} ".join(printable(part, 80) for part in stream if part is not None)
