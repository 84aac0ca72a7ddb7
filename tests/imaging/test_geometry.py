import io
import math
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.prepared import ImageFacts
from shardmill.model.annotations import Box, Objects
from shardmill.options import ImageOptions


def bounds(found):
    rows, columns = np.flatnonzero(found.any(axis=1)), np.flatnonzero(found.any(axis=0))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]


def corners(box):
    return [box.xmin, box.ymin, box.xmax, box.ymax]


def ids_of(prepared):
    mask = Image.open(io.BytesIO(prepared.mask))
    assert (mask.format, mask.mode) == ("PNG", "L")
    return np.asarray(mask)


def place(*boxes, size=(200, 100), stated=None, orientation=1, **options):
    facts = ImageFacts(0, 0, b"", *size, orientation, "jpeg", b"", b"", False)
    resolved = ImageOptions(**options).resolved(annotated=True)
    return place_boxes("a.jpg", Objects(boxes, stated), facts, resolved)


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch", "shortest", "longest"])
@pytest.mark.parametrize("orientation", range(1, 9))
@settings(max_examples=10)
@given(
    width=st.integers(40, 700),
    shape=st.floats(0.5, 2),
    target=st.tuples(st.integers(32, 64), st.integers(32, 64)),
    shares=st.tuples(*[st.floats(0, 0.4)] * 2, *[st.floats(0.6, 1)] * 2),
    format=st.sampled_from(["JPEG", "PNG"]),
    drawn_on_file=st.booleans(),
)
def test_the_box_and_the_mask_stay_on_a_rectangle(
    prepare,
    saved,
    turned_file,
    fit,
    orientation,
    width,
    shape,
    target,
    shares,
    format,
    drawn_on_file,
):
    height = round(width * shape)
    left, top, right, bottom = np.rint(np.multiply(shares, [width, height] * 2)).astype(int)
    drawn = np.zeros((height, width), np.uint8)
    drawn[top:bottom, left:right] = 255
    file = turned_file(Image.fromarray(drawn), orientation, format, quality=95)
    if drawn_on_file and orientation > 4 and width != height:
        drawn = np.asarray(Image.open(io.BytesIO(file)))
    objects = Objects((Box("thing", *map(float, bounds(drawn > 127))),), drawn.shape[::-1])
    options = {
        "width": target[0],
        "height": target[1],
        "fit": fit,
        "encoding": "raw",
        "channels": 1,
    }

    prepared = prepare(file, saved((drawn > 127).astype(np.uint8) * 7), **options)
    [box], problems = place_boxes("a", objects, prepared.facts, ImageOptions(**options))

    size = prepared.facts.width, prepared.facts.height
    expected = pytest.approx(np.multiply(corners(box), size * 2), abs=1)
    stored, ids = np.frombuffer(prepared.encoded, np.uint8).reshape(size[::-1]), ids_of(prepared)
    assert not problems
    assert bounds(stored > 127) == expected
    assert bounds(ids == 7) == expected
    assert ids.shape == stored.shape
    assert set(np.unique(ids)) <= ({0, 7, 255} if fit == "pad" else {0, 7})


def test_bccd_keeps_4886_of_4888_boxes(data):
    kept, faults = 0, []
    for path in (data / "bccd-voc").rglob("*.xml"):
        found = ElementTree.parse(path).findall("object/bndbox")
        sides = ("xmin", "ymin", "xmax", "ymax")
        boxes = [Box("cell", *(float(box.findtext(side)) for side in sides)) for box in found]
        placed, problems = place(*boxes, size=(640, 480), stated=(640, 480), width=320, height=320)
        kept += len(placed)
        faults += [problem.problem for problem in problems]
    assert (kept, faults) == (4886, ["empty", "empty"])


@pytest.mark.parametrize(
    ("drawn", "fault"),
    [
        ((90, 10, 60, 20), "inverted"),
        ((90, 20, 60, 10), "inverted"),
        ((60, 10, 60, 20), "empty"),
        ((100, 10, 100 + 1e-9, 20), "empty"),
        ((math.nan, 10, 60, 20), "malformed"),
        ((60, 10, math.inf, 20), "malformed"),
        ((200, 10, 260, 20), "outside"),
        ((0, 10, 50, 20), "cropped_away"),
    ],
)
def test_a_bad_box_is_dropped_and_named(drawn, fault):
    good = Box("good", 50, 0, 150, 100)
    boxes, [problem] = place(good, Box("bad", *drawn), width=50, height=50, fit="crop")
    assert [(box.label, corners(box)) for box in boxes] == [("good", [0, 0, 1, 1])]
    assert (problem.id, problem.problem) == ("a.jpg", fault)
    assert problem.detail.startswith("box 2 (bad;")


def test_a_box_past_the_edge_is_clipped_to_the_image_not_to_the_padding():
    [box], [problem] = place(Box("a", 100, -30, 230, 50), width=100, height=100)
    assert (corners(box), box.area, problem.problem) == ([0.5, 0.25, 1, 0.5], 1250, "clipped")
    [box], problems = place(Box("a", 0, 0, 1.000001, 1, relative=True))
    assert (corners(box), problems) == ([0, 0, 1, 1], [])


def test_a_stated_area_and_the_flags_follow_the_box():
    half_seen = Box("a", 0, 0, 100, 100, area=4000, is_crowd=True, difficult=True)
    [box], _ = place(half_seen, width=50, height=50, fit="crop")
    assert box == Box("a", 0, 0, 0.5, 1, True, 500, True, True, False)


@pytest.mark.parametrize(
    ("stated", "orientation", "drawn", "expected", "outcome"),
    [
        ((0, 0), 1, (0, 0, 50, 50), [0, 0, 0.25, 0.5], None),
        ((200, 100), 6, (0, 0, 50, 50), [0, 0, 0.25, 0.5], None),
        ((100, 200), 6, (0, 0, 50, 50), [0.75, 0, 1, 0.5], None),
        ((400, 200), 1, (0, 0, 50, 50), [0, 0, 0.125, 0.25], "scaled"),
        ((200, 400), 6, (0, 0, 100, 100), [0.75, 0, 1, 0.5], "scaled"),
        ((400, 400), 1, (0, 0, 300, 200), [0, 0, 0.75, 0.5], "scaled"),
        ((100, 200), 1, (0, 0, 50, 50), [0, 0, 0.25, 0.5], "ignored"),
        ((20, 10), 1, (0, 0, 50, 50), [0, 0, 0.25, 0.5], "ignored"),
    ],
)
def test_the_stated_size_says_what_the_boxes_were_drawn_on(
    stated, orientation, drawn, expected, outcome
):
    [box], problems = place(Box("a", *drawn), stated=stated, orientation=orientation)
    assert corners(box) == expected
    assert [(p.problem, outcome in p.detail) for p in problems] == [("size_mismatch", True)] * bool(
        outcome
    )


IDS = np.array([[0, 1, 2], [3, 1, 0]], np.uint8)
IMAGE = np.zeros((2, 3), np.uint8)


def test_a_masks_ids_survive_every_way_of_saving_it(prepare, saved):
    palette = Image.fromarray(IDS)
    palette.putpalette([9, 9, 9, 128, 0, 0, 0, 128, 0, 200, 200, 0])
    masks = [saved(palette), saved(palette, transparency=0), saved(palette, "GIF"), saved(IDS)]
    masks += [saved(IDS.astype(np.uint16)), saved(np.dstack([IDS] * 3)), saved(IDS, "TIFF")]
    for mask in [*masks, IDS, IDS.astype(np.int64), IDS.astype(float)[:, :, None]]:
        assert ids_of(prepare(IMAGE, mask)).tolist() == IDS.tolist()
    assert ids_of(prepare(IMAGE, saved(IDS > 0))).tolist() == [[0, 1, 1], [1, 1, 0]]


def test_a_shallow_grey_mask_keeps_its_own_values(data, prepare):
    [path] = (data / "pngsuite").rglob("basn0g02.png")
    prepared = prepare(np.zeros((32, 32), np.uint8), path.read_bytes())
    assert np.unique(ids_of(prepared)).tolist() == [0, 1, 2, 3]


def test_a_mask_is_padded_with_the_ignore_value(prepare):
    prepared = prepare(IMAGE, IDS, size="3x4", fit="pad", mask_ignore=99)
    assert ids_of(prepared).tolist() == [[99] * 3, *IDS.tolist(), [99] * 3]


def test_a_mask_that_cannot_keep_its_ids_is_rejected(rejection, saved):
    cases = [
        (saved(IDS.astype(np.uint16) * 100), "bad_mask", "holds 300"),
        (IDS.astype(int) - 1, "bad_mask", "holds -1"),
        (IDS / 2, "bad_mask", "holds 0.5"),
        (saved(np.dstack([IDS, IDS * 0, IDS])), "bad_mask", "colours"),
        (saved(np.dstack([IDS * 0, IDS])), "bad_mask", "alpha"),
        (saved(IDS, "JPEG"), "bad_mask", "JPEG"),
        (b"", "bad_mask", "no bytes"),
        (saved(IDS)[:50], "bad_mask", "cannot be read"),
        (saved(IDS.T), "mask_size", "the mask is 2x3, the image 3x2"),
    ]
    for mask, reason, words in cases:
        rejected = rejection(IMAGE, mask)
        assert (rejected.reason, words in rejected.detail) == (reason, True), rejected
