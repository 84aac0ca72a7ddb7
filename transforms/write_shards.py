"""`WriteShards`: Beam's TFRecord sink, opened once for each shard whose rows are known."""

from __future__ import annotations

import io
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.tfrecordio import WriteToTFRecord
from apache_beam.transforms.window import GlobalWindows

from shardmill.model.errors import UsageError
from shardmill.model.hashes import shard_number
from shardmill.model.rejections import Rejection
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.shard_count import shard_count
from shardmill.processes.crew import Crew, join_crew
from shardmill.storage import Location, locate
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import Sample, options_for, prepare_samples
from shardmill.transforms.to_examples import to_example
from shardmill.versions import layout
from shardmill.versions.tasks import Job, ShardPlan
from shardmill.writing.fitness import check_worker
from shardmill.writing.relay import Baton, Relay
from shardmill.writing.shard import Append, write_shard

_OPTIONS = {*ImageOptions.declarations(), "shards", "shard_mb", "compression", "workers"}
_NO_SHARD = ""  # the key of rows that were rejected before they had one

COMPRESSION_TYPES = {"none": CompressionTypes.UNCOMPRESSED, "gzip": CompressionTypes.GZIP}


@dataclass(frozen=True)
class WrittenShard:
    """A shard that is complete."""

    path: str
    split: str
    records: int


class WriteShards(WriteToTFRecord):
    """Writes `Sample`s into `folder`, as the same shards that `shardmill.build` would write.

    Takes the image options of `shardmill.build`, and `shards`, `shard_mb`, `compression` and
    `workers`. Give it the output of `ReadManifest`: rows are grouped by shard first and decoded
    after, so that no pixel passes through a shuffle. Its output is a `WrittenShard` for each file,
    and every `Rejection`. It writes shards alone, with no validation, index or versions.
    """

    def __init__(self, folder: Any, **options: Any) -> None:
        self._folder = locate(folder)
        self._options = options_for("WriteShards", options, _OPTIONS)
        # The sink only ever opens local files; `Location.writing` moves each into place.
        compression = COMPRESSION_TYPES[self._options.shards.compression]
        super().__init__("/unused", compression_type=compression)

    def expand(self, samples: Any) -> Any:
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


class WritePlannedShards(WriteShards):
    """`WriteShards` for a build, whose rows lie grouped in plan files. It outputs shard names."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.attempt.version_folder, compression=job.origin.compression)
        self._job = job

    def expand(self, plans: Any) -> Any:
        return plans | "Write" >> beam.ParDo(_WritePlanned(self._sink, self._job))


@contextmanager
def _opened(sink: Any, path: str) -> Iterator[Append]:
    handle = sink.open(path)

    def append(records: Iterable[bytes]) -> None:
        # A file gets one write, since each has to win the interpreter's lock back. A compressor
        # gets each record alone, since its output may depend on how its input is cut.
        target = io.BytesIO() if sink.compression_type == CompressionTypes.UNCOMPRESSED else handle
        for record in records:
            sink.write_encoded_record(target, record)
        if target is not handle:
            handle.write(target.getvalue())

    try:
        yield append
    finally:
        sink.close(handle)


class _WritePlanned(beam.DoFn):
    """In the driver, whose one bundle has every shard, each begins as the last is finished."""

    def __init__(self, sink: Any, job: Job) -> None:
        self._sink, self._job = sink, job

    def start_bundle(self) -> None:
        self._relay = Relay[str]()

    def process(self, plan: ShardPlan) -> Iterator[str]:
        with marked_failures(), join_crew(self._job.crew, self._job.workers) as crew:
            if crew.in_driver:
                yield from self._relay.start(partial(self._write, plan, crew))
                return
            check_worker(plan, self._job)
            self._write(plan, crew, Baton())
        yield plan.name

    def finish_bundle(self) -> Iterator[Any]:
        with marked_failures():
            yield from map(GlobalWindows.windowed_value, self._relay.finish())

    def teardown(self) -> None:
        if hasattr(self, "_relay"):  # a bundle that failed was never finished
            self._relay.abandon()

    def _write(self, plan: ShardPlan, crew: Crew, baton: Baton) -> str:
        write_shard(plan, self._job, partial(_opened, self._sink), crew, baton)
        return plan.name


def _keyed(element: Any, options: BuildOptions) -> tuple[str, Any]:
    if isinstance(element, Rejection):
        return _NO_SHARD, element
    if not isinstance(element, Sample):
        raise UsageError(
            f"WriteShards takes the samples of ReadManifest, not {type(element).__name__}. "
            "After ToExamples, use Beam's own WriteToTFRecord."
        )
    spec = element.spec if element.is_ready else element.spec_with(options.image)
    count = shard_count(element.split_size, spec.image, options.shards)
    number = shard_number(element.key, count)
    return layout.shard_name(element.split, number, count, options.shards.compression), element


class _WriteSamples(beam.DoFn):
    def __init__(self, sink: Any, folder: Location, options: BuildOptions) -> None:
        self._sink, self._folder, self._options = sink, folder, options
        self._crew = uuid.uuid4().hex

    def process(self, group: tuple[str, Iterable[Any]]) -> Iterator[Any]:
        name, elements = group
        if name == _NO_SHARD:
            yield from elements
            return
        samples = sorted(elements, key=attrgetter("key"))
        file, rejections = self._folder / name, []
        with (
            join_crew(self._crew, self._options.run.workers) as crew,
            file.writing() as path,
            _opened(self._sink, path) as append,
        ):
            for element in prepare_samples(samples, self._options.image, crew):
                if isinstance(element, Rejection):
                    rejections.append(element)
                else:
                    append(to_example(element))
        yield WrittenShard(file.path, samples[0].split, len(samples) - len(rejections))
        yield from rejections
