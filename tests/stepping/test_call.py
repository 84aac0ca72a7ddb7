"""What a step is given, and what is made of what it returns."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from shardmill import Box, Example, UsageError
from shardmill.model.annotations import Objects
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.records.features import make_schema
from shardmill.records.planned import RecordSpec
from shardmill.stepping.call import call_step
from shardmill.stepping.job import StepJob
from shardmill.stepping.outcomes import StepOutcome
from shardmill.user_code.packed import PackedFunction

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.fixture
def call():
    def call(function, image=PIXELS, mask=None, schema=None, id="a.jpg", **fields):
        spec = RecordSpec(schema or make_schema(), ImageOptions(encoding="png").resolved(), 0)
        job = StepJob(PackedFunction.of("--step", "step", function), spec, "", [], 0)
        row = Row(id, 7, split="train", **fields)
        return call_step(job, row, (image, mask), None)

    return call


def stored(called, id="a.jpg"):
    return np.asarray(Image.open(io.BytesIO(called.images[id].image.encoded)))


def test_image_mask_and_boxes_are_upright_and_at_full_size(call):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "PNG", exif=exif)
    mask = np.zeros((40, 60), np.uint8)
    mask[:10, :20] = 3
    objects = Objects((Box("cat", 0, 0, 20, 10), Box("cat", 5, 5, 5, 9)), stated_size=(60, 40))

    def step(example):
        assert (example.id, example.split, example.labels) == ("a.jpg", "train", [])
        assert np.array_equal(example.image, np.rot90(PIXELS, -1))
        assert example.boxes == [Box("cat", 30, 0, 40, 20)]
        assert example.mask.getbbox() == (30, 0, 40, 20)
        assert example.mask.getextrema() == (0, 3)

    called = call(step, file.getvalue(), mask, objects=objects)
    assert called.outcome.examples == []
    assert [code for code, _ in called.outcome.problems] == ["empty"]


def test_columns_and_targets_are_typed_and_come_back_as_they_were(call):
    kinds = {"n": ("int64", "scalar"), "t": ("bytes", "list"), "gap": ("float", "optional")}

    def step(example):
        assert (example.labels, example.image.mode) == ([1.5], "RGB")
        assert example.columns == {"gap": None, "n": 3, "t": ["é", b"\xff"]}
        example.columns |= {"mean": np.float32(0.5), "shape": np.array([1, 2]), "big": np.True_}
        return example

    columns = {"n": [3], "t": ["é".encode(), b"\xff"]}
    schema = make_schema(label="float", columns=kinds)
    outcome = call(step, PIXELS[..., 0], schema=schema, labels=("1.50",), columns=columns).outcome
    expected = {"gap": None, "n": 3, "t": ["é", b"\xff"], "mean": 0.5, "shape": [1, 2], "big": 1}
    assert outcome.examples[0].columns == expected
    assert StepOutcome.from_text(outcome.to_text()) == outcome


def test_a_stated_area_follows_its_box(call):
    def step(example):
        example.boxes = [replace(box, xmax=box.xmax * 2) for box in example.boxes]
        return example

    objects = Objects((Box("a", 0, 0, 10, 10, area=25), Box("b", 0, 0, 10, 10)))
    outcome = call(step, objects=objects).outcome
    assert [box.area for box in outcome.examples[0].boxes] == [pytest.approx(50), None]
    assert StepOutcome.from_text(outcome.to_text()) == outcome


def test_ids_go_by_place_unless_the_step_gives_them(call):
    def step(example):
        return [example, None, Example(image=example.image), replace(example, id="own")]

    assert list(call(step).images) == ["a.jpg#1", "a.jpg#3", "own"]
    assert list(call(lambda example: [example]).images) == ["a.jpg#1"]
    assert list(call(lambda example: example).images) == ["a.jpg"]


def test_pixels_changed_in_place_are_stored(call):
    def step(example):
        example.image.paste((1, 2, 3), (0, 0, 10, 10))
        return example

    expected = PIXELS.copy()
    expected[:10, :10] = 1, 2, 3
    assert np.array_equal(stored(call(step)), expected)


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGBA", "CMYK", "HSV"])
def test_any_8_bit_mode_is_stored_as_it_looks(call, mode):
    called = call(lambda example: replace(example, image=example.image.convert(mode)))
    assert np.array_equal(stored(called), Image.fromarray(PIXELS).convert(mode).convert("RGB"))


def test_random_numbers_depend_on_the_id_alone(call):
    def step(example):
        return replace(example, columns={"drawn": [random.random(), np.random.rand()]})

    a, b, again = (call(step, id=id).outcome.examples[0].columns["drawn"] for id in "aba")
    assert a == again
    assert not {*a} & {*b}


def test_a_mask_that_no_longer_fits_is_a_rejection(call):
    def step(example):
        return replace(example, image=example.image.crop((0, 0, 30, 20)))

    (made,) = call(step, mask=np.ones((40, 60), np.uint8)).outcome.examples
    assert made.rejected == ("mask_size", "after the step, the mask is 60x40, the image 30x20")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda e: e.image, "type Image. Return the shardmill.Example"),
        (lambda e: True, "type bool. Return the shardmill.Example"),
        (lambda e: replace(e, split="test"), "the split 'test'. Examples keep their row's"),
        (lambda e: [replace(e, id="x")] * 2, "the id 'x' twice"),
        (lambda e: replace(e, id=3), "3 as the id"),
        (lambda e: replace(e, labels="cat"), "type str as labels. Give a list"),
        (lambda e: replace(e, labels=[None]), "None as a label"),
        (lambda e: replace(e, labels=["a\nb"]), "as a label. Give one line"),
        (lambda e: replace(e, boxes=[(0, 0, 1, 1)]), "type tuple as a box"),
        (lambda e: replace(e, boxes=[Box("a", "0", 0, 1, 1)]), "'0' as the xmin of a box"),
        (lambda e: replace(e, labels=["a"], boxes=[Box("a", 0, 0, 1, 1)]), "labels and boxes"),
        (lambda e: replace(e, boxes=[Box("a", 0, 0, 1, 1, points=(0, 0, 2))]), "mask or points"),
        (lambda e: replace(e, image=None), "None as the image"),
        (lambda e: replace(e, image=np.asarray(e.image) / 255), "an array of float64"),
        (lambda e: replace(e, image=e.image.convert("F")), "mode F. Scale it to 8 bits"),
        (lambda e: replace(e, mask=[[0]]), "type list as the mask"),
        (lambda e: replace(e, columns={"a": {}}), "type dict in the column 'a'"),
        (lambda e: replace(e, columns={1: 2}), "1 as the name of a column"),
    ],
)
def test_what_no_record_can_hold_names_the_function_and_the_row(call, step, message):
    with pytest.raises(UsageError) as raised:
        call(step)
    text = str(raised.value)
    assert text.startswith(
        f"--step: {__file__}, line {step.__code__.co_firstlineno}: step returned"
    )
    assert message in text
    assert text.endswith("The step was given 'a.jpg' (row 7).")


def test_an_exception_in_a_generator_shows_the_users_line(call):
    def step(example):
        yield example
        yield example.image.resize("large")

    with pytest.raises(UsageError) as raised:
        call(step)
    first, line, row = str(raised.value).splitlines()
    assert first.startswith(f"--step: {__file__}, line {step.__code__.co_firstlineno + 2}: ")
    assert line == '    yield example.image.resize("large")'
    assert row == "The step was given 'a.jpg' (row 7)."
