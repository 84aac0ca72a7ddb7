"""What the cells of one column show about its type, gathered in any order."""

from __future__ import annotations

import ctypes
import math
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from shardmill.model.summaries import Summary
from shardmill.records.features import DType
from shardmill.sources.tables import cells

PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]{1,30})?")
FEW = 3  # so many distinct words among numbers look like slips, and more like a column of text


class CellKind(StrEnum):
    INT = "int"
    FLOAT = "float"
    TRUTH = "truth"
    TEXT = "text"


def _loses_digits(value: float) -> bool:
    stored = ctypes.c_float(value).value
    if stored == value or float(f"{stored:.6g}") == value:
        return False
    return all(float(f"{stored:.{digits}g}") != value for digits in (7, 8, 9))


@dataclass
class Reading:
    """What a column holds if its decimal mark is a point, or else a comma."""

    comma: bool
    forced: DType | None
    kinds: set[CellKind] = field(default_factory=set)
    lossy: Any = 0  # the largest int or float that float32 would change
    misfit: tuple[int, str] | None = None  # the first cell that contradicts `forced`

    def see(self, value: Any, row: int) -> None:
        number = value
        if isinstance(value, str):
            if value.lower() in cells.TRUTH:
                self.kinds.add(CellKind.TRUTH)
                return
            is_code = not self.forced and cells.is_code(value)
            number = None if is_code else cells.number(value, comma=self.comma)
        kind = self._kind(number)
        if kind is not CellKind.TEXT and abs(number) > self.lossy and _loses_digits(number):
            self.lossy = abs(number)
        if kind is CellKind.TEXT or (kind is CellKind.FLOAT and self.forced == "int64"):
            self.misfit = self.misfit or (row, str(value)[:60])
        self.kinds.add(kind)

    def _kind(self, number: Any) -> CellKind:
        if not isinstance(number, int | float):
            return CellKind.TEXT
        if isinstance(number, int) or (self.forced == "int64" and number.is_integer()):
            if -(2**63) <= number < 2**63:
                return CellKind.INT
            if self.forced != "float" or abs(number) > 1e38:
                return CellKind.TEXT
        # Beyond float32, such as the hash 12e345.
        too_large = math.isfinite(number) and abs(number) > 3.4e38
        return CellKind.TEXT if too_large else CellKind.FLOAT

    @property
    def fits(self) -> bool:
        return self.misfit is None


@dataclass
class ColumnEvidence(Summary):
    """The evidence about one column, which does not depend on the order of its cells."""

    readings: list[Reading] = field(default_factory=list)
    filled: int = 0
    has_lists: bool = False
    has_written_lists: bool = False
    has_scalars: bool = False
    has_commas: bool = False
    has_points: bool = False
    has_not_available: bool = False
    has_numbers: bool = False
    odd: set[str] = field(default_factory=set)  # what is no number, up to one more than FEW
    is_text: bool = False  # and no later cell can change that

    def __post_init__(self) -> None:
        self.seen: set[str] = set()  # cells that need no second look; no part of the summary
        self.forced = self.readings[0].forced if self.readings else None

    def merge(self, other: Self) -> None:
        readings = self.readings[:]
        for own, theirs in zip(readings, other.readings, strict=True):
            own.kinds |= theirs.kinds
            own.lossy = max(own.lossy, theirs.lossy)
            own.misfit = min(filter(None, (own.misfit, theirs.misfit)), default=None)
        super().merge(other)
        self.readings, self.odd = readings, set(sorted(self.odd)[: FEW + 1])

    def see(self, value: Any, row: int) -> None:
        if self._is_more_of_the_same(value):
            return
        items = [value]
        if isinstance(value, list | tuple):
            self.has_lists, items = True, list(value)
        elif not isinstance(value, str):
            self.has_scalars = True
        elif value.strip().lower() in cells.NOT_AVAILABLE:
            self.has_not_available = True
            return
        elif (written := cells.written_list(value.strip())) is not None:
            self.has_written_lists, items = True, cells.typed(written)
        else:
            self.has_scalars = True
        for item in items:
            if self.forced and isinstance(item, bytes):
                item = item.decode("utf-8", "replace")
            if isinstance(item, str):
                item = item.strip()
                self.has_commas = self.has_commas or "," in item
                self.has_points = self.has_points or "." in item
            for reading in self.readings:
                if reading.misfit is None:
                    reading.see(item, row)
            if not isinstance(item, str | bytes) or (
                isinstance(item, str) and cells.is_number(item)
            ):
                self.has_numbers = True
            elif len(self.odd) <= FEW and (
                isinstance(item, bytes) or item.lower() not in cells.TRUTH
            ):
                self.odd.add(cells.text_of(item)[:200])
        self.is_text = self.has_scalars and len(self.odd) > FEW and self.forced in (None, "bytes")

    def _is_more_of_the_same(self, value: Any) -> bool:
        """A shortcut for plain numbers, which most cells are, once the like has been seen."""
        if not (self.has_scalars and self.has_numbers) or self.forced:
            return False
        live = [reading for reading in self.readings if reading.misfit is None]
        if type(value) is str:
            plain = PLAIN_NUMBER.fullmatch(value)
            if not plain or (plain[1] and not (self.has_points and live and not live[-1].comma)):
                return False
            value = float(value) if plain[1] else int(value)
        elif type(value) not in (int, float) or not -1e18 < value < 1e18:
            return False
        kind = CellKind.INT if type(value) is int else CellKind.FLOAT
        for reading in live:
            reading.kinds.add(kind)
            if abs(value) > reading.lossy and _loses_digits(value):
                reading.lossy = abs(value)
        return True

    def fitting(self, *, among_commas: bool = False) -> list[Reading]:
        """Returns the readings that hold every cell. `among_commas` tells of the other columns."""
        # Without a comma anywhere, 192.168.100.200 and 1 200 are no numbers in thousands.
        first = self.readings[0]
        credible = self.has_commas or (among_commas and (first.fits or not self.has_points))
        if first.fits and not self.has_commas and not (among_commas and self.has_points):
            return [first]
        return [r for r in self.readings if r.fits and (r is first or credible)]
