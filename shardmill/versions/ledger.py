"""A build's rejections and annotation problems, however many there are."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardmill.model.annotations import Problem
from shardmill.model.rejections import Rejection
from shardmill.storage import Location
from shardmill.storage.spool import Spool
from shardmill.versions import layout
from shardmill.versions.sidecars import write_lines


def as_line(item: Rejection | Problem) -> dict[str, Any]:
    """Returns the JSON object of a rejection or a problem."""
    if isinstance(item, Problem):
        return {"id": item.id, "problem": str(item.problem), "detail": item.detail}
    return {"id": item.id, "row": item.row, "reason": str(item.reason), "detail": item.detail}


class Ledger:
    """Counts what it is given, and keeps the lines in temporary files until `close`."""

    def __init__(self) -> None:
        self.rejections: Counter[str] = Counter()
        self.problems: Counter[str] = Counter()
        self.rejected = 0
        self._rejections, self._problems = Spool(), Spool()
        self._sum = 0

    def add(self, item: Rejection | Problem) -> None:
        self.add_line(as_line(item))

    def add_line(self, line: dict[str, Any]) -> None:
        encoded = json.dumps(line).encode()
        if "reason" in line:
            self.rejections[line["reason"]] += 1
            self.rejected += 1
            self._rejections.add(line["row"].to_bytes(8, "big") + encoded, encoded)
        else:
            self.problems[line["problem"]] += 1
            self._problems.add(encoded, encoded)
        # Not the row or the detail, which change when a manifest is sorted or moved.
        essence = ascii((line["id"], line.get("reason") or line["problem"])).encode()
        self._sum += int.from_bytes(hashlib.sha256(essence).digest(), "big")

    def digest(self) -> bytes:
        """Returns bytes that stand for all that was added, in whatever order."""
        return b"%x" % self._sum

    def rejection_lines(self) -> Iterator[dict[str, Any]]:
        """Yields the rejections in the order of their rows."""
        return (json.loads(line) for _, line in self._rejections)

    def write(self, folder: Location) -> None:
        write_lines(folder / layout.REJECTS, self.rejection_lines())
        write_lines(folder / layout.PROBLEMS, (json.loads(line) for _, line in self._problems))

    def close(self) -> None:
        self._rejections.close()
        self._problems.close()
