"""Steps, purges, several sources, records and shapes, where one meets another."""

import json
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import shardmill
from tests.sources.planned import plan
from tests.support import build, class_folders, draw, metadata, records, shard_bytes
from tests.versions.traces import traces

pytestmark = pytest.mark.slow

SPLITS = ("train", "test")


def halves(example):
    return [replace(example, image=example.image.crop((x, 0, x + 24, 40))) for x in (0, 24)]


@pytest.mark.parametrize("named", ["cat/001.jpg", "cat/001.jpg#2"])
def test_a_row_and_its_examples_are_purged_together(tmp_path, named):
    source, output = class_folders(tmp_path / "pets", 3), tmp_path / "out"
    options = {"step": halves, "encoding": "png", "max_shrink": "100%"}
    first = build(source, output, **options)
    images = [r["image/encoded"][0] for id, r in records(first.path).items() if "cat/001" in id]
    assert len(images) == 2 and traces(output, ["cat/001"], images)
    shardmill.purge(output, ids=[named], yes=True, quiet=True)
    assert (traces(output, ["cat/001"], images), len(records(first.path))) == ([], 10)
    again = build(source, output, **options)
    assert (again.decoded, again.written, again.excluded) == (0, 10, {"purge": 1})
    assert traces(output, ["cat/001"], images) == []
    assert shardmill.validate(output).ok


def test_a_step_gets_the_chosen_rows_of_several_sources(tmp_path):
    sources = [shardmill.Source(class_folders(tmp_path / name, 2)) for name in ("one", "two")]
    options = {"step": halves, "map_labels": "cat=pet", "drop_labels": "dog", "similar": "off"}
    result = build(sources, tmp_path / "out", where="'001' not in id", **options)
    stored = {id: (r["image/class/text"], r["source"]) for id, r in records(result.path).items()}
    assert stored == {
        f"{prefix}cat/000.jpg#{n}": ([b"pet"], [name])
        for prefix, name in (("", b"one"), ("two:", b"two"))
        for n in (1, 2)
    }
    assert result.excluded == {"drop_labels": 4, "where": 2}
    more = build(sources, tmp_path / "out", **options)
    assert (more.decoded, more.written) == (4, 8)
    assert shard_bytes(more.path) == shard_bytes(build(sources, tmp_path / "new", **options).path)


def poses(folder, names=("nose", "left_eye", "right_eye")):
    shapes = {"segmentation": [[5, 5, 30, 5, 30, 25]], "keypoints": [20, 9, 2, 25, 8, 1, 0, 0, 0]}
    stored = {
        "images": [{"id": n, "file_name": draw(folder / f"{n}.jpg", n).name} for n in range(3)],
        "annotations": [
            shapes | {"image_id": n, "category_id": 1, "bbox": [5, 5, 25, 20]} for n in (0, 0, 1)
        ],
        "categories": [{"id": 1, "name": "cat", "keypoints": names}],
    }
    (folder / "poses.json").write_text(json.dumps(stored))
    return folder


@pytest.mark.parametrize(("task", "key"), [("instances", "mask"), ("keypoints", "keypoint/x")])
def test_shapes_carry_over_from_a_version_and_through_a_merge(tmp_path, task, key):
    key, one, two = f"image/object/{key}", poses(tmp_path / "one"), poses(tmp_path / "two")
    first = build(one, tmp_path / "first", task=task, size=32)
    again = build(first.path, tmp_path / "again")
    assert shard_bytes(again.path) == shard_bytes(first.path)
    assert metadata(again.path).get("keypoints") == metadata(first.path).get("keypoints")
    boxes = records(build(first.path, tmp_path / "boxes", task="detect").path)["0.jpg"]
    assert (key in boxes, len(boxes["image/object/bbox/xmin"])) == (False, 2)
    both = [shardmill.Source(one), shardmill.Source(two)]
    merged = records(build(both, tmp_path / "both", task=task, size=32).path)
    assert merged["0.jpg"][key] == merged["two:0.jpg"][key] == records(first.path)["0.jpg"][key]
    shardmill.purge(tmp_path / "both", ids=["0.jpg"], yes=True, quiet=True)
    assert shardmill.validate(tmp_path / "both").records == 5


def test_sources_whose_points_differ_are_not_merged(tmp_path):
    folders = poses(tmp_path / "one"), poses(tmp_path / "two", ("tail", "paw", "ear"))
    with pytest.raises(shardmill.UsageError, match="keypoints differ"):
        build(list(map(shardmill.Source, folders)), tmp_path / "out", task="keypoints")


def test_a_build_after_a_refused_one_indexes_its_records_rightly(tmp_path):
    def rows(note):
        listed = sorted(class_folders(tmp_path / "pets", 3).rglob("*.jpg"))
        return [{"path": str(path), "label": "a", "note": note} for path in listed]

    build(rows("x")[:4], tmp_path / "out")
    with pytest.raises(shardmill.DataError, match="max-relabelled"):
        build(rows("longer"), tmp_path / "out", max_relabelled=0)
    result = build(rows("longer"), tmp_path / "out")
    dataset = shardmill.open(result.path)
    assert [dataset[n].columns["note"] for n in range(6)] == ["longer"] * 6
    assert (result.decoded, shardmill.validate(result.path).findings) == (0, [])
    (file,) = Path(result.path).glob("index/*")
    index = pq.read_table(file)
    lengths = pc.add(index["length"], 1).cast(index["length"].type)
    pq.write_table(index.set_column(index.column_names.index("length"), "length", lengths), file)
    assert "offsets are not those" in shardmill.validate(result.path).findings[0].message


def test_a_version_is_filtered_sampled_and_split_as_its_source_would_be(tmp_path):
    rows = [{"path": str(draw(tmp_path / f"{n}.jpg", n)), "score": n / 20} for n in range(80)]
    options = {"step": halves, "label_column": "none", "sample": "50%", "similar": "off"}
    first = build(rows, tmp_path / "first", **options).path
    scores = [round(r["score"][0], 2) for r in records(first).values()]
    for score in sorted(set(scores))[1:4]:
        chosen = plan(f"{first} {tmp_path}/plan --where 'score == {score}'")
        assert len(chosen.rows) == 2
    assert 0.25 < build(first, tmp_path / "half", sample="50%").written / len(scores) < 0.75
    split = build(first, tmp_path / "split", split="train=0.5,test=0.5", similar="off").path
    train, test = ({r["made_from"][0] for r in records(split, s).values()} for s in SPLITS)
    assert train and test and train.isdisjoint(test)


def test_a_second_source_relabels_no_row_and_its_name_may_be_its_split(tmp_path):
    train, test = (class_folders(tmp_path / name, 3) for name in SPLITS)
    build(train, tmp_path / "out")
    both = [shardmill.Source(train), shardmill.Source(test)]
    result = build(both, tmp_path / "out", max_relabelled=0)
    assert (result.splits, result.changes["relabelled"]) == ({"train": 6, "test": 6}, 0)
    assert not build(both, tmp_path / "out").published
