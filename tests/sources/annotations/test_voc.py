import io

import numpy as np
import pytest
from PIL import Image

from shardmill.imaging.prepare import accept
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.options.image import ImageOptions
from tests.sources.annotations.exports import CAT, DOG, HEIGHT, WIDTH, read, voc, write

MASK = Image.new("P", (WIDTH, HEIGHT), 8)


@pytest.mark.parametrize(
    ("xml", "image", "split"),
    [
        ("Annotations/a.xml", "JPEGImages/a.jpg", None),
        ("a.xml", "a.jpg", None),
        ("annotations/xmls/a.xml", "images/a.png", None),
        ("valid/a_jpg.rf.31ab.xml", "valid/a_jpg.rf.31ab.jpg", "validation"),
        ("labels/test/a.xml", "images/test/a.JPG", "test"),
        ("Annotations/day/a.xml", "JPEGImages/day/a.jpg", None),
        ("Annotations/renamed.xml", "photos/a.jpg", None),
    ],
)
def test_layouts(tmp_path, xml, image, split):
    found = read(write(tmp_path, {xml: voc(CAT, filename="a"), image: None}))
    assert (found.boxes, found.splits, found.problems) == ({image: [CAT]}, {image: split}, [])


@pytest.fixture
def voc2012(tmp_path):
    files = {
        "ImageSets/Main/train.txt": "a\r\n\r\n",
        "ImageSets/Main/val.txt": "b\n",
        "ImageSets/Main/trainval.txt": "a\nb\nc\n",
        "ImageSets/Main/test.txt": "e\n",
        "ImageSets/Main/cat_train.txt": "a  1\nd -1\n",
        "ImageSets/Segmentation/val.txt": "a\n",
        "ImageSets/Layout/train.txt": "d 1\n",
        "SegmentationClass/a.png": MASK,
        "SegmentationObject/a.png": MASK,
        **{f"Annotations/{name}.xml": voc(CAT) for name in "abcd"},
        **{f"JPEGImages/{name}.jpg": None for name in "abcde"},
    }
    return write(tmp_path / "VOCdevkit/VOC2012", files)


def test_voc2012_gives_boxes_and_reports_images_in_no_list(voc2012):
    found = read(voc2012)
    assert list(found.splits.values()) == ["train", "validation", "train"]
    assert found.problems == [(f"JPEGImages/{name}.jpg", "not_listed") for name in "de"]
    assert not found.source.has_masks
    assert "--task segment" in found.said
    assert len(read(voc2012.parents[1]).rows) == 3


def test_voc2012_gives_masks_on_request(voc2012):
    found = read(voc2012, task="segment")
    assert found.splits == {"JPEGImages/a.jpg": "validation"}
    assert found.rows["JPEGImages/a.jpg"].mask == str(voc2012 / "SegmentationClass/a.png")
    assert (found.source.task, found.source.classes.ids["cat"]) == ("segment", 8)


def test_of_two_masks_the_png_is_read_and_equals_are_rejected(voc2012):
    write(voc2012, {"SegmentationClass/a.bmp": MASK, "SegmentationClass/a.tif": MASK})
    found = read(voc2012, task="segment")
    assert found.rows["JPEGImages/a.jpg"].mask == str(voc2012 / "SegmentationClass/a.png")
    (voc2012 / "SegmentationClass/a.png").unlink()
    assert read(voc2012, task="segment").rejected == {"JPEGImages/a.jpg": "bad_mask"}
    assert len(read(voc2012).rows) == 3
    for suffix in "bmp", "tif":
        write(voc2012, {f"SegmentationObject/a.{suffix}": MASK})
    (voc2012 / "SegmentationObject/a.png").unlink()
    assert "could be SegmentationObject/a.bmp or" in read(voc2012, task="instances").said


def test_cvats_colours_become_class_ids(tmp_path):
    painted = Image.new("RGB", (3, 1))
    painted.putdata([(0, 0, 0), (250, 50, 83), (1, 2, 3)])
    files = {
        "labelmap.txt": "# label:color_rgb\nbackground:0,0,0::\nz:1,2,3::\ny:250,50,83::",
        "ImageSets/Segmentation/default.txt": "a\nb",
        "SegmentationClass/a.png": painted,
        "SegmentationClass/b.png": Image.new("RGB", (3, 1), "red"),
    }
    found = read(write(tmp_path, files | {"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None}))
    assert found.source.classes.ids == {"z": 1, "y": 2}

    def stored(name):
        mask = found.rows[f"JPEGImages/{name}.jpg"].mask
        return accept(np.zeros((1, 3), np.uint8), ImageOptions().resolved(), mask).mask

    assert Image.open(io.BytesIO(stored("a"))).tobytes() == bytes([0, 2, 1])
    with pytest.raises(Rejected, match="#ff0000 is not in the legend"):
        stored("b")


def test_an_image_in_two_lists_is_kept_for_evaluation(voc2012):
    found = read(write(voc2012, {"ImageSets/Main/val.txt": "a\nb\n"}))
    assert found.splits["JPEGImages/a.jpg"] == "validation"
    assert ("a", "repeated") in found.problems


def test_parts_are_no_objects_and_flags_are_read(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax>"
    part += (
        "<ymax>2</ymax></bndbox></part><difficult>1</difficult><truncated>Unspecified</truncated>"
    )
    decimal = ("cat", "20.5", " 10,25 ", 60, 50)
    found = read(write(tmp_path, {"a.xml": voc(decimal, size=(0, 0), inside=part), "a.jpg": None}))
    assert found.boxes == {"a.jpg": [("cat", 20.5, 10.25, 60, 50)]}
    objects = found.rows["a.jpg"].objects
    assert objects.stated_size is None
    assert (objects.boxes[0].difficult, objects.boxes[0].truncated) == (True, False)


def test_bad_files_are_named(tmp_path):
    entity = '<!DOCTYPE annotation [<!ENTITY c "cat">]>' + voc(("&c;", 1, 1, 9, 9))
    files = {
        "a.xml": voc(CAT, ("dog", "", 1, 9, 9)),
        "b.xml": voc(CAT)[:-20],
        "c.xml": entity,
        "d.xml": voc(),
        "e.xml": voc(("dog", "x", 1, 9, 9)),
        "gone.xml": voc(DOG, filename="a.jpg"),
    }
    found = read(write(tmp_path, files | {f"{name}.jpg": None for name in "abcdef"}))
    assert found.boxes == {"a.jpg": [CAT], "d.jpg": []}
    bad = dict.fromkeys(("b.jpg", "c.jpg", "e.jpg"), "bad_annotation")
    assert found.rejected == bad | {"gone.xml": "missing"}
    assert found.problems == [("a.jpg", "malformed"), ("f.jpg", "not_listed")]
    assert "never expanded" in found.said


@pytest.mark.parametrize(
    ("declared", "used"), [("gbk", "gbk"), ("utf-8", "utf-16"), ("gbk", "utf-8")]
)
def test_encodings(tmp_path, declared, used):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + voc(("猫", *CAT[1:]))
    found = read(write(tmp_path, {"a.xml": text.encode(used), "a.jpg": None}))
    assert found.boxes == {"a.jpg": [("猫", *CAT[1:])]}


def test_class_folders_with_xml_files_are_boxes_only_on_request(tmp_path):
    files = {"cat/a.xml": voc(CAT), "cat/a.jpg": None, "dog/a.xml": voc(DOG), "dog/a.jpg": None}
    with pytest.raises(UsageError, match=r"(?s)cat/a.xml have boxes.*--task detect"):
        read(write(tmp_path, files))
    assert read(tmp_path, task="classify").source.task == "classify"
    assert read(tmp_path, task="detect").boxes == {"cat/a.jpg": [CAT], "dog/a.jpg": [DOG]}


@pytest.mark.parametrize(
    ("xmls", "images", "others"),
    [
        ("train", "train", "test"),
        ("Annotations/day", "JPEGImages/day", "JPEGImages/night"),
        ("VOC2007/Annotations", "VOC2007/JPEGImages", "VOC2012/JPEGImages"),
        ("Annotations/train", "photos/train", "photos/test"),
    ],
)
@pytest.mark.parametrize("name", ["1", "renamed"])
def test_an_image_of_another_folder_does_not_replace_a_missing_one(
    tmp_path, xmls, images, others, name
):
    files = {f"{xmls}/{name}.xml": voc(CAT, filename="1.jpg"), f"{others}/1.jpg": None}
    files |= {f"{xmls}/{n}.xml": voc(DOG) for n in range(2, 30)}
    found = read(write(tmp_path, files | {f"{images}/{n}.jpg": None for n in range(2, 30)}))
    assert found.rejected == {f"{xmls}/{name}.xml": "missing"}
    assert found.problems == [(f"{others}/1.jpg", "not_listed")]


def test_a_split_without_images_of_its_own_takes_those_of_another(tmp_path):
    files = {"Annotations/train/1.xml": voc(CAT), "Annotations/val/2.xml": voc(DOG)}
    found = read(write(tmp_path, files | {"images/train/1.jpg": None, "images/train/2.jpg": None}))
    assert found.splits == {"images/train/1.jpg": "train", "images/train/2.jpg": "validation"}
