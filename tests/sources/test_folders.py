import os
import unicodedata

import pytest

from shardmill.model.errors import UsageError
from shardmill.storage import locate
from shardmill.versions.layout import PRIVATE

LAYOUTS = {
    "classes": {"cat/1.jpg": (None, "cat"), "dog/deep/2.PNG": (None, "dog")},
    "one class": {"cat/1.jpg": (None, "cat")},
    "classes named like nothing": {"NA/1.jpg": (None, "NA"), "007/1.jpg": (None, "007")},
    "a class named train": {"train/1.jpg": (None, "train"), "car/1.jpg": (None, "car")},
    "kinds of train": {
        "freight_train/1.jpg": (None, "freight_train"),
        "toy_train/1.jpg": (None, "toy_train"),
    },
    "splits": {
        "Train/cat/1.jpg": ("train", "cat"),
        "val/cat/1.jpg": ("validation", "cat"),
        "test/1.jpg": ("test",),
    },
    "only train": {"train/cat/1.jpg": ("train", "cat"), "train/dog/1.jpg": ("train", "dog")},
    "test in a placeholder": {
        "train/cat/1.jpg": ("train", "cat"),
        "test/unknown/1.jpg": ("test",),
    },
    "test in images": {"train/cat/1.jpg": ("train", "cat"), "test/images/1.jpg": ("test",)},
    "splits unzipped twice": {
        "seg_train/seg_train/sea/1.jpg": ("train", "sea"),
        "seg_test/seg_test/sea/1.jpg": ("test", "sea"),
        "seg_pred/seg_pred/1.jpg": ("seg_pred",),
    },
    "an archive's folder": {"pets/cat/1.jpg": (None, "cat"), "pets/dog/1.jpg": (None, "dog")},
    "splits in an archive's folder": {
        "pets/training_set/cat/1.jpg": ("train", "cat"),
        "pets/test_set/cat/1.jpg": ("test", "cat"),
    },
    "splits in classes": {"cat/train/1.jpg": ("train", "cat"), "dog/test/1.jpg": ("test", "dog")},
    "unlabelled": {"1.jpg": (None,), "2.jpeg": (None,)},
    "unlabelled in images": {"images/1.jpg": (None,)},
    "unlabelled with a folder": {"1.jpg": (None,), "2.jpg": (None,), "more/3.jpg": (None,)},
}


@pytest.mark.parametrize("expected", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(read, tree, expected):
    root = tree(*expected)
    found = read(root)
    assert found.placed == expected
    assert sorted(found.images) == sorted(f"{root}/{name}" for name in expected)


def test_junk_is_no_class_and_no_image(read, tree):
    junk = ".ipynb_checkpoints/1.jpg __MACOSX/cat/._1.jpg cat/._1.jpg cat/.DS_Store cat/Thumbs.db"
    root = tree(
        "cat/1.jpg", "dog/1.jpg", "cat/.ipynb_checkpoints/1.jpg", "docs/a.md", *junk.split()
    )
    found = read(root)
    assert found.labels == {"cat/1.jpg": ("cat",), "dog/1.jpg": ("dog",)}
    assert found.source.notes == ["Passed over 1 hidden or non-image file: docs/a.md"]


def test_an_image_without_an_extension_is_known_by_its_bytes(read, root, write):
    write("cat/photo", b"\xff\xd8\xff\xe0")
    write("cat/LICENSE", "Permission is granted")
    os.mkfifo(root / "cat/pipe")
    assert list(read(root).labels) == ["cat/photo"]


def test_links_are_followed_but_not_in_circles(read, tree, tmp_path):
    root = tree("cat/1.jpg", "dog/1.jpg")
    (tmp_path / "birds").mkdir()
    (tmp_path / "birds/1.jpg").touch()
    (root / "bird").symlink_to(tmp_path / "birds")
    (root / "cat/2.jpg").symlink_to(root / "cat/1.jpg")
    (root / "cat/broken.jpg").symlink_to(root / "nothing")
    for link, target in {"cat/up": ".", "cat/out": "..", "dog/cat": "cat", "self": "self"}.items():
        (root / link).symlink_to(root / target)
    (tmp_path / "birds/again").symlink_to(tmp_path / "birds")
    expected = ["bird/1.jpg", "cat/1.jpg", "cat/2.jpg", "cat/broken.jpg", "dog/1.jpg"]
    assert [row.id for row in read(root).rows] == expected


def test_outputs_are_never_read(read, tree):
    root = tree("cat/1.jpg", "dog/1.jpg", "new/out/a.png", f"old/{PRIVATE}/lock", "old/v1/a.png")
    assert list(read(root, exclude=locate(root / "new/out")).labels) == ["cat/1.jpg", "dog/1.jpg"]
    with pytest.raises(UsageError, match="output"):
        read(root / "old")


def test_ids_are_utf8_in_nfc_and_paths_are_as_on_disk(read, tree):
    nfd, latin = unicodedata.normalize("NFD", "café"), os.fsdecode(b"\xe9.jpg")
    found = read(tree(f"{nfd}/1.jpg", f"tea/{latin}"))
    assert found.labels == {"café/1.jpg": ("café",), "tea/\\xe9.jpg": ("tea",)}
    assert all(map(os.path.isfile, found.images))


def test_a_stray_image_beside_classes_is_a_row_without_a_label(read, tree):
    found = read(tree("cat/1.jpg", "dog/1.jpg", "cover.jpg"))
    assert found.labels["cover.jpg"] == ()
    assert "1 image in no class folder" in found.warnings


def test_a_flag_settles_whether_folders_are_splits(read, tree):
    root = tree("train/1.jpg", "test/1.jpg", "car/1.jpg")
    with pytest.raises(UsageError, match="--source-format class-folders"):
        read(root)
    assert read(root, source_format="class-folders").placed["test/1.jpg"] == (None, "test")
    assert read(root, source_format="split-folders").placed["car/1.jpg"] == ("car",)
    assert read(root, source_format="unlabelled").placed["car/1.jpg"] == (None,)


def test_group_by_folder(read, tree):
    root = tree("ill/p1/1.jpg", "ill/p1/2.jpg", "well/p2/1.jpg")
    assert [r.group for r in read(root, group_by="folder").rows] == ["ill/p1/"] * 2 + ["well/p2/"]
    with pytest.raises(UsageError, match="--group-by folder"):
        read(root, group_by="patient")


def test_sources_that_cannot_be_read(read, tree, root):
    with pytest.raises(UsageError, match="holds no images"):
        read(root)
    tree("cats/1.jpg", "labels.xlsx")
    for source, options, message in [
        (root / "cat", {}, "does not exist. Did you mean 'cats'"),
        (root / "cats/1.jpg", {}, "is one image"),
        (root / "labels.xlsx", {}, "cannot be read as a spreadsheet"),
        (root / "*.csv", {}, "No file matches"),
        (root / "*/*.jpg", {}, "matches images"),
        (root / "cats", {"label_column": "x"}, "--label-column is for manifests"),
        (root, {"source_format": "cvs"}, "Did you mean 'csv'"),
        (root, {"task": "detect"}, "has no boxes"),
    ]:
        with pytest.raises(UsageError, match=message):
            read(source, **options)


def test_hugging_face_metadata_in_each_split(read, tree, write):
    root = tree("train/1.png", "train/2.png", "validation/1.png", "test/1.png")
    write("train/metadata.csv", "file_name,label,text\n1.png,cat,A cat\n")
    write("validation/metadata.jsonl", '{"file_name": "1.png", "label": "dog", "text": "A dog"}')
    found = read(root)
    assert found.placed == {
        "train/1.png": ("train", "cat"),
        "validation/1.png": ("validation", "dog"),
        "test/1.png": ("test",),
    }
    assert found.values == [{"text": [b"A cat"]}, {"text": [b"A dog"]}, {}]
    assert "1 image that no good row of the manifest names, such as train/2.png" in found.warnings


def test_hugging_face_metadata_at_the_top_takes_the_rest_from_the_folders(read, tree, write):
    root = tree("train/cat/1.png", "test/dog/1.png")
    write("metadata.csv", "file_name,age\ntrain/cat/1.png,3\ntest/dog/1.png,4\n")
    found = read(root)
    assert found.placed == {"train/cat/1.png": ("train", "cat"), "test/dog/1.png": ("test", "dog")}
    assert (found.values, found.warnings) == ([{"age": [3]}, {"age": [4]}], "")


def test_a_downloaded_competition_is_read_through_its_manifests(read, tree, write):
    root = tree("train_images/a.png", "test_images/b.png")
    write("train.csv", "id_code,diagnosis\na,2\n")
    write("test.csv", "id_code\nb\n")
    write("sample_submission.csv", "id_code,diagnosis\nb,0\n")
    found = read(root)
    assert found.placed == {"a": ("train", "2"), "b": ("test",)}
    assert all(map(os.path.isfile, found.images))


def test_real_folders(read, data):
    clothing = read(data / "clothing-folders")
    assert (len(clothing.rows), len(set(clothing.labels.values()))) == (341, 10)
    assert list(read(data / "pngsuite").labels.values()) == [()] * 175
    files = {p for p in (data / "pillow-formats").rglob("*.*") if p.name != "SOURCE.txt"}
    formats = read(data / "pillow-formats")
    assert set(formats.images) == set(map(str, files))
    assert set(formats.labels.values()) == {()}


def test_a_manifest_beside_numbered_parts_gives_the_labels(read, tree, write):
    write("truth.csv", "image_id,dx\n1,nv\n2,mel\n")
    root = tree("part_1/1.jpg", "part_2/2.jpg")
    assert read(root).labels == {"1": ("nv",), "2": ("mel",)}
    assert read(root, label_column="dx").labels == {"1": ("nv",), "2": ("mel",)}
