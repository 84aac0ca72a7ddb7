"""Datasets that the release wrote open whole, and a build on top of them moves nothing."""

import os

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardmill
from shardmill.imaging.recipe import library_versions
from tests.released.cases import STORED
from tests.released.write_stored import unpack
from tests.support import build, metadata, records, shard_bytes


@pytest.fixture(params=STORED)
def name(request, tmp_path):
    unpack(request.param, tmp_path)
    return request.param


@pytest.fixture
def first(name, tmp_path):
    return tmp_path / "dataset" / "v0001"


@pytest.fixture
def build_on_top(name, first, tmp_path):
    """Builds from the stored source, after adding rows to it."""
    if not library_versions().items() <= metadata(first)["libraries"].items():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("other imaging libraries wrote it; run python -m tests.released.write_stored")
    count, stored = STORED[name]

    def run(added):
        source = stored.source(tmp_path / "source", count + added)
        if source.suffix == ".npz":
            with np.load(source) as arrays:
                source = arrays["images"], arrays["labels"]
        return build(source, tmp_path / "dataset", **stored.options)

    return run


def places(version):
    index = pq.read_table(version / "index").to_pylist()
    return {row["id"]: (row["split"], row["label"]) for row in index}


def test_it_opens_whole(first):
    stored, examples = metadata(first), records(first)
    validation = shardmill.validate(first.parent)
    assert (validation.findings, validation.records) == ([], stored["written"])

    dataset = shardmill.open(first.parent)
    assert dataset.classes == stored["classes"]
    images = {record.id: np.asarray(record.image) for record in dataset}
    assert images.keys() == examples.keys()
    for split, count in stored["splits"].items():
        loaded = {e["id"].decode(): e for e in shardmill.load_numpy(first.parent, split)}
        assert len(loaded) == count
        for row_id, element in loaded.items():
            example = examples[row_id]
            assert np.array_equal(element["image"], images[row_id])
            assert np.ravel(element.get("label", [])).tolist() == list(
                example.get("image/class/label", [])
            )
            assert list(element.get("box_labels", [])) == list(
                example.get("image/object/class/label", [])
            )
            assert ("mask" in element) == (stored["task"] == "segment")


def test_a_build_on_top_decodes_again_and_changes_no_record(first, build_on_top):
    """The pixel revision has risen, for photos with a colour profile. These have none."""
    before = shard_bytes(first)
    result = build_on_top(added=0)
    assert (result.version, result.reused) == ("v0002", 0)
    assert shard_bytes(first) == shard_bytes(first.with_name("v0002")) == before
    assert build_on_top(added=0).status == "unchanged"


def test_a_build_with_one_more_image_adds_just_that(first, build_on_top):
    result = build_on_top(added=1)
    assert (result.version, result.written) == ("v0002", metadata(first)["written"] + 1)
    kinds = ("added", "removed", "edited", "relabelled", "moved")
    assert [result.changes[kind] for kind in kinds] == [1, 0, 0, 0, 0]
    second = first.with_name("v0002")
    assert places(first).items() < places(second).items()
    now = records(second)
    assert {row_id: now[row_id] for row_id in records(first)} == records(first)
