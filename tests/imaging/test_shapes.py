"""An object's mask and points stay on its pixels, through every orientation and fit."""

import io
import itertools

import numpy as np
import pytest
from PIL import ExifTags, Image

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.prepare import accept, prepare_images
from shardmill.model.annotations import Box, Fault, Objects
from shardmill.model.keypoints import Keypoints
from shardmill.options import ImageOptions
from shardmill.sources.annotations.outlines import polygons, runs_of

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

POINTS = Keypoints(("left", "right"), (1, 0))
OUTLINE = polygons([[40, 20, 80, 20, 80, 60, 140, 60, 140, 100, 40, 100]])


def scene():
    """A red L, a green dot on it and a blue dot near the edge, in a picture of 240x120."""
    pixels = np.zeros((120, 240, 3), np.uint8)
    pixels[20:100, 40:80, 0] = pixels[60:100, 40:140, 0] = 255
    pixels[74:86, 114:126, 1] = pixels[24:36, 40:48, 2] = 255
    return pixels


def stored(box, orientation=1, keypoints=None, **options):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(scene()).save(file, "PNG", exif=exif)
    options = ImageOptions(encoding="png", **options).resolved(annotated=True)
    (image,) = prepare_images([accept(file.getvalue(), options)], options)
    boxes, problems = place_boxes("a", Objects((box,), (240, 120)), image.facts, options, keypoints)
    return np.asarray(Image.open(io.BytesIO(image.encoded))) > 127, boxes, problems


def mask_of(box):
    return np.asarray(Image.open(io.BytesIO(box.mask)))


SIZES = [{}, *({"size": "96x80", "fit": fit} for fit in ("pad", "crop", "stretch", "longest"))]


# With orientations 2 to 4 the stated size is the upright one too, and is taken for it.
@pytest.mark.parametrize(("orientation", "size"), [*itertools.product((1, 5, 6, 7, 8), SIZES)])
@pytest.mark.parametrize("mask", [OUTLINE, runs_of(scene()[..., 0] > 0)], ids=["polygon", "runs"])
def test_masks_and_points_follow_the_pixels(orientation, size, mask):
    box = Box("l", 40, 20, 140, 100, mask=mask, points=(120, 80, 2, 44, 30, 1))
    shown, (placed,), _ = stored(box, orientation, POINTS, **size)
    red, found = shown[..., 0], mask_of(placed)
    assert set(np.unique(found)) == {0, 1}
    assert (red & (found > 0)).sum() / (red | (found > 0)).sum() > 0.95
    points = np.reshape(placed.points, (2, 3))
    if orientation in (5, 7):  # mirrors
        points = points[::-1]
    for (x, y, seen), channel, expected in zip(points, (1, 2), (2, 1), strict=True):
        rows, columns = np.nonzero(shown[..., channel])
        if len(rows) < 8:
            assert (x, y, seen) == (0, 0, 0) and size["fit"] == "crop"
            continue
        middle = columns.mean() + 0.5, rows.mean() + 0.5
        assert (x * red.shape[1], y * red.shape[0]) == pytest.approx(middle, abs=0.6)
        assert seen == expected


def test_an_object_whose_box_is_shown_and_whose_mask_is_not_is_dropped():
    box = Box("l", 0, 0, 100, 120, mask=polygons([[0, 0, 50, 0, 50, 120, 0, 120]]))
    _, boxes, problems = stored(box, size="64", fit="crop")
    assert (boxes, [problem.problem for problem in problems]) == ([], [Fault.CROPPED_AWAY])


def test_an_object_thinner_than_a_pixel_keeps_one():
    box = Box("l", 101, 51, 102, 52, mask=polygons([[101, 51, 102, 51, 102, 52]]))
    _, (placed,), _ = stored(box, size="24", fit="pad")
    assert np.argwhere(mask_of(placed)).tolist() == [[11, 10]]
