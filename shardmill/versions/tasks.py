"""What the planner hands to whoever writes a shard: a descriptor, and a file of tasks."""

from __future__ import annotations

import hashlib
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from shardmill.model.pickling import pickled_by_position
from shardmill.options import ImageOptions
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.storage import Location
from shardmill.versions.attempt import Attempt, Origin
from shardmill.versions.entry import Entry
from shardmill.versions.metadata import ShardInfo

# A batch is about a tenth of a second of work: long enough that sending it costs little, short
# enough that no core waits long for the last one.
BATCH_WEIGHT = 2_000_000
_WEIGHT_OF_A_ROW = 5_000


def weigher(options: ImageOptions) -> Callable[[PlannedRow], int]:
    """Returns what judges a row's work, and the memory that it takes, by its bytes."""
    # Encoding a large stored image is work too, however small its source.
    least = _WEIGHT_OF_A_ROW + math.prod(options.target or (0,)) // 3
    return lambda row: least + row.size + row.column_bytes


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
class Batch:
    """Consecutive tasks of a shard. They stay pickled on their way from the plan to a decoder.

    Attributes:
        images: How many of the rows have an image to store.
        remote: Whether the first lies in an object store.
    """

    pickled: bytes
    rows: int
    images: int
    remote: bool

    @staticmethod
    def of(tasks: list[Task]) -> Batch:
        images = sum([task.row.image is not None and not task.drop for task in tasks])
        return Batch(pickle.dumps(tasks), len(tasks), images, tasks[0].row.is_remote)

    def tasks(self) -> list[Task]:
        tasks: list[Task] = pickle.loads(self.pickled)
        return tasks


@dataclass(frozen=True)
class ShardPlan:
    """One shard to write. Its batches lie in the attempt's `plan_file`.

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

    def batches(self, plan: ShardPlan) -> Iterator[Batch]:
        if not (left := plan.rows):
            return
        with self.attempt.plan_file(plan.name).open() as file:
            while left:
                batch: Batch = pickle.load(file)
                left -= batch.rows
                yield batch

    def tasks(self, plan: ShardPlan) -> Iterator[Task]:
        for batch in self.batches(plan):
            yield from batch.tasks()


class ShardDigest:
    """Stands for a shard's content, from what is known without its pixels."""

    def __init__(self, spec: RecordSpec, origin: Origin) -> None:
        settings = (spec.schema.to_json(), origin.pixel_recipe, origin.compression)
        self._hash = hashlib.sha256(ascii(settings).encode())

    @staticmethod
    def part(row: PlannedRow, entry: Entry) -> bytes:
        """Returns what stands for one record."""
        content = entry.facts.content_hash if entry.facts else b""
        return row.record_digest() + content + entry.mask_hash

    def add(self, parts: bytes | bytearray) -> None:
        self._hash.update(parts)

    def find_twin(self, donors: Iterable[Donor]) -> Donor | None:
        """Returns a donor that holds exactly the records added so far."""
        return next((donor for donor in donors if donor.shard.digest == str(self)), None)

    def __str__(self) -> str:
        return self._hash.hexdigest()
