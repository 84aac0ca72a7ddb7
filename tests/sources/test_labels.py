import json

import pytest

from shardmill.model.errors import UsageError


@pytest.fixture
def labels(read, write):
    """Reads a manifest that has these lines after each path."""

    def labels(header, *cells, delimiter=",", **options):
        lines = [f"path{delimiter}{header}"]
        lines += [f"{n}.jpg{delimiter}{cell}" for n, cell in enumerate(cells)]
        write("0.jpg")
        found = read(write("a.csv", "\n".join(lines)), **options)
        found.each = [row.labels for row in found.rows]
        return found

    return labels


@pytest.mark.parametrize(
    "cells",
    [
        ("labels", "cat|dog", "dog", ""),
        ("labels", "dog; cat", "dog", ""),
        ("labels", '"cat, dog"', "dog", ""),
        ("tags", "cat dog", "dog", ""),
        ("labels", "\"['cat', 'dog']\"", "['dog']", "[]"),
        ("labels", "['cat' 'dog']", "['dog']", "[]"),
        ("labels", '"[""cat"",""dog""]"', "dog", ""),
        ("cat,dog,age", "1,1,7", "0,1.0,8", "-1,,9"),
        ("cat,dog", "TRUE,TRUE", "FALSE,TRUE", "FALSE,FALSE"),
    ],
)
def test_forms_of_several_labels(labels, cells):
    assert labels(*cells, multi_label=True).each == [("cat", "dog"), ("dog",), ()]


def test_a_list_in_json(read, write):
    lines = [{"path": "a.jpg", "labels": [3, 1]}, {"path": "b.jpg", "labels": [0]}]
    file = write("a.jsonl", "\n".join(map(json.dumps, lines)))
    assert read(file, multi_label=True).labels == {"a.jpg": ("1", "3"), "b.jpg": ("0",)}
    assert read(file).rejected == [(1, "label_conflict")]


def test_with_a_row_for_each_label_spaces_are_part_of_it(read, write):
    file = write("a.csv", "path,label\na.jpg,sea lion\na.jpg,wet rock\n")
    assert [r.labels for r in read(file, multi_label=True).rows] == [("sea lion",), ("wet rock",)]
    file = write("a.csv", "path,label\na.jpg,sea lion\na.jpg,sea\nb.jpg,lion\n")
    with pytest.raises(UsageError, match="--label-separator"):
        read(file, multi_label=True)


def test_the_separator_comes_from_the_whole_column(labels):
    found = labels("label", *["sea lion"] * 1100, "a|b", multi_label=True)
    assert (found.each[0], found.each[-1]) == (("sea lion",), ("a", "b"))


def test_several_labels_without_the_flag_are_pointed_out(labels):
    assert "--multi-label" in labels("label", "cat;dog", "cat").warnings
    with pytest.raises(UsageError, match="--multi-label"):
        labels("cat,dog", "1,1", "0,1")
    assert labels("label", "sea lion", "lion").warnings == ""


def test_one_hot_columns_with_one_label_each(labels):
    assert labels("cat,dog", "1,0", "0,1").each == [("cat",), ("dog",)]
    found = labels("a,b,c", "1,1,1", "0,1,0", label_column="a,b", multi_label=True)
    assert (found.each, found.values) == ([("a", "b"), ("b",)], [{"c": [1]}, {"c": [0]}])
    late = labels("a,b", *["1,0", "0,1"] * 500, "7,0")
    assert late.rejected == [(1002, "bad_row")]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["3.0", "0.0"], {}, ["3", "0"]),
        (["007", "NA", "nan"], {}, ["007", "NA", "nan"]),
        (["1", "NA"], {}, ["1", "NA"]),
        (["NA", "1.5"], {}, [None, "1.5"]),
        (["1,5", "2"], {"delimiter": ";"}, ["1.5", "2"]),
        (['"1,234"'], {"decimal_mark": "comma"}, ["1.234"]),
        (["3", "1e-7", "NA"], {"column_type": "label=float"}, ["3.0", "0.0000001", None]),
        (["1.0", "1.50"], {"column_type": "label=bytes"}, ["1.0", "1.50"]),
    ],
)
def test_numbers_as_labels(labels, cells, options, expected):
    found = labels("label", *cells, **options)
    assert found.each == [(text,) if text else () for text in expected]


def test_a_label_with_a_comma_needs_a_flag(labels):
    with pytest.raises(UsageError, match=r"--decimal-mark comma.*--multi-label"):
        labels("label", '"1,5"', "2")


def test_the_label_column_by_name_or_as_the_only_one(labels):
    assert labels("size,Class Name", "3,cat").each == [("cat",)]
    assert labels("has_cactus", "1").each == [("1",)]
    assert labels("caption", "A cat").each == [()]
    assert labels("label", "cat", label_column="none").values == [{"label": [b"cat"]}]


def test_spellings_of_splits(labels):
    found = labels("split,label", "Train.,a", "valid,a", ",a", "trian,a", "../x,a")
    assert [row.split for row in found.rows] == ["train", "validation", None, "trian"]
    assert found.rejected == [(6, "bad_row")]
    assert "Did you mean 'train'" in found.warnings
    fastai = labels("is_valid,label", "True,a", "False,a")
    assert [row.split for row in fastai.rows] == ["validation", "train"]
