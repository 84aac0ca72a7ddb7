"""Converting by a profile's matrix gives what LittleCMS does."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from shardmill.imaging import native
from shardmill.imaging.profiles import Matrix, srgb_conversion

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
COLOURS = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def para(kind, *numbers):
    return b"para" + struct.pack(">IHH", 0, kind, 0) + fixed(*numbers)


def curv(*points):
    return b"curv" + struct.pack(f">II{len(points)}H", 0, len(points), *points)


def display_p3(curve, **more):
    tags = {
        "wtpt": b"XYZ \0\0\0\0" + fixed(0.9642, 1, 0.8249),
        "rXYZ": b"XYZ \0\0\0\0" + fixed(0.5151, 0.2412, -0.0011),
        "gXYZ": b"XYZ \0\0\0\0" + fixed(0.2920, 0.6922, 0.0419),
        "bXYZ": b"XYZ \0\0\0\0" + fixed(0.1571, 0.0666, 0.7841),
        **dict.fromkeys(("rTRC", "gTRC", "bTRC"), curve),
        **more,
    }
    listed, body = struct.pack(">I", len(tags)), b""
    for name, tag in tags.items():
        listed += struct.pack(">4sII", name.encode(), 132 + 12 * len(tags) + len(body), len(tag))
        body += tag + bytes(-len(tag) % 4)
    return struct.pack(">I", 128 + len(listed + body)) + SRGB[4:128] + listed + body


def difference(profile, converted):
    image = Image.fromarray(COLOURS)
    expected = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return np.abs(converted - np.asarray(expected, int))


CURVES = [
    curv(),
    curv(563),
    curv(*[round((n / 1023) ** 1.8 * 65535) for n in range(1024)]),
    para(0, 2.2),
    para(1, 2.2, 1.05, -0.05),
    para(2, 2.2, 1.05, -0.05, 0),
    para(3, 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045),
    para(4, 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045, 0, 0),
]


@pytest.mark.parametrize("curve", CURVES, ids=range(len(CURVES)))
def test_every_kind_of_curve_with_the_extension_and_without(curve, monkeypatch):
    convert = srgb_conversion(profile := display_p3(curve), "RGB")
    assert isinstance(convert, Matrix)
    converted = convert(COLOURS)
    assert (wrong := difference(profile, converted)).max() <= 1
    assert wrong.mean() < 0.01
    for build in (*native.usable_builds(), None):
        monkeypatch.setattr(native, "compiled", build)
        monkeypatch.setattr(native, "IS_COMPILED", build is not None)
        np.testing.assert_array_equal(convert(np.dstack([COLOURS, COLOURS[:, :, 0]])), converted)


def test_a_profile_that_says_more_is_left_to_littlecms():
    """Its black is lifted, which LittleCMS compensates."""
    profile = display_p3(para(2, 2.2, 0.9, 0, 0.1))
    convert = srgb_conversion(profile, "RGB")
    assert not isinstance(convert, Matrix)
    assert not difference(profile, convert(np.dstack([COLOURS, COLOURS[:, :, 0]]))).any()


def test_a_damaged_profile_is_ignored_or_converted_as_by_littlecms():
    chance, converted = random.Random(0), 0
    for _ in range(150):
        profile = bytearray(display_p3(chance.choice(CURVES[:2] + CURVES[3:])))
        profile[chance.randrange(128, len(profile))] = chance.randrange(256)
        if convert := srgb_conversion(bytes(profile), "RGB"):
            assert difference(profile, convert(COLOURS)).max() <= 1
            converted += 1
    assert converted > 50
