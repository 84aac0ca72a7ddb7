"""The builds that are compared. Those of one case go into one OUTPUT, one after the other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.released import sources


@dataclass(frozen=True)
class Build:
    """`source` is a function of `sources`, or the name of a folder of real data."""

    source: Callable[..., Path] | str
    options: dict = field(default_factory=dict)


def build(source, **options):
    return Build(source, options)


THREE = "train=0.6,validation=0.2,test=0.2"
TWO = "train=0.7,test=0.3"

_classes = partial(build, size=32, split=THREE, shards=3)
_gzip = partial(build, size=24, encoding="raw", compression="gzip", split=TWO, shards=2)
_stratified = partial(build, size=16, split=THREE, stratify=True)
_large = partial(build, split=THREE, stratify=True, encoding="png", shard_mb=4, dedupe="exact")
_relabelled = partial(sources.table, count=70, relabelled=(7, 9))

CASES = {
    "classes": [_classes(sources.classes, dali_index=True)],
    "rebuild": [
        _classes(sources.classes),
        _classes(sources.classes),
        _classes(sources.edited_classes),
        _classes(sources.edited_classes, shards=2, checksum=True),
    ],
    "seed": [_gzip(sources.classes), _gzip(sources.classes, seed=7)],
    "table": [
        build(sources.table, size="32x24", fit="pad", split=TWO, rename="image/class/label=y"),
        build(_relabelled, size="32x24", fit="pad", split=TWO, rename="image/class/label=y"),
    ],
    "refused": [build(sources.table, size=16, max_rejects=2)],
    "stratified": [
        _stratified(sources.classes),
        _stratified(sources.edited_classes),
    ],
    "grouped": [build(sources.table, size=16, channels=1, split=THREE, group_by="patient")],
    "grouped-stratified": [
        _stratified(sources.table, group_by="patient"),
        _stratified(_relabelled, group_by="patient"),
    ],
    "multi-label": [build(sources.tagged, id_column="key", multi_label=True, split=THREE)],
    "no-image": [build(sources.measurements, no_image=True, label_column="target", split=TWO)],
    "boxes": [
        build(sources.boxes, size=32, fit="crop", split=TWO, stratify=True),
        build(partial(sources.boxes, count=36), size=32, fit="crop", split=TWO, stratify=True),
    ],
    "yolo": [build(sources.yolo, size=32)],
    "masks": [build(sources.masks, size=32, encoding="png", split=TWO)],
    "arrays": [
        build(sources.arrays, split=TWO),
        build(partial(sources.arrays, count=70), split=TWO),
    ],
    "runner-sharding": [_classes(sources.table, sharding="runner")],
    "copies": [_classes(sources.copies)],
    "dedupe-exact": [_classes(sources.copies, dedupe="exact")],
    "dedupe-near": [
        _classes(sources.copies, dedupe="near"),
        _classes(partial(sources.copies, count=45), dedupe="near"),
        _classes(partial(sources.copies, count=45)),
    ],
    "large-table": [
        _large(sources.large_table),
        _large(partial(sources.large_table, count=40_500)),
    ],
    "large-grouped": [
        build(sources.large_table, split=TWO, group_by="group", encoding="raw", shards=3)
    ],
    "clothing-folders": [build("clothing-folders", size=64, split=THREE, stratify=True)],
    "bccd-voc": [build("bccd-voc", size=96)],
    # Not shrunk: three have a colour profile, which the release converted before it shrank them.
    "tiny-coco": [build("tiny-coco", size=640)],
}

# The datasets in `stored/`: how many rows each source has, and how it is built.
STORED = {
    "classes": (12, build(sources.classes, size=16, split=TWO, shards=2)),
    "table": (12, build(sources.table, size=8, split=TWO, stratify=True, group_by="patient")),
    "boxes": (8, build(sources.boxes, size=16, split=TWO)),
    "masks": (8, build(sources.masks, size=16, encoding="png")),
    "arrays": (10, build(sources.arrays, split=TWO, encoding="raw", compression="gzip")),
    "dedupe": (10, build(sources.copies, size=16, split=TWO, stratify=True, dedupe="near")),
}
