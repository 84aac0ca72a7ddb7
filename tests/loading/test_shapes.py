"""Builds with instance masks and keypoints, as each reader sees them."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools.coco import COCO

import shardmill
from shardmill.loading.elements import collate
from shardmill.model.errors import UsageError
from shardmill.records import features as keys
from tests.support import build, records, shard_bytes

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

NAMES = ["left_dot", "right_dot", "unseen"]


def draw_source(root):
    """Image n has n red bars, each with a green dot at its left and a blue one at its right."""
    images, annotations = [], []
    for n, (width, height) in enumerate([(96, 64), (64, 96), (96, 80), (80, 80)]):
        pixels = np.zeros((height, width, 3), np.uint8)
        for left, top in [(4 + 6 * k, 4 + 20 * k) for k in range(n)]:
            right, bottom, y = left + 44, top + 16, top + 8
            pixels[top:bottom, left:right, 0] = 255
            pixels[y - 4 : y + 4, left + 2 : left + 10, 1] = 255
            pixels[y - 4 : y + 4, right - 10 : right - 2, 2] = 255
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": n,
                    "category_id": 1,
                    "bbox": [left, top, 44, 16],
                    "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                    "keypoints": [left + 6, y, 2, right - 6, y, 1, 0, 0, 0],
                }
            )
        root.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(root / f"{n}.png")
        images.append({"id": n, "file_name": f"{n}.png", "width": width, "height": height})
    categories = [{"id": 1, "name": "bar", "keypoints": NAMES, "skeleton": [[1, 2]]}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "all.json").write_text(json.dumps(content))
    return root


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    source = draw_source(root / "source")
    for task in ("instances", "keypoints"):
        build(source, root / task, task=task, encoding="png")
    return root


def test_the_keys_are_the_object_detection_apis(built):
    found = records(built / "keypoints/latest")["1.png"]
    assert found["image/object/keypoint/x"] == pytest.approx([10 / 64, 42 / 64, 0])
    assert found["image/object/keypoint/y"] == pytest.approx([12 / 96, 12 / 96, 0])
    assert found["image/object/keypoint/visibility"] == [2, 1, 0]
    assert found["image/object/keypoint/num"] == [2]
    masks = records(built / "instances/latest")["3.png"]["image/object/mask"]
    assert [mask[:4] for mask in masks] == [b"\x89PNG"] * 3


def test_a_record_has_them_as_arrays(built):
    instances, points = (shardmill.open(built / task) for task in ("instances", "keypoints"))
    for record in instances:
        assert (record.instance_masks.sum(axis=0) == (record.pixels[..., 0] > 0)).all()
        assert record.keypoints is None
    assert instances["0.png"].instance_masks.shape == (0, 64, 96)
    assert points["1.png"].keypoints[0, 1].tolist() == pytest.approx([12 / 96, 42 / 64, 1])
    assert (points["0.png"].keypoints.shape, points["0.png"].instance_masks) == ((0, 3, 3), None)
    assert points.metadata.keypoints.names == tuple(NAMES)


AUGMENTED = {"augment": {"crop": 0.6, "flip": 0.5}, "seed": 1, "epochs": 6}
WAYS = [
    {},
    {"size": 64, "batch_size": 4},
    {"size": 72, "fit": "crop", "batch_size": 2, "max_boxes": 5, **AUGMENTED},
    {"size": 96, **AUGMENTED},
    AUGMENTED,
]


def elements(path, way, **options):
    for element in shardmill.load_numpy(path, **way, **options):
        if "batch_size" not in way:
            yield element
            continue
        yield from ({k: v[n] for k, v in element.items()} for n in range(len(element["id"])))


@pytest.mark.parametrize("way", WAYS)
def test_masks_follow_the_pixels_in_load(built, way):
    for element in elements(built / "instances", way):
        masks, red = element["instance_masks"], element["image"][..., 0] > 127
        assert masks.shape == (len(element["boxes"]), *red.shape) and masks.dtype == np.uint8
        assert not masks[element["num_boxes"] :].any()
        assert (masks.any(axis=0) != red).sum() <= 0.08 * red.sum()
        for mask, box in zip(masks[: element["num_boxes"]], element["boxes"], strict=False):
            if (places := np.argwhere(mask)).size:
                around = [*places.min(axis=0), *places.max(axis=0) + 1]
                assert around == pytest.approx(box * (red.shape * 2), abs=1)


@pytest.mark.parametrize("way", WAYS)
def test_points_follow_the_pixels_and_swap_in_a_flip(built, way):
    colours, lost = set(), 0
    for element in elements(built / "keypoints", way, box_format="xyxy"):
        assert not element["keypoints"][element["num_boxes"] :].any()
        for left, right, unseen in element["keypoints"][: element["num_boxes"]]:
            assert not unseen.any() and (left[0] < right[0] or not right[2])
            for side, (x, y, seen) in enumerate((left, right)):
                if seen:
                    row, column = int(y - 1e-3), int(x - 1e-3)  # it may lie on the edge
                    assert element["image"][row, column, 1 if seen == 2 else 2] > 127
                    colours.add((side, seen))
                else:
                    assert x == y == 0
                    lost += 1
    assert len(colours) == (4 if "augment" in way else 2)
    assert bool(lost) == ("augment" in way)


@pytest.mark.parametrize("options", [{"size": 48}, {"size": 40, "fit": "crop", "max_boxes": 4}])
@pytest.mark.parametrize("task", ["instances", "keypoints"])
def test_data_source_agrees_with_load(built, task, options):
    key, options = task.replace("instances", "instance_masks"), options | {"box_format": "xywh"}
    (batch,) = shardmill.load_numpy(
        built / task, batch_size=4, shuffle=False, keys=[key], **options
    )
    found = collate(list(shardmill.data_source(built / task, keys=[key], **options)))
    assert found[key].dtype == batch[key].dtype and batch[key].any()
    np.testing.assert_allclose(found[key], batch[key], atol=1e-4)


def test_as_supervised_has_them_among_the_targets(built):
    _, target = shardmill.load(built / "keypoints", as_supervised=True).element_spec
    assert list(target) == ["boxes", "labels", "keypoints"]


def test_points_are_not_flipped_by_a_guess(tmp_path):
    file = draw_source(tmp_path / "in") / "all.json"
    file.write_text(file.read_text().replace("left_dot", "a").replace("right_dot", "b"))
    build(file, tmp_path / "out", task="keypoints")
    with pytest.raises(UsageError, match="--swap-points"):
        shardmill.load(tmp_path / "out", augment=True)
    again = build(file, tmp_path / "out", task="keypoints", swap_points="a=b")
    assert (again.published, again.decoded) == (True, 0)
    assert shardmill.open(tmp_path / "out").metadata.keypoints.mirrored == (1, 0, 2)


def test_an_edited_outline_decodes_nothing_and_equals_a_clean_build(built, tmp_path):
    source = draw_source(tmp_path / "in")
    shutil.copytree(built / "instances", tmp_path / "out", symlinks=True)
    build(source, tmp_path / "out", task="instances", encoding="png")
    content = json.loads((source / "all.json").read_text())
    del content["annotations"][0]["segmentation"][0][-2:]
    (source / "all.json").write_text(json.dumps(content))
    again = build(source, tmp_path / "out", task="instances", encoding="png")
    assert (again.decoded, again.changes["relabelled"]) == (0, 1)
    clean = build(source, tmp_path / "clean", task="instances", encoding="png")
    assert (
        shard_bytes(again.path) == shard_bytes(clean.path) != shard_bytes(built / "instances/v0001")
    )


def test_a_column_named_keypoints_stays_a_column(tmp_path):
    source = draw_source(tmp_path / "in")
    rows = [{"path": str(source / "1.png"), "label": "a", "keypoints": [1.0, 2.0, 3.0]}]
    build(rows, tmp_path / "out")
    (element,) = shardmill.load_numpy(tmp_path / "out")
    assert element["keypoints"].tolist() == [1, 2, 3]


def test_other_formats_get_them_too(built, tmp_path):
    shardmill.export(built / "instances", tmp_path / "masks", format="parquet")
    table = pq.read_table(next((tmp_path / "masks").rglob("*.parquet")))
    stored = records(built / "instances/latest")
    assert table["instance_masks"].to_pylist() == [r[keys.INSTANCE_MASK] for r in stored.values()]
    (note,) = shardmill.inspect(built / "keypoints", export=tmp_path / "files").notes
    assert "not their masks or keypoints" in note


@pytest.mark.parametrize("size", [None, 320])
def test_tiny_coco_agrees_with_pycocotools(data, tmp_path, size):
    build(data / "tiny-coco", tmp_path / "out", task="instances", size=size, fit=size and "stretch")
    truth, overlaps = COCO(data / "tiny-coco/instances_train2017_small.json"), []
    for record in shardmill.open(tmp_path / "out"):
        annotations = truth.imgToAnns[int(record.features[keys.SOURCE_ID][0])]
        for annotation, mask in zip(annotations, record.instance_masks, strict=True):
            theirs = Image.fromarray(truth.annToMask(annotation) * 255)
            theirs = np.asarray(theirs.resize(mask.shape[::-1], Image.Resampling.BOX)) > 127
            overlaps.append(((theirs & (mask > 0)).sum(), (theirs | (mask > 0)).sum()))
    both, either = np.transpose(overlaps)
    assert len(overlaps) == 197
    assert both.sum() / either.sum() > 0.98 if size else (both == either).all()
