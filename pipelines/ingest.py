"""The Beam graphs that write a pass's shards and read them back."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.tfrecordio import WriteToTFRecord

from shardmill.planning.shard_count import SplitSize
from shardmill.transforms import Sample, ToExamples
from shardmill.transforms.prepare_images import PrepareJobImages
from shardmill.transforms.read_manifest import ReadPlan
from shardmill.transforms.validate_shards import ValidateShards
from shardmill.transforms.write_shards import COMPRESSION_TYPES, WritePlannedShards
from shardmill.validation.verdict import Expectations
from shardmill.versions.tasks import Job, ShardPlan
from shardmill.writing.adopt import OUTCOMES, PART
from shardmill.writing.record import describe


def write_planned(
    pipeline: Any, job: Job, shards: Sequence[ShardPlan], expected: Expectations | None
) -> Any:
    """Writes each planned shard and, given what is `expected`, reads it back.

    It is one chain with no branch, tag or side input, which is all that DaskRunner runs correctly.
    Results come back as files in the attempt's folder.
    """
    written = pipeline | "Shards" >> beam.Create(shards) | "WriteShards" >> WritePlannedShards(job)
    return written if expected is None else written | "Validate" >> ValidateShards(job, expected)


def write_by_runner(
    pipeline: Any,
    job: Job,
    shards: Sequence[ShardPlan],
    sizes: Mapping[str, SplitSize],
    shard_counts: Mapping[str, int],
) -> None:
    """Leaves sharding to the stock `WriteToTFRecord`. A count of 0 lets the runner choose."""
    folder = job.attempt.runner_folder
    prepared = (
        pipeline
        | "ReadManifest" >> ReadPlan(job, shards, sizes)
        | "PrepareImages" >> PrepareJobImages(job)
    )
    for split, count in shard_counts.items():
        _ = (
            prepared
            | f"Only {split}" >> beam.Filter(_is_in, split)
            | f"ToExamples {split}" >> ToExamples()
            | f"Write {split}"
            >> WriteToTFRecord(
                (folder / split).path,
                file_name_suffix=PART,
                num_shards=count,
                compression_type=COMPRESSION_TYPES[job.origin.compression],
            )
        )
    _ = (
        prepared
        | "Outcomes" >> beam.Map(_outcome)
        | "Write outcomes" >> WriteToTFRecord((folder / "all").path, file_name_suffix=OUTCOMES)
    )


def validate_written(pipeline: Any, job: Job, names: Sequence[str], expected: Expectations) -> Any:
    """Reads back shards that are complete already."""
    return pipeline | "Shards" >> beam.Create(names) | "Validate" >> ValidateShards(job, expected)


def _is_in(element: Any, split: str) -> bool:
    return isinstance(element, Sample) and element.split == split


def _outcome(element: Any) -> bytes:
    """Returns a row's rejection, or its entry and problems, as the driver reads them."""
    if isinstance(element, Sample):
        decoded = element.decoded
        facts, mask_hash = (decoded.image.facts, decoded.mask_hash) if decoded else (None, b"")
        element = describe(element.row, element.spec, facts, mask_hash)
    return pickle.dumps(element)
