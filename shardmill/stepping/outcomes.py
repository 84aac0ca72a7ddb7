"""What a step made of each row, apart from the pixels, which are in the records.

A version keeps these outcomes, and so does a work folder. A row that is as it was then needs no
call, even if it has no record or several.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from shardmill.model.annotations import Box
from shardmill.model.errors import DataError
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.index import read_table, write_parquet

_TEXT_IN_A_FILE = 32 << 20
_BESIDE_THE_TEXT = 150  # bytes of a line's other values


@dataclass
class Made:
    """One example.

    Attributes:
        fingerprint: Of its pixels and its mask, by which its record is found.
        size: What its image would take as a JPEG, roughly.
        rejected: The reason and the detail, if it cannot be stored.
    """

    id: str
    labels: Sequence[str | int | float]
    boxes: Sequence[Box]
    columns: dict[str, Any]
    has_mask: bool
    fingerprint: str = ""
    size: int = 0
    rejected: tuple[str, str] | None = None


@dataclass
class StepOutcome:
    """A row's examples, and the code and detail of each problem with the source's boxes."""

    examples: list[Made] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)

    def to_text(self) -> str:
        return json.dumps([[vars(made) for made in self.examples], self.problems], default=_tagged)

    @staticmethod
    def from_text(text: str) -> StepOutcome:
        examples, problems = json.loads(text, object_hook=_untagged)
        return StepOutcome([Made(**made) for made in examples], problems)


def _tagged(value: Box | bytes) -> dict[str, Any]:
    """No column's name is empty, so no other object has that key."""
    if isinstance(value, bytes):
        return {"": value.hex()}
    own = ((f.name, getattr(value, f.name), f.default) for f in fields(value))
    return {"": {name: held for name, held, default in own if held is not default}}


def _untagged(stored: dict[str, Any]) -> Any:
    if (value := stored.get("")) is None:
        return stored
    if isinstance(value, str):
        return bytes.fromhex(value)
    return Box(**{name: _frozen(held) for name, held in value.items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class OutcomeLine(NamedTuple):
    """An `outcome` as text, with the `given_hash` of its row and what identifies its files."""

    id: str
    given: bytes
    fingerprint: str
    content: bytes
    outcome: str

    @property
    def size(self) -> int:
        return len(self.outcome) + _BESIDE_THE_TEXT


_TYPES = (pa.string(), pa.binary(), pa.string(), pa.binary(), pa.large_string())
COLUMNS = list(OutcomeLine._fields)
_SCHEMA = pa.schema(zip(COLUMNS, _TYPES, strict=True))


def table_of(lines: Iterable[OutcomeLine]) -> pa.Table:
    return pa.Table.from_pylist([line._asdict() for line in lines], _SCHEMA)


def lines_of(table: pa.Table | None) -> list[OutcomeLine]:
    return [] if table is None else list(map(OutcomeLine, *(table[c].to_pylist() for c in COLUMNS)))


def outcome_files(folder: Location, recipe: str = "") -> list[Location]:
    """Returns those of a version's folder that this recipe made; by default, any."""
    names = sorted(child.name for child in (folder / layout.STEP).children())
    own = (name for name in names if name.startswith(recipe) and not name.startswith("."))
    return [folder / layout.STEP / name for name in own]


def related_ids(ids: set[str], file: Location) -> set[str]:
    """Returns the ids of each row and its examples, where one of them is among `ids`."""
    found = set[str]()
    with suppress(DataError):  # a purge deletes a file that is damaged
        for line in lines_of(read_table(file)):
            own = {line.id, *(made.id for made in StepOutcome.from_text(line.outcome).examples)}
            if not own.isdisjoint(ids):
                found |= own
    return found


def write_outcomes(folder: Location, recipe: str, number: int, table: pa.Table) -> None:
    file = folder / layout.STEP / f"{recipe}-{number:05d}.parquet"
    write_parquet(file, table.select(COLUMNS).cast(_SCHEMA).combine_chunks(), "zstd")


def keep_outcomes(
    runs: list[SortedRun], size: int, recipe: str, folder: Location, workers: Workers
) -> None:
    """Writes the outcomes into a version's folder, in files that depend on nothing else."""
    parts = list(enumerate(KeyRange().cut(math.ceil(size / _TEXT_IN_A_FILE)))) if size else []
    function, rows = partial(keep_range, runs, recipe, folder), sum(run.rows for run in runs)
    workers.map("Keeping the step's outcomes", function, parts, rows)


def keep_range(
    runs: list[SortedRun], recipe: str, folder: Location, part: tuple[int, KeyRange]
) -> int:
    number, keys = part
    if (table := read_range(runs, keys)) is None:
        return 0
    write_outcomes(folder, recipe, number, table.sort_by([(KEY, "ascending"), ("id", "ascending")]))
    report_progress(len(table))
    return len(table)
