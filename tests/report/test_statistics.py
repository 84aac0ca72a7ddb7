import json
from dataclasses import fields, replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardmill
from shardmill.health import statistics as health
from shardmill.health.statistics import summarize
from shardmill.imaging.prepared import ImageFacts
from shardmill.storage import locate
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries
from shardmill.versions.version import open_version
from tests.health.workers import Apart
from tests.report.conftest import SCRIPT


def filled(histogram):
    return {one["from"]: one["count"] for one in histogram if one["count"]}


def test_classes_and_sources(classified):
    statistics = classified.metadata.statistics
    assert statistics["classes"] == {"train": {"plain": 10, "rare": 1}, "test": {SCRIPT: 6}}
    assert (statistics["blank"], statistics["tiny"]) == (1, 1)
    sources = statistics["sources"]
    assert sources["formats"] == {"jpeg": 14, "png": 3}
    assert sources["width"] == {"min": 16, "median": 120, "max": 200}
    assert next(iter(sources["common_sizes"].items())) == ("120x90", 14)
    assert filled(sources["shorter_side"]) == {0: 1, 64: 16}
    assert filled(sources["aspect_ratio"]) == {0: 1, 0.97: 1, 1.2: 14, 2: 1}


def test_boxes_on_the_bounds_between_sizes(detected):
    statistics = detected.metadata.statistics
    assert statistics["classes"] == {"train": {"cat": 2, "dog": 1}}
    assert statistics["unlabelled"] == {"train": 1}
    assert statistics["boxes"]["by_class"] == {
        "cat": {"small": 1, "medium": 1, "large": 0},
        "dog": {"small": 0, "medium": 0, "large": 1},
    }
    assert filled(statistics["boxes"]["per_image"]) == {0: 1, 3: 1}


def test_a_regression_has_a_target_and_no_classes(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    shardmill.build((images, np.array([0.5, 1.0, 10.5])), tmp_path / "out")
    statistics = shardmill.open(tmp_path / "out").metadata.statistics
    assert "classes" not in statistics
    assert statistics["target"]["mean"] == pytest.approx(4)
    assert filled(statistics["target"]["histogram"]) == {0.5: 2, 9.5: 1}


def indexed(dataset, folder, shards, **metadata):
    """Returns a version like `dataset` whose index holds these lists of entries, by split."""
    version = open_version(dataset.path)
    like, infos = version.metadata.shards[0], []
    version = replace(version, folder=locate(str(folder)))
    for number, (split, entries) in enumerate(shards):
        infos.append(
            replace(
                like,
                name=f"{split}-{number:05}-of-00099.tfrecord",
                split=split,
                records=len(entries),
            )
        )
        write_entries(version.index_file(infos[-1]), entries)
    return replace(version, metadata=replace(version.metadata, shards=tuple(infos), **metadata))


def sized(width, height, stored=(8, 8)):
    facts = ImageFacts(*stored, b"", width, height, 1, "png", b"", b"", False)
    return Entry("id", "train", 0, ["a"], "", 0, 0, "", b"", b"", [], facts)


@pytest.mark.parametrize("name", ["classified", "detected"])
def test_parts_change_no_statistic(request, tmp_path, name):
    dataset = request.getfixturevalue(name)
    version = open_version(dataset.path)
    shards = []
    for row in pq.read_table(version.folder.path + "/index").to_pylist():
        facts = ImageFacts(**{field.name: row.pop(field.name) for field in fields(ImageFacts)})
        shards.append((row["split"], [Entry(**row, facts=facts)]))
    workers = Apart(count=4, fewest_rows=1)
    found = summarize(indexed(dataset, tmp_path, [*shards, ("train", [])]), workers)
    assert json.dumps(found.statistics) == json.dumps(dataset.metadata.statistics)
    assert workers.stages == [("Counting", min(8, len(shards)), len(shards), len(shards))]


def test_a_size_that_is_common_only_overall_is_found_among_many(classified, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_MOST_SIZES", 20)
    shards = [
        ("train", [sized(7, 7), *(sized(100 + shard, 1 + n // 2) for n in range(20))])
        for shard in range(6)
    ]
    workers = Apart(count=3, fewest_rows=1)
    found = summarize(indexed(classified, tmp_path, shards), workers)
    common = {"7x7": 6, "100x1": 2, "100x2": 2, "100x3": 2, "100x4": 2}
    assert list(found.statistics["sources"]["common_sizes"].items()) == list(common.items())
    assert [stage.parts for stage in workers.stages] == [6, 1]


@pytest.mark.parametrize(
    ("stored", "sides"),
    [([(4, 6), (4, 6)], (6, 4)), ([(4, 6), (5, 6)], (6, None)), ([], (None, None))],
)
def test_sides_that_all_images_share(classified, tmp_path, stored, sides):
    image = replace(classified.metadata.image, height=None, width=None)
    shards = [("train", [sized(9, 9, stored=size)]) for size in stored]
    found = summarize(indexed(classified, tmp_path, shards, image=image), Apart(fewest_rows=1))
    assert (found.height, found.width) == sides
