import json
from collections import Counter
from typing import NamedTuple

import pytest

from shardmill.health.duplicates import Scope, find_copies
from shardmill.storage import locate
from shardmill.storage.sorted_runs import KeyRange, read_range
from shardmill.versions.index import write_entries
from tests.health.workers import Apart
from tests.imaging.conftest import prepare, saved, scene, turned_file  # noqa: F401


class Found(NamedTuple):
    lines: list
    counts: dict
    drops: dict
    copies: object
    text: str


@pytest.fixture(scope="session")
def find(tmp_path_factory):
    """Searches entries that lie in so many index files."""

    def run(entries, dedupe="off", files=2, workers=None, seed=0, similar="off"):
        folder, index = locate(str(tmp_path_factory.mktemp("search"))), []
        for number in range(files):
            write_entries(file := folder / f"{number}.parquet", own := entries[number::files])
            index.append((file, len(own)))
        target = folder / "duplicates.jsonl"
        scope = Scope.of(similar, Counter(entry.split for entry in entries))
        copies = find_copies(
            index, dedupe, seed, workers or Apart(), folder / "runs", target, scope
        )
        table, text = read_range(copies.drops, KeyRange()), target.read_bytes().decode()
        drops = {row["id"]: row["kept"] for row in (table.to_pylist() if table else [])}
        return Found(list(map(json.loads, text.splitlines())), copies.counts, drops, copies, text)

    return run
