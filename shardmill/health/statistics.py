"""The statistics of `dataset.json`, from counts that workers make of the index files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.health.parts import file_parts
from shardmill.model.splits import split_order
from shardmill.model.summaries import Summary
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.versions.index import read_table
from shardmill.versions.version import Version

TINY_SIDE = 32  # an image with a shorter side than this, in its source, is tiny
_BOX_SIZES = ("small", "medium", "large")
_BOX_AREAS = (32**2, 96**2)  # COCO's bounds between those, here in stored pixels

# Each bin runs from its edge up to the next one. The last has no end.
_EDGES: dict[str, Sequence[float]] = {
    "shorter_side": (0, TINY_SIDE, 64, 128, 256, 384, 512, 768, 1024, 2048, 4096),
    "aspect_ratio": (0, 0.5, 0.7, 0.85, 0.97, 1.03, 1.2, 1.4, 1.6, 2),
    "per_image": (0, 1, 2, 3, 5, 10, 20, 50, 100),
    "side": (0, 4, 8, 16, 32, 64, 96, 128, 256, 512),
}
_TARGET_BINS = 10
_COMMON_SIZES = 5
_MOST_SIZES = 10_000  # in a summary
_SOURCE_SIDES = ("source_width", "source_height")
_AS_THEY_ARE = (*_SOURCE_SIDES, "width", "height", "orientation", "blank")


class Described(NamedTuple):
    """`height` and `width` are the sides that all stored images share, else None."""

    statistics: dict[str, Any]
    height: int | None
    width: int | None


@dataclass
class IndexCounts(Summary):
    """How often each value occurs: of class names by split, and of `numbers` by what they measure.

    `sizes` is None once there are too many to carry, as their number may grow with the rows.
    """

    classes: dict[str, Counter[str]] = field(default_factory=dict)
    unlabelled: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    boxes: dict[str, Counter[str]] = field(default_factory=dict)
    numbers: dict[str, Counter[int]] = field(default_factory=dict)
    sizes: Counter[int] | None = field(default_factory=Counter)

    def merge(self, other: Self) -> None:
        complete = self.sizes is not None and other.sizes is not None
        super().merge(other)
        if not complete or len(self.sizes or ()) > _MOST_SIZES:
            self.sizes = None


def summarize(version: Version, workers: Workers) -> Described:
    """Returns the statistics that docs/report.md describes. No shard is read."""
    metadata, image = version.metadata, version.metadata.image
    files = [(version.index_file(shard), shard.records) for shard in metadata.shards]
    title, rows = "Counting", sum(records for _, records in files)
    whole = [[file for file, records in files if records]]
    regression, detect = metadata.features.label_kind == "float", metadata.task == "detect"
    columns = [] if regression else ["labels"]
    columns += [*_AS_THEY_ARE, "source_format"] if image else []
    columns += ["box_sizes"] if detect else []
    run = workers.map_light
    counts = run(title, partial(count_entries, columns), file_parts(files, workers), rows)
    found: dict[str, Any] = {}
    if regression:
        found |= run(title, describe_targets, whole, rows)
    else:
        ids = metadata.label_map.ids
        splits = sorted({shard.split for shard in metadata.shards}, key=split_order)
        classes = {split: counts.classes.get(split, Counter()).items() for split in splits}
        found["classes"] = {
            split: dict(sorted(own, key=lambda item: (ids.get(item[0], -1), item[0])))
            for split, own in classes.items()
        }
        found["unlabelled"] = {split: counts.unlabelled[split] for split in splits}
    if counts.formats:
        found |= _sources(counts, counts.sizes or run(title, common_sizes, whole, rows))
    if detect:
        found["boxes"] = {
            "count": sum(sizes.total() for sizes in counts.boxes.values()),
            "by_class": {
                name: {size: sizes[size] for size in _BOX_SIZES}
                for name, sizes in sorted(counts.boxes.items())
            },
            **_histograms(counts, "per_image", "side"),
        }
    if image and image.height and image.width:
        return Described(found, image.height, image.width)
    sides = (counts.numbers.get(side, Counter()) for side in ("height", "width"))
    return Described(found, *(min(seen) if len(seen) == 1 else None for seen in sides))


def count_entries(columns: Sequence[str], files: Sequence[Location]) -> IndexCounts:
    """Counts what these columns of the files tell."""
    total = IndexCounts()
    for table in _tables(files, ["split", *columns]):
        counts, split = IndexCounts(), table["split"][0].as_py()
        measures = {name: np.asarray(table[name], int) for name in _AS_THEY_ARE if name in columns}
        if "labels" in columns:
            counts.classes[split] = _counts(pc.list_flatten(table["labels"]))
            counts.unlabelled[split] = _counts(pc.list_value_length(table["labels"]))[0]
        if "source_format" in columns:
            counts.formats, counts.sizes = _counts(table["source_format"]), _sizes(table)
            width, height = (measures[side] for side in _SOURCE_SIDES)
            measures |= {"shorter_side": np.minimum(width, height), "aspect_ratio": width / height}
        if "box_sizes" in columns:
            lengths = np.asarray(pc.list_value_length(table["box_sizes"]))
            pixels = np.repeat(measures["width"] * measures["height"], lengths)
            # Rounded, or float32 would put a box of exactly 32x32 on either side of its bound.
            areas = np.round(np.asarray(pc.list_flatten(table["box_sizes"]), float) * pixels, 1)
            measures |= {"per_image": lengths, "side": np.sqrt(areas)}
            labels, sizes = pc.list_flatten(table["labels"]), np.digitize(areas, _BOX_AREAS)
            for number, size in enumerate(_BOX_SIZES if len(areas) else ()):
                for name, boxes in _counts(labels.filter(sizes == number)).items():
                    counts.boxes.setdefault(name, Counter())[size] = boxes
        for name, values in measures.items():
            counts.numbers[name] = (
                _bins(_EDGES[name], values) if name in _EDGES else _counts(values)
            )
        total.merge(counts)
    return total


def common_sizes(files: Sequence[Location]) -> dict[int, int]:
    """Returns the commonest source sizes of all the files, however many they have."""
    sizes: Counter[int] = Counter()
    for table in _tables(files, _SOURCE_SIDES):
        sizes.update(_sizes(table))
    return _ranked(sizes, _COMMON_SIZES)


def describe_targets(files: Sequence[Location]) -> dict[str, Any]:
    """Takes all files at once: the bins, and the last digits of a sum, depend on every value."""
    texts = (pc.list_flatten(table["labels"]).to_pylist() for table in _tables(files, ["labels"]))
    values = np.concatenate([np.zeros(0), *(np.array(text, float) for text in texts)])
    values = values[np.isfinite(values)]
    if not values.size:
        return {}
    spread = {name: float(getattr(values, name)()) for name in ("min", "max", "mean", "std")}
    edges = np.unique(np.linspace(spread["min"], spread["max"], _TARGET_BINS, False)).tolist()
    return {"target": {**spread, "histogram": _histogram(edges, _bins(edges, values))}}


def _tables(files: Sequence[Location], columns: Sequence[str]) -> Iterator[pa.Table]:
    for file in files:
        yield (table := read_table(file, columns))
        report_progress(table.num_rows)


def _counts(values: Any) -> Counter[Any]:
    found = pc.value_counts(values)
    return Counter(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))


def _bins(edges: Sequence[float], values: Any) -> Counter[int]:
    return _counts(np.searchsorted(edges[1:], values, side="right"))


def _sizes(table: pa.Table) -> Counter[int]:
    width, height = (np.asarray(table[side], np.int64) for side in _SOURCE_SIDES)
    return _counts(width << 32 | height)


def _ranked(counts: dict[Any, int], most: int | None = None) -> dict[Any, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most])


def _histogram(edges: Sequence[float], bins: Counter[int]) -> list[dict[str, Any]]:
    bounds = enumerate(pairwise([*edges, None]))
    return [{"from": start, "below": end, "count": bins[n]} for n, (start, end) in bounds]


def _histograms(counts: IndexCounts, *names: str) -> dict[str, Any]:
    return {name: _histogram(_EDGES[name], counts.numbers.get(name, Counter())) for name in names}


def _sources(counts: IndexCounts, sizes: dict[int, int]) -> dict[str, Any]:
    numbers, common = counts.numbers, _ranked(sizes, _COMMON_SIZES)
    sources = {
        "formats": _ranked(counts.formats),
        "width": _spread(numbers["source_width"]),
        "height": _spread(numbers["source_height"]),
        "common_sizes": {f"{size >> 32}x{size & 0xFFFFFFFF}": n for size, n in common.items()},
        **_histograms(counts, "shorter_side", "aspect_ratio"),
        "turned_upright": sum(n for turn, n in numbers["orientation"].items() if turn > 1),
    }
    return {"sources": sources, "blank": numbers["blank"][1], "tiny": numbers["shorter_side"][0]}


def _spread(counts: Counter[int]) -> dict[str, int]:
    values = sorted(counts)
    middle = np.searchsorted(np.cumsum([counts[value] for value in values]), counts.total() / 2)
    return {"min": values[0], "median": values[middle], "max": values[-1]}
