import pytest

from shardmill.model.errors import UsageError
from tests.sources.annotations.exports import CAT, CAT_LINE, DOG, DOG_LINE, read, write

NAMES = "names: [cat, dog]\n"


def ultralytics(root, yaml):
    files = {"labels/train/a.txt": CAT_LINE, "labels/val/a.txt": DOG_LINE, "data.yaml": yaml}
    return write(root, files | {"images/train/a.jpg": None, "images/val/a.jpg": None})


@pytest.mark.parametrize(
    "yaml",
    [
        NAMES + "train: images/train\nval: images/val\ntest:\n",
        "path: ../datasets/pets\ntrain: images/train\nval: images/val\nnames:\n  1: dog\n  0: cat",
        NAMES + "train: /content/pets/images/train/\nval: ['C:\\pets\\images\\val']",
        NAMES + "path: .\ntrain: train.txt\nval: val.txt",
        NAMES,
    ],
)
def test_ultralytics(tmp_path, yaml):
    lists = {"train.txt": "data/images/train/a.jpg\n", "val.txt": "./images/val/a.jpg\n"}
    ultralytics(write(tmp_path, lists), yaml)
    for found in (read(tmp_path), read(tmp_path / "data.yaml")):
        assert found.boxes == {"images/train/a.jpg": [CAT], "images/val/a.jpg": [DOG]}
        assert list(found.splits.values()) == ["train", "validation"]
        assert (found.source.classes.ids, found.said) == ({"cat": 1, "dog": 2}, "")


@pytest.mark.parametrize(
    "yaml",
    [
        "path: ../pets\ntrain: images/train\nval: images/val",
        "train: ../pets/images/train\nval: ../pets/images/val",
        "train: {root}/pets/images/train\nval: {root}/pets/images/val",
    ],
)
def test_a_yaml_file_apart_from_its_dataset(tmp_path, yaml):
    ultralytics(tmp_path / "pets", "")
    write(tmp_path, {"code/pets.yaml": NAMES + yaml.format(root=tmp_path)})
    found = read(tmp_path / "code/pets.yaml")
    assert found.boxes == {"images/train/a.jpg": [CAT], "images/val/a.jpg": [DOG]}


def test_roboflow_with_a_split_that_is_absent(tmp_path):
    yaml = NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    files = {"data.yaml": yaml, "README.roboflow.txt": "Exported."}
    for split in ("train", "valid"):
        files |= {f"{split}/images/a.rf.1.jpg": None, f"{split}/labels/a.rf.1.txt": CAT_LINE}
    found = read(write(tmp_path, files))
    assert list(found.splits.values()) == ["train", "validation"]
    assert "'../test/images'" in found.said
    assert found.problems == []


def test_a_validation_split_that_repeats_train_is_left_out(tmp_path):
    found = read(ultralytics(tmp_path, NAMES + "train: images/train\nval: images/train"))
    assert found.splits == {"images/train/a.jpg": "train"}
    assert found.problems == [("images/val/a.jpg", "not_listed")]
    assert "same images" in found.said


def test_names_that_yaml_would_convert_stay_text(tmp_path):
    assert read(ultralytics(tmp_path, "names: [no, 007]")).source.classes.ids == {"no": 1, "007": 2}


def test_cvat_darknet(tmp_path):
    files = {
        "obj.names": "cat\ndog\n",
        "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/gone.jpg\n",
        "obj_train_data/a.txt": DOG_LINE,
        "obj_train_data/a.jpg": None,
    }
    found = read(write(tmp_path, files))
    assert found.boxes == {"obj_train_data/a.jpg": [DOG]}
    assert found.rejected == {"data/obj_train_data/gone.jpg": "missing"}


def test_labelimg_with_every_kind_of_line(tmp_path):
    files = {
        "classes.txt": "\ufeffcat\r\ndog\r\n",
        "a.txt": f"{CAT_LINE} 0.9\r\n\r\n1 0.5 0.2 0.9 0.3 0.7 0.9\r\n",
        "b.txt": "0.0\t0,2\t0,3\t0,2\t0,4\n5 0.5 0.5 0.1 0.1\n0 0.5 0.5\n",
        "c.txt": "",
        "e.txt": "0 40 30 40 40",
        "gone.txt": CAT_LINE,
    }
    found = read(write(tmp_path, files | {f"{name}.jpg": None for name in "abcde"}))
    assert found.boxes == {"a.jpg": [CAT, DOG], "b.jpg": [CAT], "c.jpg": [], "d.jpg": []}
    assert found.rejected == {"e.jpg": "bad_annotation"}
    assert found.problems == [
        ("b.jpg", "malformed"),
        ("b.jpg", "unknown_class"),
        ("gone.txt", "no_image"),
    ]
    assert "b.txt line 2" in found.said
    assert "no label file is a negative: d.jpg" in found.said


def test_without_names_a_class_keeps_its_number(tmp_path):
    labels = f"1{CAT_LINE}\n2{CAT_LINE[1:]}"
    found = read(write(tmp_path, {"labels/a.txt": labels, "images/a.jpg": None}))
    assert found.source.classes.ids == {"2": 3, "10": 11}


def test_keypoints_are_no_polygon(tmp_path):
    ultralytics(tmp_path, NAMES + "kpt_shape: [2, 2]")
    found = read(write(tmp_path, {"labels/train/a.txt": f"{CAT_LINE} 0.9 0.9 0.1 0.1"}))
    assert found.boxes["images/train/a.jpg"] == [CAT]


def test_captions_are_no_labels(tmp_path):
    files = {"a.jpg": None, "a.txt": "1 cat on a sofa"}
    assert not read(write(tmp_path, files)).source.has_boxes


@pytest.mark.parametrize(
    ("yaml", "options", "message"),
    [
        (NAMES + "train: elsewhere", {}, "'elsewhere', which data.yaml gives for train"),
        ("names: [cat", {}, "not valid YAML"),
        (NAMES, {"source_format": "voc"}, "is no voc source"),
        (NAMES, {"task": "segment"}, "--masks"),
        (NAMES, {"group_by": "video"}, "has no columns"),
    ],
)
def test_errors_say_what_to_do(tmp_path, yaml, options, message):
    with pytest.raises(UsageError, match=message):
        read(ultralytics(tmp_path, yaml), **options)
