"""Names with wildcards: `*` is any text, and `?` any character."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?]")
_END = "\0"  # marks both ends of a name, so that `*-1` is not even tried on `cam-17`


def exactness(pattern: str | None) -> int:
    return 0 if pattern is None else 1 if _WILDCARD.search(pattern) else 2


class Patterns:
    """Finds those that fit a name without trying them all. `None` fits every name, and also none.

    >>> Patterns(["cam-7", "cam-*", "*-8", None]).fitting("cam-7")
    [None, 'cam-7', 'cam-*']
    """

    def __init__(self, patterns: Iterable[str | None]) -> None:
        distinct = dict.fromkeys(patterns)
        self._everything: list[str | None] = [None] * (None in distinct)
        self._exact = {name for name in distinct if exactness(name) == 2}
        pieces = {p: _WILDCARD.split(_END + p + _END) for p in distinct if p and p not in self._exact}
        # A name that fits has each of the pattern's pieces in it, so the rarest one is enough to find it by.
        counts = Counter(piece for each in pieces.values() for piece in each)
        self._by_piece: defaultdict[str, list[str]] = defaultdict(list)
        for pattern, each in pieces.items():
            self._by_piece[min(each, key=lambda piece: (counts[piece], -len(piece)))].append(pattern)
        self._lengths = set(map(len, self._by_piece))

    def fitting(self, name: str | None) -> list[str | None]:
        if not name:
            return self._everything
        text = _END + name + _END
        pieces = {text[start : start + size] for size in self._lengths for start in range(len(text))}
        candidates = (pattern for piece in pieces for pattern in self._by_piece.get(piece, ()))
        return [*self._everything, *self._exact & {name}, *(p for p in candidates if _fits(p, name))]


def _fits(pattern: str, name: str) -> bool:
    # A bracket stays a bracket: keys have them more often than overrides want a set of characters.
    return pattern == name or fnmatchcase(name, pattern.replace("[", "[[]"))
