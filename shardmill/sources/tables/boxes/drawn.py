"""The boxes of one image as a labelling tool's file has them, and what could not be read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.annotations import Box, Fault, Objects, Problem
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Row
from shardmill.sources.tables.boxes.values import class_name
from shardmill.sources.tables.table import Cells, Claim, Table

DRAWN = "objects"  # the column of a table that holds a `Drawn`


@dataclass
class Drawn:
    boxes: list[Box] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None

    def add(self, label: object, corners: Sequence[float], **flags: Any) -> None:
        """Raises `ValueError` for a box that has no class."""
        if not (name := class_name(label)):
            raise ValueError("it has no class")
        xmin, ymin, xmax, ymax = corners
        self.boxes.append(Box(name, xmin, ymin, xmax, ymax, **flags))

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """Notes an object whose values are missing, or are not what its format has there."""
        try:
            yield
        except ValueError as error:
            self.malformed.append(f"{place}: {error}")
        except KeyError as error:
            self.malformed.append(f"{place}: it has no {error}")
        except (TypeError, AttributeError, IndexError):
            self.malformed.append(f"{place}: its values are not laid out as the format has them")

    def check(self) -> None:
        """Raises `Rejected` rather than make a negative of an image that has objects."""
        if self.malformed and not self.boxes:
            raise Rejected(Reason.BAD_ANNOTATION, self.malformed[0])

    def fill(self, row: Row) -> list[Problem]:
        self.check()
        row.objects = Objects(tuple(self.boxes), self.size)
        return [Problem(row.id, Fault.MALFORMED, detail) for detail in self.malformed]


def by_line(text: str, name: str, parse: Callable[[list[str], Drawn], None]) -> Drawn:
    """Reads a text file that has an object on each line."""
    drawn = Drawn()
    for number, line in enumerate(text.splitlines(), 1):
        if (fields := line.strip(" \t\x1a\0").split()) and not line.startswith("#"):
            with drawn.reading(f"{name} line {number}"):
                parse(fields, drawn)
    return drawn


def _fill(record: Cells, row: Row) -> list[Problem]:
    drawn: Drawn = record.get(DRAWN) or Drawn()
    return drawn.fill(row)


def claim_drawn(table: Table) -> Claim | None:
    """Returns the claim of a table whose format has read the boxes itself."""
    is_drawn = any(isinstance(cell, Drawn) for cell in table.values(DRAWN))
    return Claim(frozenset({DRAWN}), _fill) if is_drawn else None
