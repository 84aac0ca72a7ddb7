"""Folders and spreadsheets in the shapes that sites and people hand them out in."""

import pytest

from shardmill.model.errors import UsageError


def test_a_test_folder_that_the_manifest_leaves_out_is_unlabelled(read, tree, write):
    write("labels.csv", "id,breed\na,pug\nb,dingo\n")
    found = read(tree("train/a.jpg", "train/b.jpg", "test/c.jpg"))
    assert found.placed == {"a": ("train", "pug"), "b": ("train", "dingo"), "test/c.jpg": ("test",)}
    assert not found.warnings


def test_boxes_are_found_in_a_csv_in_each_split_folder(read, tree, write):
    for split in ("train", "valid"):
        write(f"{split}/_annotations.csv", "file,class,xmin,ymin,xmax,ymax\n\na.jpg,cat,2,1,6,3")
    rows = read(tree("train/a.jpg", "valid/a.jpg")).rows
    assert [(row.id, row.split, row.objects.boxes[0].xmax) for row in rows] == [
        ("train/a.jpg", "train", 6),
        ("valid/a.jpg", "validation", 6),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "a.jpg cat\n", "val.txt": "b.jpg dog\n"},
        {
            "annotations/train.csv": "file,label\na.jpg,cat\n",
            "annotations/val.csv": "file,label\nb.jpg,dog\n",
        },
        {
            "labels.json": '[{"image": "a.jpg", "label": "cat", "split": "train"},'
            ' {"image": "b.jpg", "label": "dog", "split": "val"}]'
        },
    ],
)
def test_a_manifest_beside_plain_images_is_read_wherever_it_lies(read, tree, write, files):
    for name, text in files.items():
        write(name, text)
    found = read(tree("images/a.jpg", "images/b.jpg"))
    assert found.placed == {"a.jpg": ("train", "cat"), "b.jpg": ("validation", "dog")}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.jpg", "a.json"], "a.json may hold the labels"),
        (["train/x/a.jpg", "train/x/x.txt", "val/c.jpg", "val/truth.txt"], "val/truth.txt may"),
        (["cat/a.jpg", "dog/b.jpg", "setid.mat"], "setid.mat looks like the splits"),
        (["ill/a.png", "ill/a_mask.png", "well/b.png"], "the mask of ill/a.png"),
        (["ill/images/a.png", "ill/masks/a.png", "well/b.png"], "well/b.png"),
    ],
)
def test_annotations_that_are_not_read_as_such_stop_the_build(read, tree, names, cause):
    root = tree(*names)
    with pytest.raises(UsageError, match=cause):
        read(root)
    assert not read(root, source_format="folders").warnings


@pytest.mark.parametrize(
    "names", [["a.jpg", "README.txt"], ["with_mask/1.png", "without_mask/1.png"]]
)
def test_an_ordinary_folder_gets_no_such_warning(read, tree, names):
    assert not read(tree(*names)).warnings


@pytest.mark.parametrize(
    ("images", "masks"), [("{}", "{}_masks"), ("{}_images", "{}_masks"), ("{}", "{}annot")]
)
def test_each_split_may_have_a_folder_of_masks_beside_it(read, tree, images, masks):
    names = [f"{f.format(split)}/a.png" for split in ("train", "val") for f in (images, masks)]
    root = tree(*names, f"{images.format('test')}/a.png")
    found = read(root)
    assert [(row.split, row.image, row.mask) for row in found.rows] == [
        ("train", str(root / names[0]), str(root / names[1])),
        ("validation", str(root / names[2]), str(root / names[3])),
    ]
    assert "test split was left out" in found.warnings


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "file,dx,sex\na.jpg,nv,f\n"),
        ("m.jsonl", '{"file": "a.jpg", "dx": "nv", "sex": "f"}\n'),
    ],
)
def test_a_label_that_could_be_any_column_stops_the_build(read, tree, write, name, text):
    root = tree("a.jpg")
    for source in (write(name, text), root):
        with pytest.raises(UsageError, match="among dx, sex with --label-column"):
            read(source)
        assert read(source, label_column="dx").labels == {"a.jpg": ("nv",)}
        assert read(source, label_column="none").values == [{"dx": [b"nv"], "sex": [b"f"]}]


def test_the_size_of_an_image_is_not_taken_for_its_label(read, tree, write):
    tree("a.jpg")
    found = read(write("m.csv", "file,width,height,dx\na.jpg,4,3,nv\n"))
    assert found.labels == {"a.jpg": ("nv",)}


@pytest.mark.parametrize(("suffix", "units"), [(".jpg", "name"), ("", "")])
def test_rows_of_units_and_totals_shape_no_class_and_no_type(read, tree, write, suffix, units):
    tree("a.jpg", "b.jpg", "c.jpg")
    text = f"file;label;n\n{units};kg;pcs\na*;1,5;4\nb*;2,5;3\nc*;3;1\nTotal;all;3,5\n"
    text = text.replace("*", suffix)
    found = read(write("m.csv", text))
    assert list(found.labels.values()) == [("1.5",), ("2.5",), ("3",)]
    assert found.types == {"n": ("int64", "scalar")}
    assert [row for row, _ in found.rejected] == [2, 6]


def test_a_row_of_totals_does_not_hide_one_hot_columns(read, tree, write):
    tree("a.jpg", "b.jpg", "c.jpg")
    found = read(write("m.csv", "file,cat,dog\na.jpg,1,0\nb.jpg,0,1\nc,1,0\nTotal,2,1\n"))
    assert found.labels == {"a.jpg": ("cat",), "b.jpg": ("dog",), "c": ("cat",)}


def test_among_decimal_commas_a_point_separates_thousands(read, tree, write):
    tree("a.jpg", "b.jpg")
    text = "file;label;kg;price\na.jpg;1.200;4,5;1.200\nb.jpg;3,5;3;950\n"
    found = read(write("m.csv", text))
    assert found.labels == {"a.jpg": ("1200",), "b.jpg": ("3.5",)}
    assert found.values[0] == {"kg": [4.5], "price": [1200]}
    assert "'price', 1.234 is read as 1234" in found.warnings


def test_a_label_that_only_other_columns_put_in_doubt_asks_for_the_decimal_mark(read, tree, write):
    tree("a.jpg", "b.jpg")
    manifest = write("m.csv", "file;label;kg\na.jpg;1.200;4,5\nb.jpg;950;3\n")
    with pytest.raises(UsageError, match="--decimal-mark"):
        read(manifest)
    assert read(manifest, decimal_mark="comma").labels["a.jpg"] == ("1200",)
    assert read(manifest, decimal_mark="point").labels["a.jpg"] == ("1.200",)


@pytest.mark.parametrize(("in_train", "in_test"), [("0", ()), ("-1", ("-1",))])
def test_minus_one_is_no_label_where_only_the_test_split_has_it(
    read, tree, write, in_train, in_test
):
    tree("a.jpg", "b.jpg", "c.jpg")
    text = f"file,label,split\nc.jpg,-1,test\na.jpg,{in_train},train\nb.jpg,1,train\n"
    assert read(write("m.csv", text)).labels["c.jpg"] == in_test


@pytest.mark.parametrize("multi_label", [False, True])
def test_soft_labels_are_no_class_names(read, tree, write, multi_label):
    tree("a.jpg")
    manifest = write("m.jsonl", '{"file": "a.jpg", "label": [0.5, 0.5]}')
    with pytest.raises(UsageError, match="--label-column none"):
        read(manifest, multi_label=multi_label)
    assert read(manifest, label_column="none").values == [{"label": [0.5, 0.5]}]


@pytest.mark.parametrize("cell", ["[0.25, 0.5]", '[{"from": "human"}]'])
def test_an_embedding_or_a_dialogue_is_not_taken_for_the_label(read, tree, write, cell):
    tree("a.jpg")
    found = read(write("m.jsonl", f'{{"file": "a.jpg", "extra": {cell}}}'))
    assert found.labels == {"a.jpg": ()}
    assert list(found.types) == ["extra"]
