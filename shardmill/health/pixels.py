"""The mean and deviation of the train images' pixels, as a reader decodes them.

The index has each image's sums from before it was encoded. JPEG changes those a little, mostly by
mixing the colours of neighbours. That change is measured on the first records, which are in random
order, and is taken to be the same for the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.health.parts import file_parts
from shardmill.imaging.decode import decode
from shardmill.imaging.sums import pixel_sums
from shardmill.model.splits import TRAIN
from shardmill.model.summaries import Summary
from shardmill.options import ImageOptions
from shardmill.processes.workers import Workers, report_progress
from shardmill.records.example import parse_example
from shardmill.records.features import ENCODED
from shardmill.records.framing import open_shard, read_records
from shardmill.storage import Location
from shardmill.versions.index import read_batches
from shardmill.versions.version import Version

# The sample ends at whichever of these it reaches first.
_SAMPLE_IMAGES, _SAMPLE_PIXELS = 1000, 50_000_000
_SUMMED = ["width", "height", "pixel_sums"]
_SAMPLED = [*_SUMMED, "sha256", "content_hash"]


class MeanAndStd(NamedTuple):
    mean: list[float] | None = None
    std: list[float] | None = None


@dataclass
class PixelSums(Summary):
    """The `pixel_sums` of some images, by their place in those, and the number of their pixels."""

    sums: dict[int, int] = field(default_factory=dict)
    pixels: int = 0


def mean_and_std(version: Version, workers: Workers) -> MeanAndStd:
    """Returns those of each channel, from 0 to 255, if there are train images."""
    image, shards = version.metadata.image, version.metadata.shards_of(TRAIN)
    files = [(version.index_file(shard), shard.records) for shard in shards]
    if image is None or not (rows := sum(records for _, records in files)):
        return MeanAndStd()
    totals = [workers.map_light("Adding up pixels", add_up, file_parts(files, workers), rows)]
    if image.encoding == "jpeg":
        sample = min(rows, _SAMPLE_IMAGES)
        totals.append(workers.map("Sampling pixels", change_by_encoding, [version], sample))
    each = sum(np.array([own.sums[n] / own.pixels for n in sorted(own.sums)]) for own in totals)
    means, squares = np.split(each, 2)
    stds = np.sqrt(np.maximum(squares - means**2, 0))
    return MeanAndStd(*([round(value, 3) for value in own.tolist()] for own in (means, stds)))


def add_up(files: Sequence[Location]) -> PixelSums:
    total = PixelSums()
    for batch in (b for file in files for b in read_batches(file, _SUMMED)):
        sums = np.frombuffer(b"".join(batch["pixel_sums"].to_pylist()), "<i8")
        pixels = np.asarray(batch["width"], int) @ np.asarray(batch["height"], int)
        total.merge(_summary(sums.reshape(len(batch), -1).sum(axis=0), int(pixels)))
        report_progress(len(batch))
    return total


def change_by_encoding(version: Version) -> PixelSums:
    """Returns the sums of the sample as it decodes, less those in the index."""
    metadata, total = version.metadata, PixelSums()
    assert metadata.image is not None
    options = ImageOptions(channels=metadata.image.channels, encoding="jpeg", max_pixels=1 << 29)
    for record, entry in islice(_train_records(version), _SAMPLE_IMAGES):
        before = after = entry["pixel_sums"]
        if entry["sha256"] != entry["content_hash"]:  # or it is stored as it came
            (image,) = parse_example(record)[metadata.features[ENCODED].key]
            after = pixel_sums(decode(image, options).pixels)
        change = np.frombuffer(after, "<i8") - np.frombuffer(before, "<i8")
        total.merge(_summary(change, entry["width"] * entry["height"]))
        report_progress(1)
        if total.pixels >= _SAMPLE_PIXELS:
            break
    return total


def _train_records(version: Version) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Yields the first records of each shard, with their entries."""
    for shard in version.metadata.shards_of(TRAIN):
        for batch in islice(read_batches(version.index_file(shard), _SAMPLED), 1):
            with open_shard(version.shard_file(shard.name), version.metadata.compression) as file:
                records = (record for _, record in read_records(file))
                yield from zip(records, batch[:_SAMPLE_IMAGES].to_pylist(), strict=False)


def _summary(sums: NDArray[np.int64], pixels: int) -> PixelSums:
    return PixelSums(dict(enumerate(sums.tolist())), pixels)
