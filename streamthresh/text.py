"""Text for people to read."""


def printable(text: str, limit: int = 400) -> str:
    r"""Users' text, made harmless to a terminal and short enough for a line.

    >>> print(printable("café\x1b[2J"), printable("gate-1234", limit=6))
    café\x1b[2J gate-…
    """
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    return f"'{printable(text, limit=60)}'"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "pair"), counted(2000, "pair")
    ('1 pair', '2,000 pairs')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
