"""A build's rejections and annotation problems, however many there are."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.annotations import Problem
from shardmill.model.rejections import Rejection
from shardmill.model.summaries import Summary
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.scratch_database import externally_sorted
from shardmill.versions import layout

_LINES_IN_A_FILE = 100_000


def as_line(item: Rejection | Problem) -> dict[str, Any]:
    """Returns the JSON object of a rejection or a problem."""
    if isinstance(item, Problem):
        return {"id": item.id, "problem": str(item.problem), "detail": item.detail}
    return {"id": item.id, "row": item.row, "reason": str(item.reason), "detail": item.detail}


def line_digest(line: dict[str, Any]) -> int:
    """Leaves out the row and the detail, which change when a manifest is sorted or moved."""
    essence = ascii((line["id"], line.get("reason") or line["problem"])).encode()
    return int.from_bytes(hashlib.sha256(essence).digest())


def most_common(counts: Counter[str]) -> dict[str, int]:
    """Ties go by name, so that the order does not depend on which part finished first."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


@dataclass
class Ledger(Summary):
    """Counts the lines that lie in `files`. The digests are sums of `line_digest`."""

    rejections: Counter[str] = field(default_factory=Counter)
    problems: Counter[str] = field(default_factory=Counter)
    rejections_digest: int = 0
    problems_digest: int = 0
    files: list[Location] = field(default_factory=list)

    @property
    def rejected(self) -> int:
        return self.rejections.total()

    def plus(self, *others: Ledger) -> Ledger:
        total = Ledger()
        for ledger in (self, *others):
            total.merge(ledger)
        return total

    def lines(self, having: str) -> Iterator[bytes]:
        """Streams the lines with a `reason`, or those with a `problem`, in no order."""
        for file in self.files:
            lines = file.read_bytes().splitlines(keepends=True)
            yield from (line for line in lines if having in json.loads(line))

    def rejected_rows(self) -> Iterator[Rejection]:
        return map(Rejection.from_line, map(json.loads, self.lines("reason")))

    def write(self, folder: Location, workers: Workers) -> None:
        """Writes a version's two files: the rejections by row, and the problems by id."""
        lines = self.rejected + self.problems.total()
        workers.map("Listing the rejections", write_ledger, [(self, folder)], lines)


def write_ledger(part: tuple[Ledger, Location]) -> int:
    ledger, folder = part
    by_row = ((json.loads(line)["row"], line) for line in ledger.lines("reason"))
    by_text = ((0, line) for line in ledger.lines("problem"))
    for name, lines in ((layout.REJECTS, by_row), (layout.PROBLEMS, by_text)):
        with (folder / name).writing() as path, open(path, "wb") as file:
            for line in externally_sorted(lines):
                file.write(line)
                report_progress(1)
    return ledger.rejected


class LedgerWriter:
    """Keeps the rejections and problems of one part in files under `folder`."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._lines: list[str] = []
        self._ledger = Ledger()

    def add(self, item: Rejection | Problem) -> None:
        line, ledger = as_line(item), self._ledger
        if isinstance(item, Rejection):
            ledger.rejections[line["reason"]] += 1
            ledger.rejections_digest += line_digest(line)
        else:
            ledger.problems[line["problem"]] += 1
            ledger.problems_digest += line_digest(line)
        # In ASCII, so that any file name survives and `cat` is safe.
        self._lines.append(json.dumps(line) + "\n")
        if len(self._lines) >= _LINES_IN_A_FILE:
            self.finish()

    def finish(self) -> Ledger:
        """Returns the ledger of all that was added."""
        if self._lines:
            file = self._folder / f"{len(self._ledger.files):05d}.jsonl"
            with file.writing(durable=False) as path, open(path, "w", encoding="ascii") as text:
                text.writelines(self._lines)
            self._ledger.files.append(file)
            self._lines = []
        return self._ledger
