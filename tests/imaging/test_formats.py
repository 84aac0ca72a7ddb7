import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms


def distance(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_pngsuite_gives_161_images_and_14_rejections(data, pixels, rejection):
    files = list((data / "pngsuite").rglob("*.png"))
    corrupt = [path for path in files if path.name.startswith("x")]
    assert [rejection(path.read_bytes()).reason for path in corrupt] == ["undecodable"] * 14
    valid = {
        path.stem: pixels(path.read_bytes(), background="255,0,0")
        for path in set(files) - set(corrupt)
    }
    assert len(valid) == 161
    assert len(np.unique(valid["basn0g16"])) > 200
    for name, stored in valid.items():
        if name.startswith("basi"):
            assert np.array_equal(stored, valid[name.replace("basi", "basn")]), name
        if name.startswith("tb"):
            assert stored[0, 0].tolist() == [255, 0, 0], name


@pytest.mark.parametrize("kind", ["Landscape", "Portrait"])
def test_exif_orientation_samples_come_out_upright(data, pixels, kind):
    files = [data / "exif-orientation" / f"{kind}_{number}.jpg" for number in range(9)]
    stored = [pixels(file.read_bytes(), size=64, fit="longest") for file in files]
    assert stored[1].shape == ((43, 64, 3) if kind == "Landscape" else (64, 43, 3))
    assert max(distance(one, stored[1]) for one in stored) < 2


@pytest.mark.parametrize(
    ("reference", "pattern", "files"),
    [
        ("hopper.png", "hopper*.webp", 8),
        ("hopper.png", "hopper.[LbgjptT]*", 8),
        ("hopper.png", "avif/hopper.*", 2),
        ("g4_orientation_1.tif", "g4_orientation_*", 8),
        ("avif/rot0mir0.avif", "avif/rot*", 8),
        ("pil_sample_rgb.jpg", "*cmyk*", 2),
        ("16bit.cropped.tif", "16bit.[Mcd]*", 4),
        ("transparent.png", "transparent.*", 3),
        ("iss634.apng", "iss634.*", 3),
        ("pil123rgba.png", "pil123*", 2),
    ],
)
def test_one_picture_looks_the_same_in_every_format(data, pixels, reference, pattern, files):
    folder = data / "pillow-formats"
    expected = pixels((folder / reference).read_bytes(), size=32, fit="stretch")
    paths = list(folder.glob(pattern))
    assert len(paths) == files
    for path in paths:
        assert distance(pixels(path.read_bytes(), size=32, fit="stretch"), expected) < 6, path


def test_tensorflow_decodes_every_sample_to_the_stated_shape(data, prepare):
    import tensorflow as tf

    paths = [p for p in (data / "pillow-formats").rglob("*.*") if p.suffix != ".txt"]
    assert len(paths) == 73
    for path in paths:
        for encoding, channels in (("jpeg", 3), ("jpeg", 1), ("png", 3)):
            prepared = prepare(path.read_bytes(), encoding=encoding, channels=channels)
            shape = prepared.facts.height, prepared.facts.width, channels
            assert tf.io.decode_image(prepared.encoded).shape == shape, path


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(prepare, pixels, scene, turned_file, format, orientation):
    file = turned_file(scene, orientation, format, **({} if format == "TIFF" else {"quality": 95}))
    facts = prepare(file).facts
    assert (facts.orientation, facts.source_width, facts.source_height) == (orientation, 96, 64)
    assert facts.source_format == format.lower()
    assert distance(pixels(file), scene) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "exif",
    [
        b"",
        b"garbage!",
        b"II*\0\xff\xff\xff\x7f",
        b"MM\0*\0\0\0\x08\xff\xff\x01",
        b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x63\0\0\0\0\0\0\0",
        b"II*\0\x08\0\0\0\x01\0\x12\x01\x02\0\x04\0\0\0top\0\0\0\0\0",
    ],
)
def test_malformed_exif_loses_no_image(pixels, saved, scene, format, exif):
    assert distance(pixels(saved(scene, format, exif=b"Exif\0\0" + exif, quality=95)), scene) < 3


@pytest.mark.parametrize(
    "chunk",
    [png_chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(1 << 22))), b"\0\0\0\1tEXtx\0\0\0\0"],
    ids=["oversized", "bad checksum"],
)
def test_a_bad_note_in_a_png_loses_no_image(pixels, saved, scene, chunk):
    file = saved(scene)
    assert distance(pixels(file[:33] + chunk + file[33:]), scene) == 0


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 32896, 65535], np.uint16, [0, 128, 255]),
        ([0, 2056, 4095], np.uint16, [0, 128, 255]),
        ([291, 514, 694], np.uint16, [73, 128, 173]),
        ([0, 30, 200], np.uint16, [0, 30, 200]),
        ([-1000, 4, 1000], np.int32, [0, 128, 255]),
        ([0, 0.502, 1], np.float32, [0, 128, 255]),
        ([np.nan, 100, np.inf], np.float32, [0, 100, 255]),
        ([-3e38, 1e36, 3e38], np.float32, [0, 128, 255]),
    ],
)
def test_deep_grey_is_scaled_by_the_depth_that_holds_it(pixels, saved, values, dtype, expected):
    assert pixels(saved(np.array([values], dtype), "TIFF"), channels=1).ravel().tolist() == expected


def test_alpha_is_blended_on_white_or_the_background(pixels, saved):
    red = np.array([[[255, 0, 0, 0], [255, 0, 0, 128], [255, 0, 0, 255]]], np.uint8)
    assert pixels(saved(red)).tolist() == [[[255, 255, 255], [255, 127, 127], [255, 0, 0]]]
    assert pixels(red, background="black").tolist() == [[[0, 0, 0], [128, 0, 0], [255, 0, 0]]]


@pytest.fixture(scope="module")
def srgb():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_colour_profile_is_converted_to_srgb(pixels, saved, scene, srgb, format):
    red_for_blue = (
        srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    )
    file = saved(scene, format, icc_profile=red_for_blue)
    assert distance(pixels(file), np.asarray(scene)[:, :, ::-1]) < 5


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    "options", [{}, {"fit": "pad", "background": "200,0,0"}, {"channels": 1}, {"encoding": "jpeg"}]
)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_converting_after_resizing_is_like_converting_first(
    prepare, saved, scene, srgb, format, options, mode
):
    profile = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    if mode == "L":  # a grey profile whose curve is sRGB's with another exponent
        profile = srgb[:16] + b"GRAY" + srgb[20:].replace(b"rTRC", b"kTRC")
        profile = profile.replace(struct.pack(">i", round(2.4 * 65536)), struct.pack(">i", 120_000))
    file = saved(scene.resize((600, 400)).convert(mode), format, icc_profile=profile)
    source, options = Image.open(io.BytesIO(file)), {"size": 64, "encoding": "png"} | options
    first = ImageCms.profileToProfile(
        source, io.BytesIO(profile), io.BytesIO(srgb), outputMode="RGB"
    )
    assert distance(first, source.convert("RGB")) > 10
    late, early = prepare(file, **options), prepare(np.asarray(first), **options)
    assert distance(*(Image.open(io.BytesIO(one.encoded)) for one in (late, early))) < 0.6
    assert distance(*(list(one.facts.perceptual_hash) for one in (late, early))) < 1
    for name in ("brightness", "darkest", "lightest"):
        assert getattr(late.facts, name) == pytest.approx(getattr(early.facts, name), abs=1)


def test_a_clean_jpeg_keeps_its_bytes(prepare, saved, scene, srgb):
    for options in ({}, {"progressive": True}, {"icc_profile": srgb}, {"icc_profile": b"broken"}):
        file = saved(scene, "JPEG", **options)
        for prepared in (prepare(file), prepare(file, size="96x64")):
            assert prepared.encoded == file
            assert prepared.facts.sha256 == prepared.facts.content_hash
    grey = saved(scene.convert("L"), "JPEG")
    assert prepare(grey, channels=1).encoded == grey


def test_any_other_jpeg_is_encoded_again(prepare, saved, scene, turned_file):
    plain = saved(scene, "JPEG", quality=95)
    files = [
        turned_file(scene, 3, "JPEG", quality=95),
        saved(scene.convert("CMYK"), "JPEG", quality=95),
        saved(scene, "MPO", save_all=True, append_images=[scene.rotate(180)], quality=95),
        plain[:-2],
        plain.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
    ]
    for file in files:
        encoded = prepare(file).encoded
        assert encoded != file
        assert distance(Image.open(io.BytesIO(encoded)), scene) < 4
    assert Image.open(io.BytesIO(prepare(saved(scene.convert("L"), "JPEG")).encoded)).mode == "RGB"


@pytest.mark.parametrize("shape", [(28, 28), (28, 28, 1), (32, 32, 3), (1, 1), (3, 700, 3)])
def test_arrays_round_trip_bit_for_bit(prepare, pixels, shape):
    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[::-1]
    channels = 3 if shape[2:] == (3,) else 1
    stored = Image.open(io.BytesIO(prepare(array, encoding="png", channels=channels).encoded))
    assert stored.tobytes() == array.tobytes()
    assert pixels(array, channels=channels).ravel().tolist() == array.ravel().tolist()


def test_only_a_flat_picture_is_blank(prepare, saved):
    flat = np.full((400, 400, 3), (200, 30, 90), np.uint8)
    assert prepare(saved(flat, "JPEG")).facts.blank
    flat[200, 100:110] = 0
    assert not prepare(flat).facts.blank
    assert not prepare(np.random.default_rng(0).integers(0, 256, (900, 900), np.uint8)).facts.blank
