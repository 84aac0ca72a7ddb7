"""The exports of labelling tools, and the other ways in which boxes and masks are written."""

import json

import pytest
from PIL import Image

from shardmill.model.errors import UsageError
from tests.sources.annotations.exports import CAT, CAT_LINE, DOG, coco, read, voc, write
from tests.sources.planned import plan, refusal

TURNED = ("cat", 30, -10, 50, 70)  # 80 wide and 20 high about (40, 30), turned by a quarter


def shape(label, kind, *points, group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


def test_labelme_shapes(tmp_path):
    shapes = [
        shape("cat", "rectangle", (60, 50), (20, 10)),
        shape("dog", "polygon", (100, 20), (120, 20), (110, 40), group=1),
        shape("dog", "polygon", (170, 80), (180, 90), (160, 90), group=1),
        shape("ball", "circle", (50, 50), (53, 54)),
        shape("nose", "point", (1, 1)),
        shape("__ignore__", "rectangle", (0, 0), (9, 9)),
    ]
    files = {"a.json": {"shapes": shapes}, "b.json": {"shapes": []}, "c.json": '{"shapes": [\n1,'}
    found = read(write(tmp_path, files | {f"{name}.jpg": None for name in "abc"}))
    assert found.boxes == {"a.jpg": [CAT, DOG, ("ball", 45, 45, 55, 55)], "b.jpg": []}
    assert (found.problems, found.rejected) == (
        [("a.jpg", "malformed")],
        {"c.jpg": "bad_annotation"},
    )
    assert "c.json: Expecting value: line 2" in found.said


def test_labelme_flags_are_classes(tmp_path):
    flags = {"shapes": [], "flags": {"cat": False, "dog": True}}
    assert read(write(tmp_path, {"a.json": flags, "a.jpg": None})).rows["a.jpg"].labels == ("dog",)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (
            "cat 0.3 0 -1 20 10 60 50 1 1 3 0 1 46 -1 0.9\n"
            "DontCare -1 -1 -10 1 1 5 5 -1 -1 -1 1 1 1 1",
            (False, True),
        ),
        ("imagesource:GoogleEarth\ngsd:0.1\n20 30 40 10 60 30 40 50 cat 1", (True, False)),
        ("cat 20 10 60 50\n", (False, False)),
    ],
)
def test_text_files_and_their_bad_lines(tmp_path, text, flags):
    files = {"images/a.png": None, "labels/a.txt": f"cat 1 2\r\n{text}"}
    found = read(write(tmp_path, files))
    (box,) = found.rows["images/a.png"].objects.boxes
    assert (found.boxes, (box.difficult, box.truncated)) == ({"images/a.png": [CAT]}, flags)
    assert "a.txt line 1" in found.said


def cvat(*images):
    return f"<annotations><version>1.1</version><meta></meta>{''.join(images)}</annotations>"


def test_cvat_shapes_and_subsets(tmp_path):
    shapes = (
        '<box label="cat" xtl="0" ytl="20" xbr="80" ybr="40" rotation="90"/>'
        '<polygon label="dog" points="100,20;180,30;150,90"/>'
        '<ellipse label="cat" cx="40" cy="30" rx="40" ry="10" rotation="90"/>'
        '<mask label="cat" rle="1, 5" left="20" top="10" width="40" height="40"/>'
        '<polyline label="lane" points="1,1;2,2"/><tag label="indoor"/>'
    )
    xml = cvat(
        f'<image id="0" name="a.jpg" subset="Test">{shapes}</image>',
        '<image name="b.jpg" subset="Train"/>',
    )
    found = read(
        write(
            tmp_path,
            {"annotations.xml": xml, "images/Test/a.jpg": None, "images/Train/b.jpg": None},
        )
    )
    assert found.boxes == {"a.jpg": [TURNED, DOG, TURNED, CAT], "b.jpg": []}
    assert (found.splits, found.problems) == (
        {"a.jpg": "test", "b.jpg": "train"},
        [("a.jpg", "malformed")],
    )
    assert read(tmp_path / "annotations.xml", task="classify").rows["a.jpg"].labels == ("indoor",)


@pytest.mark.parametrize(
    ("xml", "message"),
    [(cvat('<track id="0"/>'), "tracks of a video"), (cvat("\n<image>"), "not valid XML.*line 2")],
)
def test_cvat_files_that_cannot_be_read(tmp_path, xml, message):
    write(tmp_path, {"annotations.xml": xml, "images/a.jpg": None})
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "annotations.xml")
    with pytest.raises(UsageError, match=r"annotations\.xml"):
        read(tmp_path)


def task(image, *annotations):
    size = {"original_width": 200, "original_height": 100, "from_name": "label"}
    done = [
        {"was_cancelled": values is None, "result": [size | {"value": v} for v in values or ()]}
        for values in annotations
    ]
    return {"data": {"image": f"/data/local-files/?d=old/{image}"}, "annotations": done}


def test_label_studio_regions(tmp_path):
    box = {"x": 25, "y": -10, "width": 40, "height": 20, "rotation": 90, "rectanglelabels": ["cat"]}
    polygon = {"points": [[50, 20], [90, 30], [75, 90]], "polygonlabels": ["dog"]}
    tasks = [task("a%20b.jpg", [polygon], [box, polygon], None), task("c.jpg", []), task("d.jpg")]
    found = read(write(tmp_path, {"x.json": tasks, "a b.jpg": None, "c.jpg": None, "d.jpg": None}))
    assert list(found.boxes.values()) == [[TURNED, DOG], []]
    assert "such as d.jpg" in found.said


def test_label_studio_choices_are_classes(tmp_path):
    write(tmp_path, {"x.json": [task("a.jpg", [{"choices": ["cat"]}])], "a.jpg": None})
    assert [row.labels for row in read(tmp_path).rows.values()] == [("cat",)]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("m.csv", "a.jpg,20,10,60,50,cat\na.jpg,100,20,180,90,dog\nb.jpg,,,,,", {}),
        ("m.csv", "a.jpg,cat,20,10,40,40\na.jpg,dog,100,20,80,70\nb.jpg", {"box_format": "xywh"}),
        ("m.txt", "a.jpg 20,10,60,50,cat 100,20,180,90,dog\nb.jpg", {}),
        ("m.csv", "ImageId,PredictionString\na.jpg,cat 20 10 60 50 dog 100 20 180 90\nb.jpg,", {}),
        (
            "m.json",
            {
                "classes": ["cat", "dog"],
                "labels": {
                    "a.jpg": [
                        {"label": 0, "bounding_box": [0.1, 0.1, 0.2, 0.4]},
                        {"label": "dog", "bounding_box": [0.5, 0.2, 0.4, 0.7]},
                    ],
                    "b.jpg": None,
                },
            },
            {},
        ),
    ],
)
def test_boxes_without_named_columns(tmp_path, name, content, options):
    write(tmp_path, {name: content, "a.jpg": None, "b.jpg": None})
    assert read(tmp_path / name, **options).boxes == {"a.jpg": [CAT, DOG], "b.jpg": []}


def test_four_flags_are_no_box(tmp_path):
    write(tmp_path, {"m.txt": "a.jpg 0 0 1 1", "a.jpg": None})
    with pytest.raises(UsageError, match="which column is the label"):
        read(tmp_path / "m.txt")


def test_two_images_with_one_label_file_are_pointed_out(tmp_path):
    files = {"images/a.png": None, "images/a.bmp": None, "labels/a.txt": CAT_LINE}
    assert "images/a.bmp and images/a.png share" in read(write(tmp_path, files)).source.warnings[0]


def test_one_stray_byte_is_named_and_the_encoding_can_be_given(tmp_path):
    text = json.dumps(coco({"a.jpg": []}, (("猫", 1), ("dog", 2))), ensure_ascii=False)
    write(tmp_path, {"x.json": text.encode().replace(b"dog", b"d\xf6g"), "a.jpg": None})
    with pytest.raises(UsageError, match=r"x.json is not utf-8 throughout.*xf6g"):
        read(tmp_path)
    write(tmp_path, {"x.json": text.encode("gbk")})
    assert read(tmp_path, text_encoding="gbk").source.classes.ids == {"猫": 1, "dog": 2}


@pytest.mark.parametrize(
    ("name", "legend"),
    [
        ("label_colors.txt", "0 0 255\tTraffic light\n255 0 0\tcar"),
        ("class_dict.csv", "name,r,g,b\nTraffic light, 0, 0, 255\ncar, 255, 0, 0"),
        (
            "class_dict.csv",
            "sep=;\nClasses of 2024\nb;g;r;name\n255;0;0;Traffic light\n0;0;255;car",
        ),
        (
            "classes.csv",
            "name,note,r,g,b\nTraffic light,lamp 3,0,0,255\ncar,x,255.0,0,0\nTotal,,255,0,255",
        ),
        ("classes.tsv", "color\tid\tlabel\n(255, 0, 0)\t2\tcar\n0000ff\t1\tTraffic light"),
        ("classes.json", {"Traffic light": "#0000FF", "car": [255, 0, 0]}),
        ("palette.txt", "2 car #ff0000\n1 Traffic light #0000ff"),
        (
            "data.yaml",
            "classes:\n- {name: Traffic light, color: [0, 0, 255]}\n"
            "- {name: car, color: [255, 0, 0]}",
        ),
    ],
)
@pytest.mark.parametrize("suffix", ["png", "bmp"])
def test_legends(tmp_path, name, legend, suffix):
    mask = Image.new("RGB", (200, 100), "red")
    mask.paste("black", (0, 0, 9, 9))
    write(tmp_path, {"images/a.jpg": None, f"masks/a.{suffix}": mask, name: legend})
    found = plan(f"{tmp_path} out")
    assert (found.classes, found.values("a.jpg")) == (["Traffic light", "car"], {0, 2})


def test_a_legend_keeps_digits_in_names_and_refuses_what_is_no_colour(tmp_path):
    mask, legend = Image.new("RGB", (200, 100), "red"), "name,r,g,b\nzone 1,0,0,255\nzone 2,255,0,0"
    write(tmp_path, {"images/a.jpg": None, "masks/a.png": mask, "classes.csv": legend})
    assert plan(f"{tmp_path} out").classes == ["zone 1", "zone 2"]
    write(tmp_path, {"classes.csv": legend + "\nzone 3,NaN,0,0"})
    assert "classes.csv, line 4: r is 'NaN'" in refusal(f"{tmp_path} out")[0]


def test_runs_of_several_rows_and_classes_make_one_mask(tmp_path):
    rows = ["a.jpg,3,1 2", "a.jpg,1,101 3 301 1", "a.jpg,2,", "b.jpg,1,0 5"]
    write(tmp_path, {"a.jpg": None, "b.jpg": None})
    masks = []
    for order in (rows, rows[::-1]):
        write(tmp_path, {"m.csv": "\n".join(["ImageId,ClassId,EncodedPixels", *order])})
        found = plan(f"{tmp_path}/m.csv out")
        masks.append(found.row("a.jpg").mask)
    assert found.mask("a.jpg")[:3, :4].tolist() == [[3, 1, 0, 1], [3, 1, 0, 0], [0, 1, 0, 0]]
    assert (masks[0], found.rejected) == (masks[1], [("b.jpg", "bad_mask")])


def test_runs_under_another_name_need_their_direction(tmp_path):
    write(tmp_path, {"a.jpg": None, "m.csv": "img,rle_mask\na.jpg,2 2"})
    _, offered = refusal(f"{tmp_path}/m.csv out")
    assert "--runs-along rows" in offered[1]
    assert plan(offered[1]).mask("a.jpg")[0, :4].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "legend",
    [
        "1 grade 1\n2 grade 2",
        "0 0 255 grade 1\n255 0 0 grade 2",
        "grade 1 0 0 255\ngrade 2 255 0 0",
    ],
)
def test_a_number_in_a_legends_name_stays(tmp_path, legend):
    mask = Image.new("RGB", (200, 100), "red") if "255" in legend else Image.new("L", (200, 100), 2)
    write(tmp_path, {"images/a.jpg": None, "masks/a.png": mask, "classes.txt": legend})
    found = plan(f"{tmp_path} out")
    assert (found.classes, found.values("a.jpg")) == (["grade 1", "grade 2"], {2})


def test_cvats_rotation_in_voc(tmp_path):
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    write(tmp_path, {"a.jpg": None, "a.xml": voc(("cat", 0, 20, 80, 40), inside=turn)})
    assert read(tmp_path).boxes == {"a.jpg": [TURNED]}
