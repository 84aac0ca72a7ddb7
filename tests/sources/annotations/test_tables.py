import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardmill.model.errors import UsageError
from tests.sources.annotations.exports import CAT, read, write


def table(tmp_path, text, name="boxes.csv", **options):
    write(tmp_path, {name: text, "a.jpg": None, "b.jpg": None})
    return read(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,10,60,50",
        "filename,cell_type,xmin,xmax,ymin,ymax\na.jpg,cat,20,60,10,50",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.1,0.3,0.1,0.5",
        "path;label;x_min;y_min;x_max;y_max\na.jpg;cat;0,1;0,1;0,3;0,5",
        "image,label,x1,y1,x2,y2\na.jpg,cat,20.0,10.0,60.0,50.0",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,20,10,40,40,a.jpg",
        "path,label,left,top,width,height\na.jpg,cat,20,10,40,40",
        "path,label,x_center,y_center,width,height\na.jpg,cat,0.2,0.3,0.2,0.4",
        'path,label,bbox\na.jpg,cat,"[20, 10, 40, 40]"',
        "path,labels,boxes\na.jpg,['cat'],\"[[20, 10, 40, 40]]\"",
        "TRAIN,a.jpg,cat,0.1,0.1,,,0.3,0.5,,",
        "TRAIN,a.jpg,cat,0.1,0.1,0.3,0.1,0.3,0.5,0.1,0.5",
    ],
)
def test_spellings_of_one_box(tmp_path, text):
    found = table(tmp_path, text + "\n")
    (row,) = found.items
    assert list(found.boxes.values()) == [[CAT]]
    assert (row.image, row.labels, row.columns) == (str(tmp_path / "a.jpg"), (), {})


def test_negatives_and_bad_boxes(tmp_path):
    rows = ["a.jpg,cat,20,10,60,50", "a.jpg,cat,20,,60,50", "a.jpg,,20,10,60,50", "b.jpg,,,,,"]
    rows += ["a.jpg,cat,0.1,0.1,0.3,0.5"]
    found = table(tmp_path, "\n".join(["path,label,xmin,ymin,xmax,ymax", *rows]))
    assert found.boxes == {"a.jpg": [CAT], "b.jpg": []}
    assert found.problems == [("a.jpg", "malformed")] * 3


@pytest.mark.parametrize("cells", ["900.5;10;1,200", "900,5;10;1.200", "900,5;10;1 200"])
def test_thousands_are_no_decimals(tmp_path, cells):
    found = table(tmp_path, f"path;label;xmin;ymin;xmax;ymax\na.jpg;cat;{cells};50\n")
    assert found.boxes == {"a.jpg": [("cat", 900.5, 10, 1200, 50)]}


def test_an_empty_class_column_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"'label' of .* is empty"):
        table(tmp_path, "path,label,xmin,ymin,xmax,ymax\na.jpg,,1,1,9,9\n")


def test_fractions_that_could_be_corner_or_centre_need_the_flag(tmp_path):
    text = "path,label,x,y,w,h\na.jpg,cat,0.2,0.3,0.2,0.4\n"
    with pytest.raises(UsageError, match="--box-format"):
        table(tmp_path, text)
    assert table(tmp_path, text, box_format="cxcywh").boxes == {"a.jpg": [CAT]}


def test_classify_keeps_coordinates_as_columns(tmp_path):
    found = table(tmp_path, "path,label,x1,y1,x2,y2\na.jpg,cat,2,1,6,5\n", task="classify")
    assert (found.rows["a.jpg"].labels, len(found.rows["a.jpg"].columns)) == (("cat",), 4)


@pytest.mark.parametrize(
    "objects",
    [
        {"bbox": [[20, 10, 40, 40]], "category": ["cat"], "id": [5]},
        [{"bbox": [20, 10, 40, 40], "label": "cat"}],
    ],
)
def test_hugging_face_objects(tmp_path, objects):
    lines = [{"file_name": "a.jpg", "objects": objects}, {"file_name": "b.jpg", "objects": None}]
    files = {"metadata.jsonl": "\n".join(map(json.dumps, lines)), "a.jpg": None, "b.jpg": None}
    assert read(write(tmp_path, files)).boxes == {"a.jpg": [CAT], "b.jpg": []}


def test_objects_whose_lists_differ_in_length_are_rejected(tmp_path):
    lines = [{"path": "a.jpg", "objects": {"bbox": [[20, 10, 40, 40]], "category": [1, 2]}}]
    found = table(tmp_path, "\n".join(map(json.dumps, lines)), "x.jsonl")
    assert found.rejected == {"a.jpg": "bad_annotation"}


def test_parquet_names_its_classes_and_its_sizes_show_corners(tmp_path):
    objects = {"bbox": [[100.0, 20.0, 180.0, 90.0]], "category": [1]}
    rows = pa.Table.from_pylist(
        [{"path": "a.jpg", "width": 200, "height": 100, "objects": objects}]
    )
    category = {"names": ["cat", "dog"], "_type": "ClassLabel"}
    features = {"objects": {"feature": {"category": category}, "_type": "Sequence"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(
        rows.replace_schema_metadata(about), write(tmp_path, {"a.jpg": None}) / "x.parquet"
    )
    found = read(tmp_path / "x.parquet")
    assert found.boxes == {"a.jpg": [("dog", 100, 20, 180, 90)]}
    assert found.source.classes.ids == {"cat": 1, "dog": 2}


def test_a_mask_column_holds_images(tmp_path):
    assert table(tmp_path, "image,mask\na.jpg,b.jpg\n").rows["a.jpg"].mask == str(
        tmp_path / "b.jpg"
    )
    assert not table(tmp_path, "image,mask\na.jpg,yes\n").source.has_masks


@pytest.mark.parametrize(
    "text",
    ["path,x1,y1,x2,y2\na.jpg,20,10,60,50", "path,x,y,box_x,box_y,w,h\na.jpg,1,2,20,10,40,40"],
)
def test_boxes_without_a_class_are_objects(tmp_path, text):
    assert table(tmp_path, text).boxes == {"a.jpg": [("object", *CAT[1:])]}


@pytest.mark.parametrize("column", ["label", "finding"])
def test_a_class_label_beside_a_box_keeps_its_names_and_their_order(tmp_path, column):
    rows = pa.Table.from_pylist(
        [{"path": "a.jpg", column: 1, "xmin": 20, "ymin": 10, "xmax": 60, "ymax": 50}]
    )
    features = {column: {"names": ["dog", "cat"], "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    file = write(tmp_path, {"a.jpg": None}) / "x.parquet"
    pq.write_table(rows.replace_schema_metadata(about), file)
    found = read(file)
    assert (found.boxes, found.source.classes.ids) == ({"a.jpg": [CAT]}, {"dog": 1, "cat": 2})


@pytest.mark.parametrize("label", [3, 0, "cat"])
def test_one_value_beside_a_list_of_boxes_is_not_lost(tmp_path, label):
    line = json.dumps({"path": "a.jpg", "label": label, "boxes": [[20, 10, 40, 40]]})
    found = table(tmp_path, line, "x.jsonl")
    assert found.boxes == {"a.jpg": [("object", *CAT[1:])]}
    assert found.rows["a.jpg"].columns == {"label": b"cat" if label == "cat" else label}
    assert "not read as the classes of the boxes" in found.source.warnings[0]
    for options in ({"label_column": "label"}, {"task": "classify"}):
        found = table(tmp_path, line, "x.jsonl", **options)
        assert (found.rows["a.jpg"].labels, found.source.warnings) == ((str(label),), [])


def test_boxes_keep_their_classes_beside_a_label_of_the_image(tmp_path):
    text = "path,label,classes,boxes\na.jpg,indoors,['cat'],\"[[20, 10, 40, 40]]\"\n"
    for given, labels in ((None, ()), ("label", ("indoors",))):
        found = table(tmp_path, text, label_column=given)
        assert (found.boxes, found.rows["a.jpg"].labels) == ({"a.jpg": [CAT]}, labels)


def test_a_column_that_a_flag_names_in_another_case_is_no_mask(tmp_path):
    row = table(tmp_path, "path,Label\na.jpg,b.jpg\n", label_column="label").rows["a.jpg"]
    assert (row.labels, row.mask) == (("b.jpg",), None)


def test_the_class_3_point_0_is_the_class_3(tmp_path):
    text = "path,label,xmin,ymin,xmax,ymax\na.jpg,3.0,1,1,9,9\nb.jpg,3,1,1,9,9\n"
    assert list(table(tmp_path, text).boxes.values()) == [[("3", 1, 1, 9, 9)]] * 2


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("path,label,kind,xmin,ymin,xmax,ymax\na.jpg,dog,cat,20,10,60,50", "3"),
        ("path,labels,kinds,boxes\na.jpg,['dog'],['cat'],\"[[20, 10, 40, 40]]\"", "3"),
        ("path,objects.kind,objects.bbox\na.jpg,['cat'],\"[[20, 10, 40, 40]]\"", "2"),
        ("TRAIN,a.jpg,cat,0.1,0.1,,,0.3,0.5,,", "3"),
    ],
)
def test_the_class_column_may_be_a_number_or_none(tmp_path, text, number):
    for given, name in ((number, "cat"), ("none", "object")):
        found = table(tmp_path, text + "\n", label_column=given)
        assert (found.boxes, found.rows["a.jpg"].labels) == ({"a.jpg": [(name, *CAT[1:])]}, ())


def test_a_column_that_a_flag_names_by_number_is_no_mask(tmp_path):
    row = table(tmp_path, "path,label\na.jpg,b.jpg\n", label_column="2").rows["a.jpg"]
    assert (row.labels, row.mask) == (("b.jpg",), None)


def test_a_map_of_boxes_neither_wraps_a_class_id_nor_loses_a_lone_object(tmp_path):
    box = {"bounding_box": [0.1, 0.1, 0.2, 0.4]}
    labels = {"a.jpg": [box | {"label": -1}], "b.jpg": box | {"label": 0}}
    found = table(tmp_path, json.dumps({"classes": ["cat", "dog"], "labels": labels}), "x.json")
    assert (found.boxes, found.rejected) == ({"b.jpg": [CAT]}, {"a.jpg": "bad_annotation"})


@pytest.mark.parametrize(
    "ids", [{"0": 1, "3": 4}, {"00": 1, "03": 4}, {"01": 1, "03": 3}, {"01": 1, "1": 2}]
)
def test_each_class_of_runs_has_an_id_of_its_own_above_the_background(tmp_path, ids):
    rows = (f"{image}.jpg,{name},1 2" for image, name in zip("ab", ids, strict=True))
    found = table(tmp_path, "\n".join(["ImageId,ClassId,EncodedPixels", *rows]))
    assert found.source.classes.ids == ids
