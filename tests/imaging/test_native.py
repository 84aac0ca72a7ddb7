"""The extension gives exactly what the slower ways do, whatever it is given."""

import io
import math
import os
import platform
import random
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from shardmill.imaging import encode, native
from shardmill.imaging.geometry import fit_geometry
from shardmill.imaging.picture import Picture
from shardmill.imaging.sums import pixel_sums
from shardmill.model.rejections import Rejected
from shardmill.options import ImageOptions

COLOURS = {1: "GRAY", 3: "RGB", 4: "RGBA"}


@pytest.fixture(autouse=True, params=["avx2", "avx512"])
def compiled(request, monkeypatch):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the extension is for Linux on x86-64")
    builds = {build.__name__.rpartition(".")[2]: build for build in native.usable_builds()}
    if request.param not in builds:
        flags = {"avx2": {"avx2"}, "avx512": {"avx512vbmi", "avx512_vnni"}}[request.param]
        is_able = flags <= set(Path("/proc/cpuinfo").read_text().split())
        is_due = os.environ.get("CI") == "true" and is_able
        (pytest.fail if is_due else pytest.skip)(f"it takes a C compiler and {request.param}")
    monkeypatch.setattr(native, "compiled", builds[request.param])
    return builds[request.param]


@pytest.fixture
def both_ways(prepare, monkeypatch):
    """Asserts that an image has one outcome with the extension and without, and returns it."""

    def outcome(data, **options):
        try:
            return prepare(data, **options)
        except Rejected as why:
            return why.reason, why.detail

    def run(data, **options):
        usual = outcome(data, **options)
        with monkeypatch.context() as patch:
            patch.setattr(native, "IS_COMPILED", False)
            assert usual == outcome(data, **options)
        return usual

    return run


def picture(chance, most=90):
    """Noise, stark noise or smooth, so that coefficients are of every size."""
    size = chance.randint(1, most), chance.randint(1, most)
    noise = Image.frombytes("RGB", size, chance.randbytes(3 * size[0] * size[1]))
    return chance.choice(
        [noise, noise.point(lambda v: v // 128 * 255), noise.reduce(5).resize(size)]
    )


def jpeg(chance, most=90):
    image, file = picture(chance, most), io.BytesIO()
    grey, restarts = chance.random() < 0.15, chance.choice([0, 0, 1, 5])
    (image.convert("L") if grey else image).save(
        file,
        "JPEG",
        quality=chance.choice([1, 30, 75, 96, 100]),
        subsampling=0 if grey else chance.randrange(3),
        optimize=chance.random() < 0.5 and image.width < 100,  # or Pillow's buffer is too small
        restart_marker_blocks=restarts,
    )
    return file.getvalue()


def decoded(compiled, data, reduction, channels):
    """Returns the extension's pixels, or None. Those that it gives must be libjpeg's."""
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    shape = -(-height // reduction), -(-width // reduction), channels
    guarded = np.full(np.prod(shape) + 128, 7, np.uint8)
    is_done = compiled.decode_jpeg(data, reduction, guarded[64:-64], shape)
    assert {*guarded[:64], *guarded[-64:]} == {7}
    if not is_done:
        return None
    least = {"min_height": shape[0], "min_width": shape[1]} if reduction > 1 else {}
    # A picture of a few pixels has this size at other scales too, and libjpeg may take one.
    if max(height, width) > 8 * reduction or reduction == 1:
        expected = simplejpeg.decode_jpeg(data, COLOURS[channels], **least)
        np.testing.assert_array_equal(guarded[64:-64].reshape(shape), expected)
    return guarded[64:-64]


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_a_sound_jpeg_has_libjpegs_pixels(compiled, reduction):
    chance = random.Random(reduction)
    for _ in range(250):
        data = jpeg(chance, 90 if reduction < 4 else 200)
        is_grey = simplejpeg.decode_jpeg_header(data)[2] == "Gray"
        for channels in (1,) if is_grey else (1, 3, 4):
            assert decoded(compiled, data, reduction, channels) is not None


def test_so_have_real_photos(compiled, data):
    photos = [*sorted(data.glob("clothing-folders/*/*.jpg"))[::20], *data.glob("exif-*/**/*1.jpg")]
    for reduction, photo in [*((1, p) for p in photos), (4, min(data.glob("camera-photos/*.jpg")))]:
        assert decoded(compiled, photo.read_bytes(), reduction, 4) is not None, photo


def test_a_damaged_jpeg_ends_as_with_libjpeg(both_ways):
    chance, outcomes = random.Random(0), []
    for _ in range(1500):
        data = bytearray(jpeg(chance, 40))
        at = chance.randrange(2, len(data))
        data[at : at + chance.choice([0, 1, 1, 1, 9])] = chance.choice(
            [bytes([data[at] ^ 1 << chance.randrange(8)]), b"", b"\xff", b"\xff\xd0", b"\xff\0"]
        )
        outcomes.append(both_ways(bytes(data), encoding="raw", max_pixels=100_000))
    assert 300 < sum(isinstance(outcome, tuple) for outcome in outcomes) < 1200


def test_rare_kinds_of_jpeg_are_left_to_libjpeg(compiled, both_ways, saved, scene, data):
    assert decoded(compiled, saved(scene, "JPEG", progressive=True), 1, 3) is None
    assert (
        decoded(compiled, simplejpeg.encode_jpeg(np.asarray(scene), 90, "RGB", "440"), 1, 3) is None
    )
    both_ways(saved(scene, "JPEG", keep_rgb=True), encoding="raw")
    for path in data.glob("pillow-formats/**/*.jpg"):
        both_ways(path.read_bytes(), size=50)


def test_every_png_ends_as_with_libspng(both_ways, data):
    paths = list((data / "pngsuite").rglob("*.png"))
    assert len(paths) > 170
    for path in paths:
        both_ways(path.read_bytes(), encoding="raw")


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_hashes_measures_and_sums_are_the_same(both_ways, saved, format):
    chance = random.Random(format)
    for _ in range(150):
        image = picture(chance, chance.choice([5, 48, 300])).convert(chance.choice(["L", "RGB"]))
        options = chance.choice([{}, {"size": 20}, {"size": 30, "fit": "pad"}, {"channels": 1}])
        assert both_ways(saved(image, format), **options).facts.sharpness >= 0


@pytest.mark.parametrize("smooth", [False, True])
def test_any_window_is_resized_as_by_cykooz(monkeypatch, smooth):
    chance = random.Random(smooth)
    for _ in range(400):
        pixels = np.asarray(picture(chance, chance.choice([12, 90, 500])).convert("RGBA"))
        height, width = pixels.shape[:2]
        spot = chance.choice([chance.uniform, chance.randint])
        x, y = (spot(0, side // 2) for side in (width - 1, height - 1))
        window = x, y, spot(math.floor(x) + 1, width), spot(math.floor(y) + 1, height)
        size = chance.choice([(16, 16), (chance.randint(1, 70), chance.randint(1, 250))])
        size = chance.choice([size, size, (max(1, round(window[2] - x)), size[1])])
        source, made = Picture(pixels, fit_geometry((width, height), None, None), "jpeg"), []
        for is_compiled in (True, False):
            monkeypatch.setattr(native, "IS_COMPILED", is_compiled)
            made.append(source.resized(window, size, smooth=smooth))
        np.testing.assert_array_equal(*made, f"{pixels.shape} {window} {size}")


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize("shape", [(3, 5, 3), (700, 200, 4), (2, 2), (1, 1, 3), (3000, 2200)])
def test_pixel_sums_are_exact(monkeypatch, is_compiled, shape):
    monkeypatch.setattr(native, "IS_COMPILED", is_compiled)
    pixels = np.random.default_rng(0).integers(254, 256, shape, np.uint8)[::-1]
    colours = pixels.reshape(shape[0] * shape[1], -1)[:, :3].astype(int)
    exact = [*colours.sum(axis=0), *(colours**2).sum(axis=0)]
    assert np.frombuffer(pixel_sums(pixels), "<u8").tolist() == exact


def by_libjpeg(stack, quality):
    layout = {1: ("GRAY", "Gray"), 3: ("RGB", "420")}[stack.shape[3]]
    return [simplejpeg.encode_jpeg(own, quality, *layout) for own in stack]


@pytest.mark.parametrize("channels", [1, 3])
def test_small_jpegs_are_libjpegs_at_every_size_and_quality(compiled, channels):
    chance = np.random.default_rng(channels)
    for number, (height, width) in enumerate(product(range(1, 49), repeat=2)):
        stack = chance.integers(0, 256, (5, height, width, channels), np.uint8)
        stack[1], stack[2] = (stack[1] > 127) * 255, (stack[2, :, :, :1] > 127) * 255
        stack[3] = stack[3] // 16 + 100
        stack[4] = np.indices((height, width, 1)).sum(axis=0) % 2 * 255  # only the last wave
        wanted = by_libjpeg(stack, 1 + number % 95)
        assert compiled.encode_jpegs(wanted[0], stack, stack.shape) == wanted, stack.shape


def test_a_model_of_another_kind_is_declined(compiled, saved, scene):
    small = scene.resize((32, 16))
    stack, file = np.asarray(small)[None], saved(small, "JPEG")
    assert len(compiled.encode_jpegs(file, stack, stack.shape)) == 1
    kinds = [{"optimize": True}, {"progressive": True}, {"subsampling": 0}, {"subsampling": 1}]
    models = [saved(small, "JPEG", **kind) for kind in [*kinds, {"restart_marker_blocks": 1}]]
    models += [saved(small.convert("L"), "JPEG"), saved(scene, "JPEG"), file[:300], b""]
    assert [compiled.encode_jpegs(model, stack, stack.shape) for model in models] == [[]] * 9


@pytest.mark.parametrize(("quality", "agrees"), [(1, True), (95, True), (96, False), (100, False)])
def test_a_stack_goes_to_libjpeg_where_that_takes_another_dct(scene, quality, agrees):
    stack = np.array([np.zeros((20, 30, 3), np.uint8), scene.resize((30, 20))])
    options = ImageOptions(quality=quality).resolved()
    assert encode.encode_stack(stack, options) == by_libjpeg(stack, quality)
    assert encode._extension_agrees(quality, 3) == agrees


def test_buffers_of_the_wrong_size_are_refused(compiled, saved, scene):
    file, small = saved(scene, "JPEG"), np.zeros(10, np.uint8)
    assert not compiled.decode_jpeg(file, 1, small, (2, 5, 1))
    assert not compiled.unfilter_png(bytes(11), small, (2, 5, 1))
    for call in (
        lambda: compiled.decode_jpeg(file, 1, small, (64, 96, 3)),
        lambda: compiled.decode_jpeg(file, 3, small, (2, 5, 1)),
        lambda: compiled.encode_jpegs(file, small, (1, 16, 16, 3)),
        lambda: compiled.encode_jpegs(file, np.asarray(scene), (1, 64, 96, 3)),
        lambda: compiled.hash_cells(small, (1, 16, 16, 3), small, small, small),
        lambda: compiled.line_sums(small, 32, 3, np.zeros(7)),
        lambda: compiled.pixel_sums(small, 0),
        lambda: compiled.take_pixels(small, (1, 10, 1), np.array([10]), small[:1]),
        lambda: compiled.to_srgb(small[:3], 3, small, small, small[:3]),
    ):
        with pytest.raises(ValueError, match="no such"):
            call()
