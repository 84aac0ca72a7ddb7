"""Boxes and masks stay on their objects, whatever happens to the pixels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardmill
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as f
from tests.loading.handmade import noise, write_version

IGNORE = 200


def scene(number):
    """A red and a green rectangle, in opposite corners of a blue picture. The first has none."""
    random = np.random.default_rng(number)
    height, width = map(int, random.integers(40, 90, 2))
    image = np.full((height, width, 3), (0, 0, 255), np.uint8)
    mask = np.zeros((height, width, 1), np.uint8)
    row = {key: [] for key in (f.YMIN, f.XMIN, f.YMAX, f.XMAX, f.BOX_LABEL, f.IS_CROWD)}
    for label in (1, 2) if number else ():
        top, left = random.integers(0, 8, 2) + (label - 1) * np.array([height - 19, width - 19])
        bottom, right = np.array([top, left]) + random.integers(8, 12, 2)
        image[top:bottom, left:right] = np.eye(3)[label - 1] * 255
        mask[top:bottom, left:right] = label
        values = (top / height, left / width, bottom / height, right / width, label, label - 1)
        for key, value in zip(row, values, strict=True):
            row[key].append(value)
    return row | {f.ID: str(number), f.ENCODED: image, f.MASK: mask}


SCENES = [scene(number) for number in range(12)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    output = tmp_path_factory.mktemp("scenes")
    schema = f.make_schema(label="none", boxes=True, masks=True)
    write_version(output, schema, {"test": [SCENES]}, task="detect", ignore=IGNORE)
    return output


def extent(found):
    rows, columns = np.nonzero(found)
    return [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch", None])
def test_boxes_and_masks_follow_the_pixels(scenes, fit, augment):
    size = {"width": 80, "height": 56, "fit": fit} if fit else {}
    kept = dropped = 0
    for record in shardmill.load_numpy(scenes, "test", augment=augment, seed=1, epochs=3, **size):
        image, mask = record["image"].astype(int), record["mask"][..., 0]
        assert set(np.unique(mask)) <= {0, 1, 2, IGNORE}
        assert_array_equal(mask == IGNORE, image.sum(axis=2) == 0)
        assert_array_equal(record["is_crowd"], record["box_labels"] - 1)
        assert record["num_boxes"] == len(record["boxes"])
        boxes = dict(zip(record["box_labels"], record["boxes"] * (mask.shape * 2), strict=True))
        for label in (1, 2):
            painted = image[..., label - 1] > image[..., 2]
            if label not in boxes:
                assert not painted.any() and label not in mask
                dropped += record["id"] != b"0"
            elif min(boxes[label][2:] - boxes[label][:2]) > 2:
                assert_allclose(extent(painted), boxes[label], atol=1.01)
                assert_allclose(extent(mask == label), boxes[label], atol=1.01)
                kept += 1
    assert kept > 15
    assert (dropped > 0) == (augment or fit == "crop")


def test_boxes_are_padded_and_counted(scenes):
    options = {"batch_size": 12, "keys": ["boxes", "box_labels", "num_boxes"]}
    (batch,) = shardmill.load_numpy(scenes, "test", **options)
    corners = [SCENES[1][key] for key in (f.YMIN, f.XMIN, f.YMAX, f.XMAX)]
    assert_allclose(batch["boxes"][:2], [np.zeros((2, 4)), np.transpose(corners)], atol=1e-7)
    assert batch["box_labels"][:2].tolist() == [[-1, -1], [1, 2]]
    assert batch["num_boxes"][:2].tolist() == [0, 2]


def test_max_boxes_gives_a_static_shape_and_never_cuts(scenes):
    options = {"batch_size": 4, "size": 16, "as_supervised": True, "drop_remainder": True}
    batches = shardmill.load(scenes, "test", max_boxes=5, **options)
    assert batches.element_spec[1]["boxes"].shape == (4, 5, 4)
    assert next(iter(batches))[1]["labels"][1].numpy().tolist() == [1, 2, -1, -1, -1]
    with pytest.raises(import_tensorflow().errors.InvalidArgumentError, match="Raise max_boxes"):
        list(shardmill.load(scenes, "test", max_boxes=1, **options))


def test_a_segmentation_dataset_is_supervised_by_its_masks(tmp_path):
    rows = [{f.ID: "a", f.ENCODED: noise(0), f.MASK: noise(1, channels=1)}]
    schema = f.make_schema(label="none", masks=True)
    write_version(tmp_path, schema, {"train": [rows]}, task="segment", encoding="raw")
    ((image, mask),) = shardmill.load_numpy(tmp_path, as_supervised=True, augment={"flip": 1})
    assert_array_equal(image, noise(0)[:, ::-1])
    assert_array_equal(mask, noise(1, channels=1)[:, ::-1])


@pytest.mark.parametrize(("name", "channels"), [("crop", 3), ("flip", 3), ("color", 3), (True, 1)])
def test_augmentation_is_new_for_each_record_and_epoch_and_seeded(tmp_path, name, channels):
    rows = [{f.ID: str(n), f.ENCODED: noise(0, 16, 16, channels), f.LABEL: 0} for n in range(16)]
    write_version(tmp_path, f.make_schema(), {"test": [rows]})

    def two_passes(seed):
        batches = shardmill.load(tmp_path, "test", batch_size=8, augment=name, seed=seed)
        return np.array([[batch["image"] for batch in batches] for _ in range(2)])

    passes = two_passes(0)
    assert passes.shape == (2, 2, 8, 16, 16, channels)
    assert len({image.tobytes() for image in passes[0, 0]}) > 1
    assert not np.array_equal(passes[0, 0], passes[0, 1])
    assert not np.array_equal(passes[0], passes[1])
    assert_array_equal(two_passes(0), passes)
    assert not np.array_equal(two_passes(1), passes)
