import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps


def psnr(one, other):
    error = np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-6))


@pytest.mark.parametrize(("folder", "files"), [("clothing-folders", 341), ("camera-photos", 6)])
def test_photos_are_within_45_db_of_a_full_decode_and_bicubic_resize(data, pixels, folder, files):
    scores = []
    for path in (data / folder).rglob("*.jpg"):
        with Image.open(path) as image:
            reference = ImageOps.fit(image, (224, 224), Image.Resampling.BICUBIC)
        scores.append(psnr(pixels(path.read_bytes(), size=224), reference))
    assert len(scores) == files
    assert np.median(scores) >= 45
    assert min(scores) >= 40


@pytest.mark.parametrize("size", [100, 66, 53, 50, 40, 30, 25, 20])
def test_scaled_decoding_keeps_fine_patterns_above_40_db(data, pixels, size):
    """The largest files have the finest detail. The sizes lie around each step of the scaling."""
    paths = sorted((data / "clothing-folders").rglob("*.jpg"), key=lambda p: -p.stat().st_size)
    for path in paths[:12]:
        with Image.open(path) as image:
            reference = ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)
        assert psnr(pixels(path.read_bytes(), size=size), reference) >= 40


@settings(max_examples=150)
@given(
    source=st.tuples(st.integers(1, 200), st.integers(1, 200)),
    target=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    channels=st.sampled_from([1, 3]),
)
def test_any_crop_is_what_pillow_gives(pixels, scene, source, target, channels):
    image = scene.resize(source).convert("L" if channels == 1 else "RGB")
    stored = pixels(np.asarray(image), width=target[0], height=target[1], channels=channels)
    reference = np.asarray(ImageOps.fit(image, target, Image.Resampling.BICUBIC))
    assert psnr(stored, reference.reshape(stored.shape)) >= 36


@pytest.mark.parametrize("source", [(128, 171), (129, 128), (803, 1201), (1001, 515), (2203, 2001)])
@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_a_window_between_pixels_does_not_shift_the_picture(pixels, saved, source, format):
    """A sawtooth has steep edges everywhere, which show any shift."""
    x, y = np.meshgrid(*((np.arange(side) + 0.5) / side for side in source), sparse=True)
    ramps = ((x * 8 % 1 + y * 8 % 1) * 120).astype(np.uint8)
    file = saved(ramps, format, quality=98)
    reference = ImageOps.fit(Image.open(io.BytesIO(file)), (64, 64), Image.Resampling.BICUBIC)
    assert psnr(pixels(file, size=64, channels=1)[:, :, 0], reference) >= 43


@pytest.mark.parametrize(
    ("size", "fit", "expected"),
    [
        (None, None, (96, 64)),
        (32, "crop", (32, 32)),
        ("40x10", "pad", (40, 10)),
        ("10x40", "stretch", (10, 40)),
        (32, "shortest", (48, 32)),
        (48, "longest", (48, 32)),
        (192, "longest", (192, 128)),
        ("60x10", "shortest", (60, 40)),
        ("60x10", "longest", (15, 10)),
    ],
)
@pytest.mark.parametrize("encoding", ["jpeg", "png"])
def test_each_fit_gives_its_size(prepare, saved, scene, size, fit, expected, encoding):
    prepared = prepare(saved(scene), size=size, fit=fit, encoding=encoding)
    stored = Image.open(io.BytesIO(prepared.encoded))
    assert (stored.format.lower(), stored.size) == (encoding, expected)
    assert (prepared.facts.width, prepared.facts.height) == expected
    assert (prepared.facts.source_width, prepared.facts.source_height) == (96, 64)


@pytest.mark.parametrize(
    ("options", "colour"),
    [
        ({}, [0, 0, 0]),
        ({"background": "114"}, [114, 114, 114]),
        ({"background": "#ff8000"}, [255, 128, 0]),
        ({"background": (255, 0, 0), "channels": 1}, [76]),
    ],
)
def test_padding_is_centred_and_has_the_background_colour(pixels, options, colour):
    stored = pixels(np.full((10, 20), 200, np.uint8), size=40, fit="pad", **options)
    assert (stored[:10] == colour).all()
    assert (stored[10:30] == 200).all()
    assert (stored[30:] == colour).all()


def test_a_fit_that_needs_no_scaling_changes_no_pixel(pixels):
    noise = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    assert np.array_equal(pixels(noise, size=30, fit="pad")[5:25], noise)
    assert np.array_equal(pixels(noise, size=20, fit="crop"), noise[:, 5:25])
