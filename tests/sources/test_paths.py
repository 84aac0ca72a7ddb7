import os
import unicodedata

import pytest

from shardmill.model.errors import UsageError

NFD = unicodedata.normalize("NFD", "é")

# The manifest's name and rows, the files that they mean, and other files.
CASES = {
    "ids": ("labels.csv", "007,a\n8,b", "train/007.jpg train/8.jpg", ""),
    "ids of mixed extensions": ("labels.csv", "1,a\n2.5,b", "1.JPG 2.5.png", "1.txt"),
    "ids that test has too": ("trainLabels.csv", "1,a", "train/1.png", "test/1.png"),
    "ids that masks have too": ("l.csv", "1,a", "photos/1.jpg", "gt/1.png"),
    "ids in several folders": ("l.csv", "1,a\n2,b", "part_1/1.jpg part_2/2.jpg", ""),
    "names in class folders": ("l.csv", "1.jpg,a\n1.jpg,b", "all/a/1.jpg all/b/1.jpg", ""),
    "a folder beside": ("notes/l.csv", "1.jpg,a", "JPEGImages/1.jpg", ""),
    "a parent": ("x/y/l.csv", "in/1.jpg,a", "in/1.jpg", ""),
    "the nearer of two": ("x/l.csv", "in/1.jpg,a", "x/in/1.jpg", "in/1.jpg"),
    "below": ("l.csv", "a/1.jpg,a", "data/a/1.jpg", "other/b/1.jpg"),
    "another machine": ("l.csv", "C:\\me\\pets\\a\\1.jpg,a", "a/1.jpg", ""),
    "a notebook's machine": ("l.csv", "/kaggle/in/a/1.jpg,a", "a/1.jpg", ""),
    "NFD on disk": ("l.csv", "é/é.jpg,a\né/xé,a", f"{NFD}/{NFD}.jpg {NFD}/x{NFD}.png", ""),
    "NFD in the manifest": ("l.csv", f"{NFD}/{NFD}.jpg,a", "é/é.jpg", ""),
}


@pytest.mark.parametrize(("name", "rows", "meant", "others"), CASES.values(), ids=CASES)
def test_images_are_found(read, tree, write, name, rows, meant, others):
    root = tree(*meant.split(), *others.split())
    found = read(write(name, "id,label\n" + rows))
    assert found.images == [f"{root}/{path}" for path in meant.split()]
    given = unicodedata.normalize("NFC", rows.replace("\\", "/"))
    assert [row.id for row in found.rows] == [row.split(",")[0] for row in given.splitlines()]
    assert found.warnings == ""


def test_a_missing_image_is_not_replaced_by_one_of_its_name(read, tree, write):
    tree("train/1.jpg", "train/2.jpg", "test/1.jpg", "test/3.jpg")
    found = read(write("train.csv", "id,label\n1,a\n2,a\n3,b\n"))
    assert list(map(os.path.isfile, found.images)) == [True, True, False]


def test_the_split_column_settles_a_clash(read, tree, write):
    root = tree("train/1.jpg", "test/1.jpg")
    found = read(write("l.csv", "file,set,label\n1.jpg,test,a\n1.jpg,train,b\n"))
    assert found.images == [f"{root}/test/1.jpg", f"{root}/train/1.jpg"]


def test_two_folders_that_fit_need_a_flag(read, tree, write):
    root = tree("small/1.jpg", "large/1.jpg")
    file = write("l.csv", "id,label\n1,a\n")
    with pytest.raises(UsageError, match=r"large/, small/.*--image-root"):
        read(file)
    assert read(file, image_root=root / "small").images == [f"{root}/small/1.jpg"]


def test_two_extensions_that_fit_reject_the_row(read, tree, write):
    tree("1.jpg", "1.png", "2.jpg")
    found = read(write("l.csv", "id,label\n1,a\n2,a\n"))
    assert "both 1.jpg and 1.png" in found.rejections[0].detail


def test_missing_images_are_rows_with_a_hint(read, root, write):
    found = read(write("l.csv", "path,label\nnone/1.jpg,a\n"))
    assert found.images == [f"{root}/none/1.jpg"]
    assert "--image-root" in found.warnings


def test_urls_of_a_bucket_that_was_downloaded(read, tree, write):
    root = tree("copy/a/1.jpg", "copy/b/1.jpg")
    file = write("l.csv", "gs://bucket/x/a/1.jpg,a\ngs://bucket/x/b/1.jpg,b\n")
    found = read(file, image_root=root / "copy")
    assert found.images == [f"{root}/copy/a/1.jpg", f"{root}/copy/b/1.jpg"]
    assert found.rows[0].id == "gs://bucket/x/a/1.jpg"


def test_named_columns(read, write):
    file = write("l.csv", "Key,a,b,Fold,Patient ID,x,y\nk1,1.jpg,2.jpg,0,p1,cat,5\n")
    named = {"id_column": "key", "path_column": "b", "split_column": "fold", "label_column": "x"}
    found = read(file, **named, group_by="patient_id", columns="Y")
    row = found.rows[0]
    assert (row.id, row.filename, row.split, row.group) == ("k1", "2.jpg", "0", "p1")
    assert (row.labels, found.values) == (("cat",), [{"y": [5]}])
    for option in (*named, "group_by", "columns"):
        with pytest.raises(UsageError, match=f"--{option.replace('_', '-')}: .* no column 'z'"):
            read(file, **named | {option: "z"})


def test_ids_that_look_like_images_leave_the_path_column_its_role(read, tree, write):
    root = tree("1.jpg", "old.jpg")
    file = write("l.csv", "id,path,label\nold.jpg,1.jpg,cat\n")
    found = read(file, id_column="id")
    assert (found.labels, found.images) == ({"old.jpg": ("cat",)}, [f"{root}/1.jpg"])
    for id_column in (None, "path"):
        with pytest.raises(UsageError, match="several columns: path, id"):
            read(file, id_column=id_column)
