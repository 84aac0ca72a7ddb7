"""Poor images: those that lie beyond a fixed bound, and far from the rest of their dataset too."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.health.parts import file_parts
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.scratch_database import externally_sorted
from shardmill.versions import layout
from shardmill.versions.index import read_batches
from shardmill.versions.version import Version

Values = NDArray[np.intp]


class Bound(NamedTuple):
    """A poor image's measure is below `fixed`, and below this `share` of its dataset's median."""

    fixed: int
    share: float


ISSUES = {
    "blurry": Bound(62, 0.66),
    "dark": Bound(105, 0.5),
    "bright": Bound(92, 0.6),
    "flat": Bound(80, 0.45),
    "odd_shape": Bound(85, 0.5),
}
# It is also so many standard deviations of the logarithm below. Those are taken from the better
# half of the images, which no number of poor ones can spread.
_DEVIATIONS = 2.5
_ONE_DEVIATION_ABOVE = 0.84
_COLUMNS = ("brightness", "darkest", "lightest", "sharpness", "source_width", "source_height")


def find_poor_images(version: Version, workers: Workers, folder: Location) -> dict[str, int]:
    """Writes `quality.jsonl`. Returns how many `images` it lists, and how many with each issue."""
    if version.metadata.image is None:
        return {}
    files = [(version.index_file(shard), shard.records) for shard in version.metadata.shards]
    rows, parts, title = version.metadata.written, file_parts(files, workers), "Finding poor images"
    run = workers.map_light
    counts = run(title, count_measures, parts, rows)
    limits = {issue: limit_of(counts[issue], ISSUES[issue]) for issue in counts}
    found = run(title, partial(list_poor, limits, folder), list(enumerate(parts)), rows)
    lists = [folder / str(number) for number in range(len(parts))]
    lines = sum(found.get(issue, 0) for issue in ISSUES)
    run(title, partial(write_list, version.folder / layout.QUALITY), [lists], lines)
    return {name: found.get(name, 0) for name in ("images", *ISSUES)}


def limit_of(counts: Mapping[int, int], bound: Bound) -> float:
    """Returns the measure below which an image is poor, from how often each value occurs."""
    values = sorted(counts)
    below = np.cumsum([counts[value] for value in values])
    places = below.searchsorted(np.multiply(below[-1], (0.5, _ONE_DEVIATION_ABOVE)))
    median, above = (max(values[place], 1) for place in places)
    return float(min(bound.fixed, median * min(bound.share, (median / above) ** _DEVIATIONS)))


def count_measures(files: Sequence[Location]) -> dict[str, Counter[int]]:
    counts: dict[str, Counter[int]] = {}
    for _, measures in _measures(files, _COLUMNS):
        for issue, values in measures.items():
            seen, times = (column.tolist() for column in np.unique_counts(values))
            counts.setdefault(issue, Counter()).update(dict(zip(seen, times, strict=True)))
    return counts


def list_poor(
    limits: Mapping[str, float], folder: Location, part: tuple[int, Sequence[Location]]
) -> dict[str, int]:
    number, files = part
    counts = dict.fromkeys(("images", *ISSUES), 0)
    with (folder / str(number)).writing(durable=False) as path, open(path, "w") as text:
        for batch, measures in _measures(files, ("id", *_COLUMNS)):
            poor = {issue: values < limits[issue] for issue, values in measures.items()}
            poor["flat"] &= ~poor["dark"] & ~poor["bright"]  # which say why it is
            counts["images"] += int(np.any(list(poor.values()), axis=0).sum())
            for issue, wanted in poor.items():
                counts[issue] += int(wanted.sum())
                ids, values = batch["id"].filter(wanted).to_pylist(), measures[issue][wanted]
                for id, value in zip(ids, values.tolist(), strict=True):
                    score = max(round(1 - value / limits[issue], 3), 0.001)
                    print(json.dumps({"id": id, "issue": issue, "score": score}), file=text)
    return counts


def write_list(target: Location, lists: Sequence[Location]) -> int:
    """Joins the parts' lists, with the worst image first."""
    lines = (line for file in lists for line in file.read_bytes().splitlines(keepends=True))
    ranked = ((round(-1000 * json.loads(line)["score"]), line) for line in lines)
    with target.writing() as path, open(path, "wb") as file:
        for line in externally_sorted(ranked):
            file.write(line)
            report_progress(1)
    return len(lists)


def _measures(
    files: Sequence[Location], columns: Sequence[str]
) -> Iterator[tuple[pa.RecordBatch, dict[str, Values]]]:
    """Yields some entries, and for each issue what is low in an image that has it."""
    for batch in (batch for file in files for batch in read_batches(file, columns)):
        mean, darkest, lightest, sharpness, width, height = (
            np.asarray(batch[c], int) for c in _COLUMNS
        )
        measures = {
            "blurry": sharpness,
            "dark": lightest,  # so that something well lit on black is not
            "bright": 255 - (3 * mean + darkest) // 4,
            "flat": lightest - darkest,
            "odd_shape": 255 * np.minimum(width, height) // np.maximum(width, height),
        }
        yield batch, measures
        report_progress(len(batch))
