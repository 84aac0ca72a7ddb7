import struct
import zlib

import numpy as np
import pytest

TILE = b"\xff\x90\0\x0a"


def tiled_tiff(side, tile):
    """A grey picture of 12x9 in one deflated tile."""
    tags = {256: 12, 257: 9, 258: 8, 259: 8, 262: 1, 322: side, 323: side, 324: 122, 325: len(tile)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x09\0" + entries + bytes(4) + tile


def test_a_small_tiff_may_have_a_large_tile(pixels):
    stored = pixels(tiled_tiff(1024, zlib.compress(b"\x50" * 1024**2)))
    assert stored.shape == (9, 12, 3)
    assert (stored == 0x50).all()


def test_a_tile_of_gigabytes_is_rejected_by_the_header(rejection):
    assert "tiles of 46000x46000" in rejection(tiled_tiff(46_000, bytes(100))).detail


def test_a_missing_strip_is_not_left_black(rejection, saved, scene):
    height = struct.pack("<HHI", 257, 4, 1)
    file = saved(scene, "TIFF").replace(height + b"\x40", height + b"\x80")
    assert "fewer rows" in rejection(file).detail


def planar_tiff(planes):
    """An RGB picture of 4x2 with a strip for each of so many colours, of 10, 20 and 30."""
    strips = struct.pack("<3I", 122, 130, 138)
    tags = {256: 4, 257: 2, 258: 8, 262: 2, 273: 110, 277: 3, 278: 2, 284: 2}
    counts = {273: planes}
    entries = b"".join(struct.pack("<HHII", t, 4, counts.get(t, 1), v) for t, v in tags.items())
    samples = bytes([10] * 8 + [20] * 8 + [30] * 8)
    return b"II*\0\x08\0\0\0\x08\0" + entries + bytes(4) + strips + samples


def test_a_missing_colour_is_not_left_black(pixels, rejection):
    assert (pixels(planar_tiff(3)) == (10, 20, 30)).all()
    assert rejection(planar_tiff(2)).reason == "truncated"


@pytest.mark.parametrize("no_jp2", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile_size": (32, 32), "plt": True},
        {"tile_size": (40, 24), "num_resolutions": 3, "progression": "RPCL"},
        {"precinct_size": (32, 32), "codeblock_size": (8, 8), "num_resolutions": 4},
    ],
)
def test_a_jpeg_2000_is_read_however_it_is_cut_up(pixels, saved, scene, options, no_jp2):
    file = saved(scene, "JPEG2000", no_jp2=no_jp2, **options)
    assert np.array_equal(pixels(file), scene)


@pytest.mark.parametrize("end", [b"", TILE[:2], b"\xff\xd9"])
def test_a_missing_tile_is_not_left_black(rejection, saved, scene, end):
    file = saved(scene, "JPEG2000", tile_size=(32, 32))
    assert rejection(file[: file.rindex(TILE)] + end).reason == "truncated"


@pytest.mark.parametrize("in_the_tile", [False, True])
def test_millions_of_precincts_are_rejected_by_the_header(rejection, saved, scene, in_the_tile):
    file = bytearray(saved(scene, "JPEG2000", no_jp2=True))
    file[8:16] = file[24:32] = struct.pack(">II", 9000, 9000)
    style = b"\xff\x52\0\x0d\1\0\0\1\0\0\4\4\0\1\x11"
    at = file.index(TILE) + (12 if in_the_tile else 0)
    file[at:at] = style
    assert "code blocks" in rejection(bytes(file)).detail
