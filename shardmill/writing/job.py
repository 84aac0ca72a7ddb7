"""What planning hands to whoever writes a shard."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from shardmill.records.planned import RecordSpec
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, stream_run
from shardmill.versions.metadata import ShardFormat
from shardmill.versions.work_folder import WorkFolder
from shardmill.writing.earlier import EarlierShard

_TABLE_BYTES = 1 << 20


@dataclass(frozen=True)
class ShardPlan:
    """One shard to write: the rows of `runs` that lie in `keys`. Its split has `split_rows`.

    It goes into the work folder, unless it has a `file` of its own.
    """

    name: str
    split: str
    runs: list[SortedRun]
    keys: KeyRange
    split_rows: int
    file: Location | None = None

    def tables(self) -> Iterator[pa.Table]:
        """Streams its rows, in order."""
        for run in self.runs:
            batches = stream_run(run, self.keys)
            # A run's own batches are small, and each costs the same for few rows as for many.
            for first in batches:
                more = islice(batches, _TABLE_BYTES // max(first.get_total_buffer_size(), 1))
                yield pa.Table.from_batches([pa.concat_batches([first, *more])])


@dataclass(frozen=True)
class WriteJob:
    """What every shard of one pass shares.

    Attributes:
        scratch: For files that no later build reads.
        earlier: The shard that each number in the planned rows stands for.
        reject_budget: Rejections left before the build must fail; None to go on regardless.
        notes_decoded: Whether receipts name the rows that were decoded.
    """

    work: WorkFolder
    scratch: Location
    spec: RecordSpec
    format: ShardFormat
    earlier: Mapping[int, EarlierShard] = field(default_factory=dict)
    reject_budget: int | None = None
    notes_decoded: bool = False
