"""`WriteShards`: Beam's TFRecord sink, opened once for each shard whose rows are known."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.tfrecordio import WriteToTFRecord

from shardmill.imaging.recipe import pixel_recipe
from shardmill.model.errors import UsageError
from shardmill.model.hashes import shard_number
from shardmill.model.rejections import Rejection
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.shard_count import shard_count
from shardmill.processes.pools import PoolsKey
from shardmill.storage import Location, locate
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.sorted_runs import KeyRange
from shardmill.transforms.sample import Sample, options_for, sample_batches
from shardmill.transforms.stage import PooledDoFn, Stage, count_rows
from shardmill.validation.expectations import Expectations, ShardValidation
from shardmill.validation.process import expectations_of
from shardmill.versions import layout
from shardmill.versions.metadata import ShardFormat
from shardmill.versions.work_folder import Receipt, WorkFolder
from shardmill.writing.fitness import check_worker
from shardmill.writing.job import ShardPlan, WriteJob
from shardmill.writing.shard import Turns, write_shard
from shardmill.writing.stretches import Sink

_LOG = logging.getLogger("shardmill")
_OPTIONS = {*ImageOptions.declarations(), "shards", "shard_mb", "compression", "workers"}
_NO_SHARD = ""  # the key of rows that were rejected before they had one

COMPRESSION_TYPES = {"none": CompressionTypes.UNCOMPRESSED, "gzip": CompressionTypes.GZIP}


@dataclass(frozen=True)
class WrittenShard:
    """A shard that is complete. Programs may rely on its first three fields."""

    path: str
    split: str
    records: int
    receipt: Receipt | None = field(default=None, compare=False, repr=False)
    expected: Expectations | None = field(default=None, compare=False, repr=False)
    validation: ShardValidation | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(receipt: Receipt, job: WriteJob, file: Location | None = None) -> WrittenShard:
        shard, expected = receipt.shard, expectations_of(job.spec, job.format.compression)
        path = (file or job.work.shard_file(shard.name)).path
        return WrittenShard(path, shard.split, shard.records, receipt, expected)


class WriteShards(WriteToTFRecord):
    """Writes `Sample`s into `folder`, as the same shards that `shardmill.build` would write.

    Takes the image options of `shardmill.build`, and `shards`, `shard_mb`, `compression` and
    `workers`. Give it the output of `ReadManifest`: rows are grouped by shard first and decoded
    after, so that no pixel passes through a shuffle. Its output is a `WrittenShard` for each file,
    and every `Rejection`. It writes shards alone, with no index or versions.
    """

    def __init__(self, folder: Any, **options: Any) -> None:
        self._folder = locate(folder)
        self._options = options_for("WriteShards", options, _OPTIONS)
        # The sink only ever opens local files; `Location.writing` moves each into place.
        compression = COMPRESSION_TYPES[self._options.shards.compression]
        super().__init__("/unused", compression_type=compression)
        self._planned: _WritePlanned | None = None

    @classmethod
    def in_build(cls, job: WriteJob, stage: Stage) -> WriteShards:
        """Returns one that takes `ShardPlan`s, whose rows lie grouped in sorted runs already."""
        transform = cls(job.work.version_folder, compression=job.format.compression)
        transform._planned = _WritePlanned(transform._sink, job, stage)
        return transform

    def expand(self, samples: Any) -> Any:
        if self._planned is not None:
            return samples | "Write" >> beam.ParDo(self._planned)
        names = (child.name for child in self._folder.children())
        if old := sorted(filter(layout.looks_like_shard, names)):
            raise UsageError(
                f"{self._folder} holds shards already, such as {old[0]}, and readers would mix "
                "them with the new ones. Give WriteShards a folder without any."
            )
        return (
            samples
            | "KeyByShard" >> beam.Map(_keyed, self._options).with_output_types(tuple[str, Any])
            | "GroupRows" >> beam.GroupByKey()
            | "Write" >> beam.ParDo(_WriteSamples(self._sink, self._folder, self._options))
        )


@contextmanager
def _opened(sink: Any, path: str) -> Iterator[Sink]:
    handle = sink.open(path)

    def append(records: Iterable[bytes]) -> None:
        framed: list[bytes] = []
        collector = SimpleNamespace(write=framed.append)
        for record in records:
            sink.write_encoded_record(collector, record)
        # A file gets one write, since each has to win the interpreter's lock back. A compressor
        # gets each record alone, since its output may depend on how its input is cut.
        is_plain = sink.compression_type == CompressionTypes.UNCOMPRESSED
        for piece in [b"".join(framed)] if is_plain else framed:
            handle.write(piece)

    try:
        yield Sink(append, handle.write)
    finally:
        sink.close(handle)


class _Write(PooledDoFn):
    """Writes each shard in a thread, so that the next can begin as the last is finished."""

    def __init__(self, sink: Any, stage: Stage) -> None:
        super().__init__(stage)
        self.open_sink = partial(_opened, sink)

    def write(self, element: Any) -> list[WrittenShard | Rejection]:
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()
        self.turns = Turns()

    def at_once(self) -> int:
        return 2

    def next_to_pass_on(self, futures: list[Future[Any]]) -> int:
        """Either of two shards may get the first turn at the decoders."""
        return futures.index(wait(futures, return_when=FIRST_COMPLETED).done.pop())

    def start(self, element: Any) -> Future[Any]:
        future = Future[Any]()

        def run() -> None:
            try:
                future.set_result(self.write(element))
            except BaseException as error:  # noqa: BLE001 - raised by whoever takes the result
                future.set_exception(error)

        # A daemon, or an interrupted command would wait at its exit for storage that has stalled.
        threading.Thread(target=run, daemon=True).start()
        return future

    def outputs(self, element: Any, future: Future[Any]) -> Iterator[Any]:
        for output in future.result():
            if isinstance(output, WrittenShard) and output.receipt:
                count_rows(output.receipt.metrics())
            yield output

    def abandon(self, futures: list[Future[Any]]) -> None:
        self.turns.cancelled = True
        wait(futures)


class _WritePlanned(_Write):
    def __init__(self, sink: Any, job: WriteJob, stage: Stage) -> None:
        super().__init__(sink, stage)
        self._job = job

    def write(self, element: ShardPlan) -> list[WrittenShard | Rejection]:
        if not self.pools.in_driver:
            check_worker(element, self._job.spec.image, self._job.format.pixel_recipe)
        receipt = write_shard(element, self._job, self.open_sink, self.pools, self.turns)
        return [WrittenShard.of(receipt, self._job)]


def _keyed(element: Any, options: BuildOptions) -> tuple[str, Any]:
    if isinstance(element, Rejection):
        return _NO_SHARD, element
    if not isinstance(element, Sample):
        raise UsageError(
            f"WriteShards takes the samples of ReadManifest, not {type(element).__name__}. "
            "After ToExamples, use Beam's own WriteToTFRecord."
        )
    count = shard_count(element.split_size, element.spec_with(options.image).image, options.shards)
    number = shard_number(element.key, count)
    return layout.shard_name(element.split, number, count, options.shards.compression), element


class _WriteSamples(_Write):
    def __init__(self, sink: Any, folder: Location, options: BuildOptions) -> None:
        super().__init__(sink, Stage(PoolsKey(options.run.workers)))
        self._folder, self._options = folder, options

    def start(self, element: tuple[str, Iterable[Any]]) -> Future[Any]:
        return super().start((element[0], list(element[1])))  # a group is read in Beam's thread

    def write(self, element: tuple[str, list[Any]]) -> list[WrittenShard | Rejection]:
        name, samples = element
        if name == _NO_SHARD:
            return samples
        samples.sort(key=lambda sample: (sample.key, sample.id))
        image, compression = self._options.image, self._options.shards.compression
        spec = samples[0].spec_with(image)
        format = ShardFormat.of(spec.schema, pixel_recipe(spec.image), compression)
        plan = ShardPlan(name, samples[0].split, [], KeyRange(), len(samples), self._folder / name)
        with scratch_folder() as scratch:
            job = WriteJob(WorkFolder(locate(scratch)), locate(scratch), spec, format)
            batches = sample_batches(samples, image)
            receipt = write_shard(plan, job, self.open_sink, self.pools, self.turns, batches)
            for line in receipt.ledger.lines("problem"):
                _LOG.warning("An annotation was left out or mended: %s", line.decode().strip())
            return [WrittenShard.of(receipt, job, plan.file), *receipt.ledger.rejected_rows()]
