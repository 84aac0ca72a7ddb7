import math

import numpy as np
import pytest
from PIL import Image

from shardmill.imaging.drawing import annotated, class_colour
from shardmill.model.annotations import Box


def extent(picture):
    return picture.convert("L").point(lambda value: 255 * bool(value)).getbbox()


@pytest.mark.parametrize("box", [Box("", 10, 5, 30, 15), Box("", 0.25, 0.25, 0.75, 0.75, True)])
def test_a_box_is_drawn_on_its_pixels_at_any_scale(box):
    picture = Image.new("L", (40, 20))
    assert extent(annotated(picture, [box])) == (10, 5, 30, 15)
    assert extent(annotated(picture, [box], side=200)) == (50, 25, 150, 75)
    assert extent(picture) is None


def test_a_mask_tints_classes_but_not_background_or_padding():
    mask = np.array([[0, 1], [255, 2]], np.uint8)
    drawn = np.asarray(annotated(Image.new("RGB", (2, 2)), mask=mask, side=8))
    assert not drawn[:, :4].any()
    assert np.allclose(drawn[:4, 4:], np.divide(class_colour(1), 2), atol=0.5)
    assert np.allclose(drawn[4:, 4:], np.divide(class_colour(2), 2), atol=0.5)


@pytest.mark.parametrize("name", ["cat", "кот 猫", "two\nlines\x1b", "long " * 500])
def test_a_name_is_written_above_its_box(name):
    drawn = annotated(Image.new("RGB", (90, 90)), [Box(name, 70, 40, 90, 60)], class_ids={name: 3})
    assert extent(drawn)[1::2] == (28, 60)
    assert drawn.getpixel((89, 59)) == class_colour(3)


def test_boxes_that_make_no_sense_do_not_stop_the_drawing():
    boxes = [Box("", math.nan, 0, 1, 1), Box("", 8, 8, 2, 2), Box("", 1e30, 5, 1e31, 5)]
    assert extent(annotated(Image.new("RGB", (10, 10)), boxes)) == (2, 2, 10, 8)
