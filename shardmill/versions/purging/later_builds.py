"""Keeping purged ids out of what a later build writes. Planning leaves out their rows."""

from __future__ import annotations

import json
from functools import partial

from shardmill.model.annotations import Fault, Problem
from shardmill.model.rejections import Reason, Rejection
from shardmill.processes.workers import Workers, dealt, with_progress
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.ledger import Ledger, LedgerWriter
from shardmill.versions.output import Output
from shardmill.versions.past import purged_ids
from shardmill.versions.purged_ids import PurgedIds


def share_purged(output: Output, scratch: Location) -> Location | None:
    """Returns a file of the purged ids' hashes that every worker sees; None if there are none."""
    if not (purged := purged_ids(output)):
        return None
    (scratch / layout.PURGED).write_bytes(purged.to_bytes())
    return scratch / layout.PURGED


def without_purged(
    ledger: Ledger, purged: Location | None, workers: Workers, folder: Location
) -> Ledger:
    """Returns the ledger of a source, which may have rejected a purged row before planning."""
    if purged is None:
        return ledger
    lines, files = ledger.rejected + ledger.problems.total(), list(enumerate(ledger.files))
    parts = dealt(files, workers.parts_for(lines, 100_000))
    return workers.map("Leaving out purged rows", partial(copy_lines, purged, folder), parts, lines)


def copy_lines(hashes: Location, folder: Location, files: list[tuple[int, Location]]) -> Ledger:
    purged, ledger = PurgedIds.read(hashes), LedgerWriter(folder / f"{files[0][0]:06d}")
    texts = (text for _, file in files for text in file.read_bytes().splitlines())
    for line in with_progress(map(json.loads, texts)):
        row_id, detail = line["id"], purged.hidden_in(line["detail"])
        if "problem" in line:
            if row_id not in purged:
                ledger.add(Problem(row_id, Fault(line["problem"]), detail))
        elif row_id in purged:
            ledger.add(purged.rejection(row_id, line["row"]))
        else:
            ledger.add(Rejection(row_id, line["row"], Reason(line["reason"]), detail))
    return ledger.finish()
