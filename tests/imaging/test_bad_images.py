import random
import re
import struct
import subprocess
import sys
import warnings
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shardmill.imaging import formats
from shardmill.imaging.prepare import content_hash
from shardmill.imaging.recipe import check_size, pixel_recipe
from shardmill.model.errors import UsageError
from shardmill.model.rejections import REMEDIES, Reason, Rejected
from shardmill.options import ImageOptions


@pytest.mark.parametrize(
    ("file", "reason", "words"),
    [
        (b"", "empty", "no bytes"),
        (b"just some text", "undecodable", "just some"),
        (b"<!DOCTYPE html><html>404</html>", "undecodable", "web page"),
        (b"version https://git-lfs.example/spec/v1\n", "undecodable", "git lfs pull"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "unsupported_format", "PostScript"),
        (b'<?xml version="1.0"?>\n<svg/>', "unsupported_format", "SVG"),
        (b"\xff\xd8\xff\xe0\0\x10JF", "truncated", "before its pixels"),
        (np.zeros((0, 4), np.uint8), "empty", "no pixels"),
        (np.zeros((3, 8, 8), np.uint8), "undecodable", "(3, 8, 8)"),
        (np.zeros((8, 8), np.float32), "undecodable", "float32"),
    ],
)
def test_what_is_no_image_is_named(rejection, file, reason, words):
    rejected = rejection(file)
    assert rejected.reason == reason
    assert words in rejected.detail


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
@pytest.mark.parametrize("size", [None, 8])
def test_a_cut_file_is_truncated(rejection, saved, scene, format, size):
    file = saved(scene, format)
    for share in (0.5, 0.7, 0.98):
        assert rejection(file[: int(len(file) * share)], size=size).reason == "truncated"


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_not_hidden_by_an_end_marker(rejection, saved, scene, mode, progressive):
    file = saved(scene.convert(mode), "JPEG", quality=95, progressive=progressive)
    assert rejection(file[:-60] + b"\xff\xd9").reason == "truncated"


def test_a_progressive_jpeg_cut_between_scans_is_truncated(rejection, saved, scene):
    file = saved(scene, "JPEG", progressive=True)
    assert rejection(file[: file.rindex(b"\xff\xc4")]).reason == "truncated"


def test_a_download_that_ends_in_zeros_is_truncated(rejection, saved, scene):
    file = saved(scene, "JPEG", quality=95)
    assert rejection(file[:-900] + bytes(9000)).reason == "truncated"


def test_stray_bytes_do_not_hide_missing_pixels(rejection, saved, scene):
    file = saved(scene, "JPEG", quality=95).replace(b"\xff\xdb", b"stray\xff\xdb", 1)
    assert rejection(file[:-200] + b"\xff\xd9").reason == "truncated"


def test_damaged_files_are_stored_or_rejected_in_silence(prepare, saved, scene, capfd):
    files = [saved(scene, f) for f in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "ICO", "PPM", "TGA")]
    files += [saved(scene, "TIFF", compression=c) for c in ("raw", "tiff_lzw", "jpeg")]
    files += [saved(scene, "JPEG2000"), saved(scene, "AVIF", speed=10)]
    choices, reasons = random.Random(0), set()
    with warnings.catch_warnings(action="error"):
        for file in files * 40:
            damaged = bytearray(file)
            for _ in range(3):
                at = choices.choice([choices.randrange(-150, 150), choices.randrange(len(file))])
                damaged[at] = choices.randrange(256)
            try:
                assert (
                    len(prepare(bytes(damaged), size=8, encoding="raw", max_pixels=10**6).encoded)
                    == 192
                )
            except Rejected as rejected:
                reasons.add(rejected.reason)
                assert not re.search("0x[0-9a-f]{6}", rejected.detail)
    assert {"undecodable", "truncated", "too_many_pixels"} <= reasons
    assert capfd.readouterr() == ("", "")


def claiming(file, width, height):
    """Returns a small PNG or JPEG whose header claims another size."""
    if file.startswith(b"\x89PNG"):
        header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
        return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(rejection, saved, scene, format, side):
    rejected = rejection(claiming(saved(scene, format), side, side), size=224)
    assert rejected.reason == "too_many_pixels"
    assert rejected.detail == f"the image has {side * side:,} pixels; the limit is 250,000,000"


def test_a_200_megapixel_photo_needs_a_size_but_is_within_the_limit(rejection, saved, scene):
    file = claiming(saved(scene, "JPEG"), 16_320, 12_240)
    assert "more than TensorFlow decodes" in rejection(file).detail
    assert rejection(file, size=224).reason == "truncated"


def test_a_sliver_is_not_blown_up_past_what_jpeg_holds(rejection):
    assert (
        rejection(np.zeros((1, 900), np.uint8), size=224, fit="shortest").reason
        == "too_many_pixels"
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("limit", [{"min_size": 65}, {"max_pixels": 6143}, {"max_pixels": 10}])
def test_a_reused_image_is_held_to_the_decoders_limits(
    prepare, rejection, scene, turned_file, format, limit
):
    file = turned_file(scene, 6, format)
    facts = prepare(file, min_size=64, max_pixels=6144).facts
    with pytest.raises(Rejected) as raised:
        check_size((facts.source_width, facts.source_height), ImageOptions(**limit).resolved())
    assert raised.value.args == rejection(file, **limit).args


def test_heic_without_its_extra_names_the_extra(data, rejection, monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    formats._heif_formats.cache_clear()
    rejected = rejection((data / "pillow-formats/avif/hopper.heif").read_bytes())
    assert rejected.reason == "unsupported_format"
    assert ".[heic]" in rejected.detail


def test_the_recipe_changes_with_the_pixels_and_only_with_them():
    base = ImageOptions(size=224, fit="pad").resolved()
    changes = {"size": 225, "fit": "crop", "encoding": "png", "quality": 80, "channels": 1}
    changes |= {"background": "grey", "mask_ignore": 0}
    recipes = {pixel_recipe(replace(base, **{name: value})) for name, value in changes.items()}
    assert len(recipes - {pixel_recipe(base)}) == len(changes)
    same = replace(base, size=None, width=224, height=224, min_size=9, max_pixels=9)
    assert pixel_recipe(same) == pixel_recipe(base)
    png = replace(base, encoding="png")
    assert pixel_recipe(replace(png, quality=5)) == pixel_recipe(png)


def test_the_recipe_and_boxes_import_no_image_library():
    code = (
        "import sys, shardmill.imaging.boxes, shardmill.imaging.recipe as recipe;"
        "recipe.pixel_recipe(recipe.ImageOptions());"
        "print(sorted({'PIL', 'numpy', 'simplejpeg'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_arrays_hash_covers_its_shape_but_not_its_layout():
    array = np.arange(24, dtype=np.uint8).reshape(4, 6)
    assert content_hash(array) == content_hash(np.asfortranarray(array))
    assert content_hash(array) != content_hash(array.reshape(6, 4))


@pytest.mark.parametrize("colour", ["256", "1,2", "#fff", "mauve", "", True])
def test_a_wrong_background_is_refused(colour):
    with pytest.raises(UsageError, match="--background"):
        ImageOptions(background=colour)


def test_the_docs_list_every_rejection_with_its_remedy():
    page = (Path(__file__).parents[2] / "docs/images.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", page.split("## Rejections")[1], re.MULTILINE)
    assert {code: remedy.replace("`", "") for code, remedy in rows} == {
        reason.value: REMEDIES[reason].replace("`", "") for reason in Reason
    }
