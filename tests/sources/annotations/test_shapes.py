"""Instance masks and keypoints, from each format to what a record would hold."""

import base64
import io
import json
import random

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.prepared import ImageFacts
from shardmill.model.annotations import Problem
from shardmill.model.errors import UsageError
from shardmill.model.keypoints import mirrored_by_name
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.options import ImageOptions, SourceOptions
from shardmill.sources import open_source
from tests.sources.annotations.exports import voc
from tests.sources.reading import read_items

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

# An L in a picture of 100x50.
OUTLINE = [10, 10, 20, 10, 20, 30, 50, 30, 50, 40, 10, 40]
PIXELS = np.zeros((50, 100), np.uint8)
PIXELS[10:40, 10:20] = PIXELS[30:40, 10:50] = 1
FACTS = ImageFacts(100, 50, b"", 100, 50, 1, "jpeg", b"", b"", False)
NAMES = ["nose", "left_eye", "right_eye"]
POINTS = [30, 20, 2, 40, 15, 1, 0, 0, 0]
STORED_POINTS = pytest.approx([0.3, 0.4, 2, 0.4, 0.3, 1, 0, 0, 0])


class Found:
    def __init__(self, root, **options):
        self.source = open_source(root, SourceOptions(**options))
        items = read_items(self.source)
        self.rejected = [item.detail for item in items if isinstance(item, Rejection)]
        self.problems = [item.detail for item in items if isinstance(item, Problem)]
        self.boxes = []
        for row in (item for item in items if isinstance(item, Row)):
            image, points = ImageOptions().resolved(annotated=True), self.source.keypoints
            boxes, problems = place_boxes(row.id, row.objects, FACTS, image, points)
            self.boxes += boxes
            self.problems += [problem.detail for problem in problems]

    @property
    def masks(self):
        return [np.asarray(Image.open(io.BytesIO(box.mask))).tolist() for box in self.boxes]


def png(pixels, mode=None):
    file, image = io.BytesIO(), Image.fromarray(pixels)
    if mode == "P":
        image.putpalette([random.Random(n).randrange(256) for n in range(768)])
    image.save(file, "PNG")
    return file.getvalue()


def coco(*annotations, categories=({"id": 1, "name": "cat"},)):
    plain = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 30]}
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
            "annotations": [plain | {"id": n} | own for n, own in enumerate(annotations, 1)],
            "categories": list(categories),
        }
    )


def compressed(pixels):
    runs = coco_mask.encode(np.asfortranarray(pixels))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def counted(pixels):
    turns = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0, append=2))
    return {"size": list(pixels.shape), "counts": np.diff(turns, prepend=0).tolist()}


def labelme(*shapes):
    shapes = [{"label": "cat", "group_id": 1} | shape for shape in shapes]
    return json.dumps({"shapes": shapes, "imageWidth": 100, "imageHeight": 50})


def yolo(values, width=2):
    return " ".join(f"{v / (100, 50, 1)[n % width]:g}" for n, v in enumerate(values))


def voc_files(ids, *boxes):
    return {
        "Annotations/a.xml": voc(*(boxes or [("cat", 11, 11, 50, 40)]), size=(100, 50)),
        "SegmentationObject/a.png": png(ids, "P"),
    }


PIECES = [[10, 10, 20, 10, 20, 40, 10, 40], [10, 30, 50, 30, 50, 40, 10, 40]]
UPRIGHT = {"shape_type": "rectangle", "points": [[20, 40], [10, 10]]}
LYING = {"shape_type": "rectangle", "points": [[10, 30], [50, 40]]}
PATCH = base64.b64encode(png(PIXELS[10:40, 10:50] * 255)).decode()
INSTANCES = {
    "coco polygon": {"a.json": coco({"segmentation": [OUTLINE]})},
    "coco flat polygon": {"a.json": coco({"segmentation": OUTLINE, "bbox": None})},
    "coco pieces": {"a.json": coco({"segmentation": [[1, 1, 2, 2], *PIECES]})},
    "coco runs": {"a.json": coco({"segmentation": counted(PIXELS)})},
    "coco compressed runs": {"a.json": coco({"segmentation": compressed(PIXELS)})},
    "coco runs without a box": {"a.json": coco({"segmentation": compressed(PIXELS), "bbox": []})},
    "coco runs at twice the size": {
        "a.json": coco({"segmentation": compressed(PIXELS.repeat(2, 0).repeat(2, 1))})
    },
    "yolo": {"a.txt": f"0 {yolo(OUTLINE)}", "classes.txt": "cat"},
    "yolo box and polygon": {
        "a.txt": f"0 {yolo([30, 25, 40, 30, *OUTLINE])}",
        "classes.txt": "cat",
    },
    "labelme polygon": {"a.json": labelme({"points": np.reshape(OUTLINE, (-1, 2)).tolist()})},
    "labelme group": {"a.json": labelme(UPRIGHT, LYING)},
    "labelme mask": {
        "a.json": labelme({"shape_type": "mask", "points": [[10, 10], [49, 39]], "mask": PATCH})
    },
    "voc": voc_files(np.where(np.arange(100) == 99, 255, PIXELS).astype(np.uint8)),
}


@pytest.fixture
def found(root, write):
    def found(files, task="instances", **options):
        write("JPEGImages/a.jpg" if "Annotations/a.xml" in files else "a.jpg")
        for name, content in files.items():
            write(name, content)
        return Found(root, task=task, **options)

    return found


@pytest.mark.parametrize("form", INSTANCES)
def test_every_format_gives_the_same_mask(found, form):
    read = found(INSTANCES[form])
    assert read.masks == [PIXELS.tolist()]
    (box,) = read.boxes
    corners = box.xmin * 100, box.ymin * 50, box.xmax * 100, box.ymax * 50
    assert (box.label, corners) == ("cat", pytest.approx((10, 10, 50, 40), abs=1.01))
    assert read.problems == read.rejected == []


def test_compressed_runs_are_read_as_pycocotools_wrote_them(found):
    draws = np.random.default_rng(0)
    masks = [(draws.random((50, 100)) < share).astype(np.uint8) for share in (0.002, 0.5, 0.998, 1)]
    read = found({"a.json": coco(*({"segmentation": compressed(mask)} for mask in masks))})
    assert read.masks == [mask.tolist() for mask in masks]


def test_a_circle_is_round(found):
    read = found({"a.json": labelme({"shape_type": "circle", "points": [[50, 25], [50, 5]]})})
    assert np.sum(read.masks) == pytest.approx(np.pi * 20**2, rel=0.02)


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "it has no segmentation"),
        ([[1, 1, 5, 5]], "no polygon of three corners"),
        ([[1, 1, 5, 5, 9, 9, 3]], "a polygon has 7 coordinates"),
        ([[1, 1, 5, "x", 9, 9]], "'x' is no number"),
        ({"size": [50, 100], "counts": [10, 20]}, "do not add up to 100x50"),
        ({"size": [50, 100], "counts": [5010, -10]}, "do not add up"),
        ({"size": [50, 100], "counts": [5000]}, "its mask is empty"),
        ({"size": [50, 100], "counts": compressed(PIXELS)["counts"][:-2]}, "do not add up"),
        ({"size": [50, 100], "counts": "b'xyz'"}, "are not COCO's"),
        ({"size": [10**6, 10**6], "counts": [1, 10**12 - 1]}, "is no [height, width]"),
        (compressed(PIXELS.T), "its mask is 50x100, and the image 100x50"),
    ],
)
def test_a_bad_mask_is_named_and_not_stored(found, segmentation, cause):
    read = found({"a.json": coco({"segmentation": [OUTLINE]}, {"segmentation": segmentation})})
    assert read.masks == [PIXELS.tolist()]
    (problem,) = read.problems
    assert cause in problem and " 2" in problem


def test_a_corner_far_off_the_image_costs_nothing(found):
    read = found({"a.json": coco({"segmentation": [[10, 10, 1e300, 10, 1e300, 40, 10, 40]]})})
    assert np.sum(read.masks) == 90 * 30


def test_an_image_whose_only_object_has_no_mask_is_no_negative(found):
    read = found({"a.txt": "0 .5 .5 .2 .2", "b.jpg": "", "b.txt": f"0 {yolo(OUTLINE)}"})
    assert read.rejected == ["a.txt line 1: it has no polygon of three corners or more"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (voc_files(PIXELS * 2), "has an object 2, and the XML file lists 1"),
        (voc_files(PIXELS * 0), "object 1 (cat) has no pixel"),
        (voc_files(PIXELS.T.copy()), "is 50x100, and the image 100x50"),
        (voc_files(PIXELS, ("dog", 60, 1, 90, 20), ("cat", 11, 11, 50, 40)), "outside its box"),
    ],
)
def test_voc_masks_that_do_not_tell_of_their_objects_are_rejected(found, files, cause):
    (detail,) = found(files).rejected
    assert cause in detail


def test_voc_numbers_count_the_objects_that_cannot_be_read(found):
    read = found(voc_files(PIXELS * 2, ("dog", "x", 1, 90, 20), ("cat", 11, 11, 50, 40)))
    assert ([box.label for box in read.boxes], read.masks) == (["cat"], [PIXELS.tolist()])


PERSON = {"id": 1, "name": "cat", "keypoints": NAMES, "skeleton": [[1, 2], [1, 3]]}
POSE = f"0 .3 .5 .4 .6 {yolo(POINTS, 3)}"
YAML = "names: [cat]\nkpt_shape: [3, 3]\n"
KEYPOINTS = {
    "coco": {"a.json": coco({"keypoints": POINTS}, categories=[PERSON])},
    "coco beside its instances": {
        "instances_train.json": coco({}),
        "person_keypoints_train.json": coco({"keypoints": POINTS}, categories=[PERSON]),
    },
    "coco without a box": {"a.json": coco({"keypoints": POINTS, "bbox": []}, categories=[PERSON])},
    "yolo with flip_idx": {"a.txt": POSE, "data.yaml": YAML + "flip_idx: [0, 2, 1]"},
    "yolo with names": {"a.txt": POSE, "data.yaml": YAML + f"kpt_names: {{0: {NAMES}}}"},
}


@pytest.mark.parametrize("form", KEYPOINTS)
def test_every_format_gives_the_same_points(found, form):
    read = found(KEYPOINTS[form], "keypoints")
    assert [box.points for box in read.boxes] == [STORED_POINTS]
    assert read.source.keypoints.mirrored == (0, 2, 1)
    assert read.problems == read.rejected == []


@pytest.mark.parametrize("files", [{"a.txt": POSE}, {"a.json": coco({"keypoints": POINTS})}])
def test_points_without_names_are_numbered_and_their_pairs_are_not_guessed(found, files):
    read = found(files, "keypoints")
    assert [box.points for box in read.boxes] == [STORED_POINTS]
    assert (read.source.keypoints.names, read.source.keypoints.mirrored) == (("0", "1", "2"), None)
    assert found(files, "keypoints", swap_points="1=2").source.keypoints.mirrored == (0, 2, 1)
    assert found(files, "keypoints", swap_points="none").source.keypoints.mirrored == (0, 1, 2)


def test_points_without_a_visibility(found):
    files = {"a.txt": "0 .3 .5 .4 .6 .3 .4 0 0", "data.yaml": "names: [cat]\nkpt_shape: [2, 2]"}
    assert found(files, "keypoints").boxes[0].points == pytest.approx([0.3, 0.4, 2, 0, 0, 0])


def test_classes_with_other_points_share_one_list(found):
    bird = {"id": 2, "name": "bird", "keypoints": ["tail", "nose"], "skeleton": [[1, 2]]}
    objects = [{"category_id": 2, "keypoints": [50, 25, 1, 30, 20, 2]}, {"category_id": 3}]
    classes = [bird, PERSON, {"id": 3, "name": "ball"}]
    read = found({"a.json": coco(*objects, categories=classes)}, "keypoints")
    assert read.source.keypoints.names == (*NAMES, "tail")
    assert read.source.keypoints.skeleton == ((0, 1), (0, 2), (3, 0))
    expected = [0.3, 0.4, 2, *[0] * 6, 0.5, 0.5, 1]
    assert [box.points for box in read.boxes] == [pytest.approx(expected), (0,) * 12]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (POINTS[:6], "it has 2 keypoints, and its class has 3"),
        (POINTS[:8], "8 values, and not 3 for each"),
        ([30, 20, 0.9, *POINTS[3:]], "the visibility 0.9"),
        ([300, 20, 2, *POINTS[3:]], "loses 1 point off the image"),
    ],
)
def test_bad_points_are_named(found, points, cause):
    file = coco({"keypoints": POINTS}, {"keypoints": points}, categories=[PERSON])
    (problem,) = found({"a.json": file}, "keypoints").problems
    assert cause in problem


@pytest.mark.parametrize(
    ("files", "task", "options", "message"),
    [
        ({"a.json": coco({})}, "instances", {}, "has a polygon or a run-length mask"),
        ({"a.json": coco({})}, "keypoints", {}, "This coco source has no keypoints"),
        ({"a.txt": "0 .5 .5 .2 .2"}, "instances", {}, "This yolo source has no mask"),
        ({"a.txt": POSE}, "instances", {}, "This yolo source has no mask"),
        (INSTANCES["yolo"], "keypoints", {}, "This yolo source has no keypoints"),
        ({"Annotations/a.xml": voc(("cat", 1, 1, 9, 9))}, "instances", {}, "This voc source"),
        ({"a.txt": POSE, "data.yaml": "names: [a]\nkpt_shape: 3"}, "keypoints", {}, "kpt_shape in"),
        ({"a.txt": POSE, "data.yaml": YAML + "flip_idx: [1, 2]"}, "keypoints", {}, "flip_idx in"),
        ({"a.txt": POSE}, None, {"swap_points": "1=2"}, "Add --task keypoints"),
        (KEYPOINTS["coco"], "keypoints", {"swap_points": "nose=left_ey"}, "'left_eye'"),
        ({"a.txt": POSE}, "keypoints", {"swap_points": "0=1,1=2"}, "a point of another pair"),
    ],
)
def test_what_is_not_there_is_refused(found, files, task, options, message):
    with pytest.raises(UsageError, match=message):
        found(files, task, **options)


@pytest.mark.parametrize(
    ("names", "mirrored"),
    [
        ("left_eye right_eye nose", (1, 0, 2)),
        ("RHip LHip Neck", (1, 0, 2)),
        ("ear-L ear-R paw1.left paw2.left paw1.right paw2.right", (1, 0, 4, 5, 2, 3)),
        ("topLeft topRight bottomRight bottomLeft", (1, 0, 3, 2)),
        ("tip", (0,)),
        ("left_eye right_eye left_ear", None),
        ("oeil_gauche oeil_droit", None),
    ],
)
def test_sides_are_read_from_names(names, mirrored):
    assert mirrored_by_name(names.split()) == mirrored
