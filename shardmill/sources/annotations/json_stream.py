"""Streams the lists of one huge JSON object, an item at a time.

The standard decoder parses each item whole. On COCO's polygons that is several times as fast as a
parser that reports every number as an event, and it takes the `NaN` that Python's exports hold.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

MAX_ITEM = 64_000_000  # characters

_CHUNK = 1 << 18
_MARGIN = 64  # a number this near the end of what has been read may be cut short
_SPACE = re.compile(r"\s*")
_decode = json.JSONDecoder().raw_decode


class BadJson(Exception):
    """The text says what is wrong, and on which line."""


class TrailingText(BadJson):
    """The object is whole, and more follows it, as in JSON Lines."""


def list_items(text: TextIO) -> Iterator[tuple[str, Any]]:
    """Yields each item of each list in the object, after the list's key. Raises `BadJson`."""
    cursor = _Cursor(text)
    for _ in cursor.members("{", "}"):
        key = cursor.value()
        cursor.take(":")
        if cursor.peek() == "[":
            yield from ((str(key), cursor.value()) for _ in cursor.members("[", "]"))
        else:
            cursor.value()
    if cursor.peek():
        raise TrailingText(str(cursor.fault("More text follows the object")))


class _Cursor:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._held = ""
        self._at = 0
        self._lines = 0  # before what is held

    def peek(self) -> str:
        """Returns the next character that is no space, or nothing at the end."""
        while True:
            spaces = _SPACE.match(self._held, self._at)
            self._at = spaces.end() if spaces else self._at
            if self._at < len(self._held) or not self._read_more():
                return self._held[self._at : self._at + 1]

    def take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self.fault(f"Expecting {' or '.join(map(repr, expected))}")
        self._at += 1
        return found

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of a list or an object, for the caller to read it."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take(",", closing) == ",":
            yield

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._held, self._at)
            except json.JSONDecodeError as error:
                too_long = len(self._held) - self._at > MAX_ITEM
                if too_long or not self._read_more():
                    limit = f", or an item has over {MAX_ITEM:,} characters" if too_long else ""
                    raise self.fault(error.msg.removesuffix(" at") + limit, error.pos) from None
            except (RecursionError, ValueError):
                raise self.fault("A value is nested too deeply or has too many digits") from None
            else:
                if end + _MARGIN < len(self._held) or not self._read_more():
                    self._at = end
                    return value

    def fault(self, cause: str, at: int | None = None) -> BadJson:
        line = self._lines + self._held.count("\n", 0, self._at if at is None else at) + 1
        return BadJson(f"{cause} on line {line:,}")

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long item is parsed again only a few times."""
        more = self._text.read(max(_CHUNK, len(self._held) - self._at))
        if more:
            self._lines += self._held.count("\n", 0, self._at)
            self._held, self._at = self._held[self._at :] + more, 0
        return bool(more)
