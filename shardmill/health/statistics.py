"""The statistics of `dataset.json`, counted from the index one shard at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.model.splits import split_order
from shardmill.versions.version import Version

TINY_SIDE = 32  # an image with a shorter side than this, in its source, is tiny
BOX_SIZES = ("small", "medium", "large")
_BOX_AREAS = (32**2, 96**2)  # COCO's bounds between those, here in stored pixels

# Each bin runs from its edge up to the next one. The last has no end.
_SIDES = (0, 32, 64, 128, 256, 384, 512, 768, 1024, 2048, 4096)
_ASPECTS = (0, 0.5, 0.7, 0.85, 0.97, 1.03, 1.2, 1.4, 1.6, 2)
_BOXES_IN_IMAGE = (0, 1, 2, 3, 5, 10, 20, 50, 100)
_BOX_SIDES = (0, 4, 8, 16, 32, 64, 96, 128, 256, 512)
_TARGET_BINS = 10
_COMMON_SIZES = 5


def summarize(version: Version) -> dict[str, Any]:
    """Returns the statistics that docs/report.md describes. No shard is read."""
    metadata = version.metadata
    counters: list[_Classes | _Targets | _Sources | _Boxes] = []
    counters.append(_Targets() if metadata.features.label_kind == "float" else _Classes(version))
    if metadata.image is not None:
        counters.append(_Sources())
    if metadata.task == "detect":
        counters.append(_Boxes())
    columns = sorted({name for counter in counters for name in counter.columns})
    for shard, table in zip(metadata.shards, version.tables(columns), strict=True):
        if table.num_rows:
            for counter in counters:
                counter.add(shard.split, table)
    return {key: value for counter in counters for key, value in counter.result().items()}


def _counts(values: Any) -> dict[Any, int]:
    found = pc.value_counts(values)
    return dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True))


def _lengths(lists: Any) -> NDArray[np.int64]:
    return np.asarray(pc.list_value_length(lists), np.int64)


class _Histogram:
    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = edges
        self._counts = np.zeros(len(edges), np.int64)

    def add(self, values: NDArray[Any]) -> None:
        bins = np.searchsorted(self._edges[1:], values, side="right")
        self._counts += np.bincount(bins, minlength=len(self._edges))

    def result(self) -> list[dict[str, Any]]:
        bounds = pairwise([*self._edges, None])
        return [
            {"from": start, "below": end, "count": count}
            for (start, end), count in zip(bounds, self._counts.tolist(), strict=True)
        ]


class _Classes:
    columns: tuple[str, ...] = ("labels",)

    def __init__(self, version: Version) -> None:
        self._ids = version.metadata.label_map.ids
        self._classes: dict[str, Counter[str]] = {
            s.split: Counter() for s in version.metadata.shards
        }
        self._unlabelled = dict.fromkeys(self._classes, 0)

    def add(self, split: str, table: pa.Table) -> None:
        self._classes[split].update(_counts(pc.list_flatten(table["labels"])))
        self._unlabelled[split] += int((_lengths(table["labels"]) == 0).sum())

    def result(self) -> dict[str, Any]:
        splits = sorted(self._classes, key=split_order)

        def by_id(counts: Counter[str]) -> dict[str, int]:
            return {n: counts[n] for n in sorted(counts, key=lambda n: (self._ids.get(n, -1), n))}

        return {
            "classes": {split: by_id(self._classes[split]) for split in splits},
            "unlabelled": {split: self._unlabelled[split] for split in splits},
        }


class _Targets:
    """Keeps eight bytes for a record, because the bins depend on the range of them all."""

    columns: tuple[str, ...] = ("labels",)

    def __init__(self) -> None:
        self._parts = [np.zeros(0)]

    def add(self, split: str, table: pa.Table) -> None:
        self._parts.append(np.array(pc.list_flatten(table["labels"]).to_pylist(), np.float64))

    def result(self) -> dict[str, Any]:
        values = np.concatenate(self._parts)
        values = values[np.isfinite(values)]
        if not values.size:
            return {}
        least, most = float(values.min()), float(values.max())
        edges = np.linspace(least, most, _TARGET_BINS, endpoint=False)
        histogram = _Histogram(np.unique(edges).tolist())
        histogram.add(values)
        spread = {
            "min": least,
            "max": most,
            "mean": float(values.mean()),
            "std": float(values.std()),
        }
        return {"target": {**spread, "histogram": histogram.result()}}


class _Sources:
    columns: tuple[str, ...] = (
        *("source_width", "source_height", "source_format", "orientation", "blank"),
    )

    def __init__(self) -> None:
        self._formats: Counter[str] = Counter()
        self._sizes: Counter[int] = Counter()  # by width << 32 | height
        self._sides, self._aspects = _Histogram(_SIDES), _Histogram(_ASPECTS)
        self._blank = self._tiny = self._turned = 0

    def add(self, split: str, table: pa.Table) -> None:
        width = np.asarray(table["source_width"], np.int64)
        height = np.asarray(table["source_height"], np.int64)
        sizes, counts = np.unique(width << 32 | height, return_counts=True)
        self._sizes.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
        self._formats.update(_counts(table["source_format"]))
        shorter = np.minimum(width, height)
        self._sides.add(shorter)
        self._aspects.add(width / height)
        self._tiny += int((shorter < TINY_SIDE).sum())
        self._blank += int(np.asarray(table["blank"]).sum())
        self._turned += int((np.asarray(table["orientation"]) > 1).sum())

    def result(self) -> dict[str, Any]:
        if not self._sizes:
            return {}
        sizes = np.fromiter(self._sizes, np.int64)
        counts = np.fromiter(self._sizes.values(), np.int64)
        widths, heights = sizes >> 32, sizes & 0xFFFFFFFF
        common = np.lexsort((sizes, -counts))[:_COMMON_SIZES]
        sources = {
            "formats": dict(sorted(self._formats.items(), key=lambda item: (-item[1], item[0]))),
            "width": _spread(widths, counts),
            "height": _spread(heights, counts),
            "common_sizes": {f"{widths[n]}x{heights[n]}": int(counts[n]) for n in common},
            "shorter_side": self._sides.result(),
            "aspect_ratio": self._aspects.result(),
            "turned_upright": self._turned,
        }
        return {"sources": sources, "blank": self._blank, "tiny": self._tiny}


def _spread(values: NDArray[np.int64], counts: NDArray[np.int64]) -> dict[str, int]:
    order = np.argsort(values)
    middle = np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2)
    return {
        "min": int(values.min()),
        "median": int(values[order[middle]]),
        "max": int(values.max()),
    }


class _Boxes:
    columns: tuple[str, ...] = ("labels", "box_sizes", "width", "height")

    def __init__(self) -> None:
        self._by_class: defaultdict[str, NDArray[np.int64]] = defaultdict(
            lambda: np.zeros(len(BOX_SIZES), np.int64)
        )
        self._in_image, self._sides = _Histogram(_BOXES_IN_IMAGE), _Histogram(_BOX_SIDES)

    def add(self, split: str, table: pa.Table) -> None:
        lengths = _lengths(table["box_sizes"])
        self._in_image.add(lengths)
        if not lengths.any():
            return
        pixels = np.asarray(table["width"], np.int64) * np.asarray(table["height"], np.int64)
        # Rounded, or float32 would put a box of exactly 32x32 on either side of its bound.
        shares = np.asarray(pc.list_flatten(table["box_sizes"]), np.float64)
        areas = np.round(shares * np.repeat(pixels, lengths), 1)
        self._sides.add(np.sqrt(areas))
        labels = pc.list_flatten(table["labels"]).combine_chunks().dictionary_encode()
        names = labels.dictionary.to_pylist()
        cells = np.asarray(labels.indices) * len(BOX_SIZES) + np.digitize(areas, _BOX_AREAS)
        counts = np.bincount(cells, minlength=len(names) * len(BOX_SIZES)).reshape(len(names), -1)
        for name, row in zip(names, counts, strict=True):
            self._by_class[name] += row

    def result(self) -> dict[str, Any]:
        by_class = {
            name: dict(zip(BOX_SIZES, row.tolist(), strict=True))
            for name, row in sorted(self._by_class.items())
        }
        boxes = {
            "count": sum(sum(sizes.values()) for sizes in by_class.values()),
            "by_class": by_class,
            "per_image": self._in_image.result(),
            "side": self._sides.result(),
        }
        return {"boxes": boxes}
