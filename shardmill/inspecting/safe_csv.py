"""CSV whose text a spreadsheet does not run as a formula.

Such a cell gets an apostrophe before it. An empty column says that the file has those, so that a
build takes them off again, and leaves an apostrophe in anyone else's file alone.
"""

from __future__ import annotations

import csv
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

MANIFEST, MARK = "manifest.csv", "shardmill_escaped"

_FORMULA = re.compile(r"'*(\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r\n])")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)


def _escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescaped(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


@contextmanager
def writing_csv(path: str, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], None]]:
    """Gives a function that adds a row. The file is written once all of them are known."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as held:
        has_escapes = False

        def add_row(cells: Sequence[object]) -> None:
            nonlocal has_escapes
            texts = ["" if cell is None else str(cell) for cell in cells]
            safe = list(map(_escaped, texts))
            has_escapes |= safe != texts
            print(json.dumps(safe), file=held)

        add_row(header)
        yield add_row
        held.seek(0)
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                json.loads(line) + ["" if place else MARK] * has_escapes
                for place, line in enumerate(held)
            )
