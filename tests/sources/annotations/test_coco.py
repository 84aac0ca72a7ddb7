import gzip
import json

import pytest

from shardmill.model.errors import UsageError
from tests.sources.annotations.exports import CAT, DOG, coco, read, write


def one_file(tmp_path, content):
    return write(tmp_path, {"boxes.json": content, "images/a.jpg": None, "images/b.jpg": None})


def test_the_official_layout_reads_instances_only(tmp_path):
    captions = coco({"1.jpg": []}) | {"annotations": [{"image_id": 0, "caption": "a cat"}]}
    files = {
        "annotations/instances_train2017.json": coco({"1.jpg": [CAT]}),
        "annotations/instances_val2017.json": coco({"2.jpg": [DOG], "3.jpg": []}),
        "annotations/person_keypoints_train2017.json": coco({"1.jpg": [DOG]}),
        "annotations/captions_train2017.json": captions,
    }
    images = ["train2017/1.jpg", "val2017/2.jpg", "val2017/3.jpg", "val2017/4.jpg"]
    found = read(write(tmp_path, files | dict.fromkeys(images)))
    assert found.boxes == {"1.jpg": [CAT], "2.jpg": [DOG], "3.jpg": []}
    assert found.splits == {"1.jpg": "train", "2.jpg": "validation", "3.jpg": "validation"}
    assert found.problems == [("4.jpg", "not_listed")]
    assert "captions_train2017.json" in found.said
    alone = read(tmp_path / "annotations/instances_val2017.json")
    assert alone.rows["2.jpg"].image == str(tmp_path / "val2017/2.jpg")


def test_roboflow_splits_may_share_names_and_its_parent_category_is_no_class(tmp_path):
    ids = (("pets", 0), ("cat", 1), ("dog", 2))
    files = {
        "train/_annotations.coco.json": coco({"a.jpg": [CAT]}, ids),
        "valid/_annotations.coco.json": coco({"a.jpg": [DOG]}, ids),
    }
    found = read(write(tmp_path, files | {"train/a.jpg": None, "valid/a.jpg": None}))
    assert found.boxes == {"train/a.jpg": [CAT], "validation/a.jpg": [DOG]}
    assert found.rows["validation/a.jpg"].image == str(tmp_path / "valid/a.jpg")
    assert found.source.classes.ids == {"cat": 1, "dog": 2}


@pytest.mark.parametrize(
    ("annotations", "image", "name"),
    [
        ("annotations/instances_default.json", "images/default/a.jpg", "a.jpg"),
        ("annotations/instances_Train.json", "images/Train/a.jpg", "a.jpg"),
        ("labels.json", "data/a.jpg", "a.jpg"),
        ("result.json", "images/a.jpg", "images\\a.jpg"),
        ("result.json", "images/a.jpg", "/home/someone/upload/7/a.jpg"),
        ("export/x.json", "export/photos/day 1/a.JPG", "day 1/a.jpg"),
        ("x.json", "a.png", "a"),
    ],
)
def test_images_are_found(tmp_path, annotations, image, name):
    found = read(write(tmp_path, {annotations: coco({name: [CAT]}), image: None}))
    assert [row.image for row in found.rows.values()] == [str(tmp_path / image)]


def test_two_folders_that_fit_are_not_guessed_between(tmp_path):
    write(tmp_path, {"x.json": coco({"a.jpg": [CAT]}), "day/a.jpg": None, "night/a.jpg": None})
    with pytest.raises(UsageError, match="--image-root"):
        read(tmp_path)
    chosen = read(tmp_path, image_root=str(tmp_path / "night"))
    assert chosen.rows["a.jpg"].image == str(tmp_path / "night/a.jpg")


@pytest.mark.parametrize(
    ("ids", "stored", "note"),
    [
        ((("cat", 17), ("dog", 3)), {"cat": 17, "dog": 3}, ""),
        ((("cat", 0), ("dog", 3)), {"cat": 1, "dog": 4}, "moved up by one"),
        ((("cat", 10**9), ("dog", "n02")), {"cat": 1, "dog": 2}, "numbered from 1 by name"),
    ],
)
def test_category_ids(tmp_path, ids, stored, note):
    found = read(one_file(tmp_path, coco({"a.jpg": [CAT, DOG], "b.jpg": []}, ids)))
    assert found.source.classes.ids == stored
    assert found.boxes["a.jpg"] == [CAT, DOG]
    assert note in found.said if note else not found.said


def test_files_that_number_their_categories_differently_agree_by_name(tmp_path):
    files = {
        "train.json": coco({"a.jpg": [CAT]}),
        "val.json": coco({"b.jpg": [CAT]}, (("dog", 1), ("cat", 2))),
        "trainval.json": coco({"a.jpg": [CAT], "b.jpg": [CAT]}),
    }
    found = read(write(tmp_path, files | {"images/a.jpg": None, "images/b.jpg": None}))
    assert found.boxes == {"a.jpg": [CAT], "b.jpg": [CAT]}
    assert found.source.classes.ids == {"cat": 1, "dog": 2}


def test_bad_annotations_are_named_and_the_rest_is_kept(tmp_path):
    content = coco({"a.jpg": [], "b.jpg": []})
    content["annotations"] = [
        {"image_id": "0", "category_id": "1", "bbox": ["20", 10.0, 40, 40], "iscrowd": 1},
        {"image_id": 0.0, "category_id": 2, "segmentation": [[100, 20, 180, 30, 150, 90]]},
        {"image_id": 0, "category_id": 9, "bbox": [1, 1, 5, 5]},
        {"image_id": 1, "category_id": 1, "bbox": [1, 1, 5]},
        {"image_id": 1, "category_id": 1, "bbox": [1, float("nan"), 5, 5]},
        {"image_id": 7, "category_id": 1, "bbox": [1, 1, 5, 5]},
    ]
    found = read(one_file(tmp_path, content))
    assert found.boxes == {"a.jpg": [CAT, DOG], "b.jpg": []}
    assert [box.is_crowd for box in found.rows["a.jpg"].objects.boxes] == [True, False]
    assert found.rows["a.jpg"].source_id == 0
    assert found.problems == [
        ("a.jpg", "unknown_class"),
        *[("b.jpg", "malformed")] * 2,
        ("image 7", "no_image"),
    ]


def test_images_that_share_an_id_do_not_share_boxes(tmp_path):
    content = coco({"a.jpg": [CAT], "b.jpg": []})
    content["images"][1]["id"] = "0"
    found = read(one_file(tmp_path, content))
    assert found.rejected == {"a.jpg": "bad_annotation", "b.jpg": "bad_annotation"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    box = ("café", *CAT[1:])
    text = json.dumps(coco({"a.jpg": [box]}, (("café", 1),)), ensure_ascii=False)
    assert read(one_file(tmp_path, text.encode(encoding))).boxes == {"a.jpg": [box]}


def test_a_gzipped_file_of_many_chunks_is_streamed_whole(tmp_path):
    content = json.dumps(coco({"a.jpg": [CAT] * 10_000})).encode()
    write(tmp_path, {"x.json.gz": gzip.compress(content), "a.jpg": None})
    assert read(tmp_path / "x.json.gz").boxes == {"a.jpg": [CAT] * 10_000}


def test_a_cut_file_is_refused_with_the_place(tmp_path):
    text = json.dumps(coco({"a.jpg": [CAT]}), indent=1)[:-30]
    with pytest.raises(UsageError, match=r"boxes.json is not valid JSON: .* line \d+"):
        read(one_file(tmp_path, text))
