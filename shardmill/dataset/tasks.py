"""What the planner hands to whoever writes a shard: a descriptor, and a file of tasks."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shardmill.dataset.attempt import Attempt, Origin
from shardmill.dataset.entry import Entry
from shardmill.dataset.metadata import ShardInfo
from shardmill.pickling import pickled_by_position
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.storage import Location


@dataclass(frozen=True)
class Donor:
    """A complete shard of the last version, or of an earlier attempt."""

    file: Location
    shard: ShardInfo
    origin: Origin
    published: bool


@pickled_by_position
@dataclass(slots=True)
class Task:
    """A row to write.

    Attributes:
        known: The entry of an earlier build that decoded this very image.
        donor: Which of the shard plan's donors holds the stored image. None if none does.
        drop: Whether `--dedupe` leaves the row out. Only its entry is kept.
    """

    row: PlannedRow
    known: Entry | None = None
    donor: int | None = None
    drop: bool = False

    @property
    def needs_decoding(self) -> bool:
        return self.donor is None and not self.drop


@dataclass(frozen=True)
class ShardPlan:
    """One shard to write. Its tasks lie in the attempt's `plan_file`.

    Attributes:
        donors: The earlier shards that hold some of its images.
        twin_possible: Whether one donor holds all that it reuses, and nothing else.
        fresh_in_split: How many rows of the whole split need decoding.
    """

    name: str
    split: str
    rows: int
    donors: tuple[Donor, ...] = ()
    twin_possible: bool = False
    fresh_in_split: int = 0


@dataclass(frozen=True)
class Job:
    """What every shard of one pass shares. It is small, and travels to the runner's workers.

    Attributes:
        workers: Decoder processes on each machine; None for every usable core.
        reject_budget: Rejections left before the build must fail; None to go on regardless.
        crew: Names the driver's processes, for DoFns that run in the driver.
    """

    attempt: Attempt
    spec: RecordSpec
    origin: Origin
    workers: int | None
    reject_budget: int | None
    crew: str

    def tasks(self, plan: ShardPlan) -> Iterator[Task]:
        if not plan.rows:
            return
        with self.attempt.plan_file(plan.name).open() as file:
            for _ in range(plan.rows):
                yield pickle.load(file)


class ShardDigest:
    """Stands for a shard's content, from what is known without its pixels."""

    def __init__(self, spec: RecordSpec, origin: Origin) -> None:
        settings = (spec.schema.to_json(), origin.pixel_recipe, origin.compression)
        self._hash = hashlib.sha256(ascii(settings).encode())

    def add(self, row: PlannedRow, entry: Entry) -> None:
        content = entry.facts.content_hash if entry.facts else b""
        self._hash.update(row.record_digest() + content + entry.mask_hash)

    def find_twin(self, donors: Iterable[Donor]) -> Donor | None:
        """Returns a donor that holds exactly the records added so far."""
        return next((donor for donor in donors if donor.shard.digest == str(self)), None)

    def __str__(self) -> str:
        return self._hash.hexdigest()
