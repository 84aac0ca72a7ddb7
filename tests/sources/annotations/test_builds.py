"""Whole builds, read back as a trainer would."""

import json

import numpy as np
import pytest

import shardmill
from shardmill.records import features as keys
from tests.sources.annotations.exports import coco, read, voc, write

CORNERS = (keys.XMIN, keys.YMIN, keys.XMAX, keys.YMAX)


def problems(dataset):
    with open(f"{dataset.path}/annotation_problems.jsonl") as file:
        return sorted((line["id"], line["problem"]) for line in map(json.loads, file))


def test_bccd(data, tmp_path):
    shardmill.build(data / "bccd-voc", tmp_path / "out")
    dataset = shardmill.open(tmp_path / "out")
    assert dataset.counts == {"train": 205, "validation": 87, "test": 72}
    assert sum(len(record.boxes) for record in dataset) == 4886
    assert dataset.metadata.statistics["boxes"]["count"] == 4886
    assert [id for id, problem in problems(dataset) if problem == "empty"] == [
        "JPEGImages/BloodImage_00338.jpg",
        "JPEGImages/BloodImage_00343.jpg",
    ]
    first = dataset["JPEGImages/BloodImage_00007.jpg"].features
    assert [first[key][0] for key in CORNERS] == pytest.approx(
        [193 / 640, 92 / 480, 387 / 640, 285 / 480]
    )


def test_tiny_coco(data, tmp_path):
    shardmill.build(data / "tiny-coco", tmp_path / "out", size=128)
    dataset = shardmill.open(tmp_path / "out")
    boxes = [box for record in dataset for box in record.boxes]
    assert (len(dataset), len(boxes), sum(box.is_crowd for box in boxes)) == (16, 197, 1)
    assert (dataset.classes[1], dataset.classes[90]) == ("person", "toothbrush")
    assert dataset["000000391895.jpg"].features[keys.SOURCE_ID] == [b"391895"]


def test_the_csv_of_bccd_agrees_with_its_xml(data):
    def corners(found):
        boxes = [(row.image, box) for row in found.items for box in row.objects.boxes]
        return {(image, b.label, b.xmin, b.ymin, b.xmax, b.ymax) for image, b in boxes}

    assert corners(read(data / "bccd-voc/test.csv")) == corners(read(data / "bccd-voc"))


@pytest.mark.parametrize("form", ["voc", "coco", "yolo", "csv"])
def test_every_format_stores_the_same_boxes(tmp_path, form):
    boxes = [("cat", 20.5, 10.25, 61, 50), ("dog", 0, 33, 200, 100)]
    lines = [
        f"{n} {(x0 + x1) / 400:.6f} {(y0 + y1) / 200:.6f} {(x1 - x0) / 200} {(y1 - y0) / 100}"
        for n, (_, x0, y0, x1, y1) in enumerate(boxes)
    ]
    rows = ["path,label,xmin,ymin,xmax,ymax", *(",".join(map(str, ("a.jpg", *b))) for b in boxes)]
    files = {
        "voc": {"a.xml": voc(*boxes), "b.xml": voc()},
        "coco": {"x.json": coco({"a.jpg": boxes, "b.jpg": []})},
        "yolo": {"a.txt": "\n".join(lines), "classes.txt": "cat\ndog"},
        "csv": {"x.csv": "\n".join([*rows, "b.jpg,,,,,"])},
    }[form]
    folder = write(tmp_path / "in", files | {"a.jpg": None, "b.jpg": None})
    shardmill.build(folder / "x.csv" if form == "csv" else folder, tmp_path / "out", size=100)
    dataset = shardmill.open(tmp_path / "out")
    stored = dataset["a.jpg"].features
    assert stored[keys.BOX_LABEL] == [1, 2]
    # 200x100 is halved, and lies in the middle of a square.
    expected = [
        (x0 / 200, 0.25 + y0 / 200, x1 / 200, 0.25 + y1 / 200) for _, x0, y0, x1, y1 in boxes
    ]
    np.testing.assert_allclose(np.transpose([stored[key] for key in CORNERS]), expected, atol=1e-4)
    assert dataset["b.jpg"].boxes == []
    assert dataset.metadata.annotation_problems == {}
