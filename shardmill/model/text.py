"""Wording shared by messages: counts, sizes, suggestions, and users' text made safe to print."""

from __future__ import annotations

import difflib
import reprlib
from collections.abc import Iterable

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxdict = 12


def printable(text: str) -> str:
    """Returns `text` with control characters escaped, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Returns "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def byte_size(number: float) -> str:
    """Returns a size in decimal units, such as "12.3 MB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:,.{0 if unit == 'bytes' else 1}f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def listing(names: Iterable[str], most: int = 8, total: int | None = None) -> str:
    """Returns the first few of `names`, and how many more there are: in `total`, if it is given."""
    names = list(names)
    others = (total or len(names)) - most
    return ", ".join(names[:most]) + (f" and {others:,} more" if others > 0 else "")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns " Did you mean 'x'?" for the nearest known word, or nothing if none is near."""
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def shown(value: object) -> str:
    """Returns a value's `repr` for a message, cut short however long or deep it is."""
    return _SHORT.repr(value)
