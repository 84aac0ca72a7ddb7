"""The Beam graphs that write a pass's shards and read them back. Each takes a PCollection."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.io.tfrecordio import WriteToTFRecord

from shardmill.model.rejections import Rejection
from shardmill.planning.shard_count import SplitSize
from shardmill.storage import locate
from shardmill.transforms import PrepareImages, Sample, ToExamples, ValidateShards, WriteShards
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import samples_of
from shardmill.transforms.stage import Stage, count_rows
from shardmill.transforms.write_shards import COMPRESSION_TYPES, WrittenShard
from shardmill.validation.process import Written
from shardmill.writing import adopt
from shardmill.writing.fitness import check_worker
from shardmill.writing.job import ShardPlan, WriteJob


def write_planned(job: WriteJob, validate: bool, shards: Any, stage: Stage) -> Any:
    """It is one chain with no branch, tag or side input: all that DaskRunner runs correctly."""
    return _summarized(shards | WriteShards.in_build(job, stage), stage, validate)


def validate_written(job: WriteJob, receipts: Any, stage: Stage) -> Any:
    return _summarized(receipts | "Shards" >> beam.Map(WrittenShard.of, job), stage, True)


def _summarized(written: Any, stage: Stage, validate: bool) -> Any:
    if validate:
        written |= ValidateShards.in_build(stage)
    return written | "Summarize" >> beam.Map(_summary)


def _summary(shard: Any) -> Written:
    return Written([shard.receipt], [shard.validation] if shard.validation else [])


def write_by_runner(
    job: WriteJob,
    validate: bool,
    sizes: Mapping[str, SplitSize],
    counts: Mapping[str, int],
    parts: Any,
    stage: Stage,
) -> Any:
    """Leaves sharding to the stock `WriteToTFRecord`. A count of 0 lets the runner choose.

    Only then is it known where each record lies, so the runner joins that with the entries.
    """
    prepared = (
        parts
        | "ReadPlan" >> beam.FlatMap(_samples, job, sizes)
        | PrepareImages.in_build(job.spec.image, stage)
    )
    files = [
        prepared
        | f"Only {split}" >> beam.Filter(_is_in, split)
        | f"ToExamples {split}" >> ToExamples()
        | f"Write {split}"
        >> WriteToTFRecord(
            (job.scratch / "runner" / split).path,
            num_shards=count,
            compression_type=COMPRESSION_TYPES[job.format.compression],
        )
        for split, count in counts.items()
    ] | "Files" >> beam.Flatten()
    places = files | "Locate" >> beam.FlatMap(_places, job).with_output_types(tuple[str, Any])
    entries = prepared | "Describe" >> beam.FlatMap(_entry).with_output_types(tuple[str, Any])
    placed = (
        (places, entries)
        | "Join" >> beam.CoGroupByKey()
        | "Place" >> beam.MapTuple(_placed).with_output_types(tuple[str, Any])
    )
    written = (
        (placed, files | "Empty too" >> beam.Map(_unplaced).with_output_types(tuple[str, Any]))
        | "All" >> beam.Flatten()
        | "ByFile" >> beam.GroupByKey()
        | "Adopt" >> beam.Map(_adopted, job)
    )
    rejected = (
        prepared
        | "Rejected" >> beam.Filter(lambda element: isinstance(element, Rejection))
        | "Gather" >> beam.BatchElements(10_000, 10_000)
        | "Note" >> beam.Map(lambda some: Written(ledger=adopt.ledger_of(some, job)))
    )
    return (_summarized(written, stage, validate), rejected) | "Summaries" >> beam.Flatten()


def _samples(plan: ShardPlan, job: WriteJob, sizes: Mapping[str, SplitSize]) -> Iterator[Sample]:
    with marked_failures():
        check_worker(plan, job.spec.image, job.format.pixel_recipe)
        yield from samples_of(plan.tables(), job.spec, sizes[plan.split])


def _is_in(element: Any, split: str) -> bool:
    return isinstance(element, Sample) and element.split == split


def _places(path: str, job: WriteJob) -> Iterator[tuple[str, Any]]:
    with marked_failures():
        yield from adopt.places_in(locate(path), job)


def _entry(element: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(element, Sample):
        yield element.id, adopt.describe(element.row, element.spec, element.decoded)


def _placed(_: str, found: Any) -> tuple[str, Any]:
    (place,), (described,) = found
    described.entry.offset, described.entry.length = place.offset, place.length
    return place.file.path, described


def _unplaced(path: str) -> tuple[str, Any]:
    return locate(path).path, None


def _adopted(group: tuple[str, Any], job: WriteJob) -> WrittenShard:
    path, described = group
    with marked_failures():
        receipt = adopt.adopt_shard(locate(path), filter(None, described), job)
    count_rows(receipt.metrics())
    return WrittenShard.of(receipt, job)
