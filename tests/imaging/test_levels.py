"""A file's header says what its values mean: their range, their sign and which end is black."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

RAMP = [0, 85, 170, 255]
WHITE_IS_ZERO, PALETTE, SIGNED, FLOAT = {262: [0]}, {262: [3]}, {339: [2]}, {339: [3]}


def tiff(values, dtype, tags):
    """Returns one row of pixels, with tags of 16-bit numbers that Pillow would not write."""
    order, row = ">" if dtype[0] == ">" else "<", np.array(values, dtype).tobytes()
    usual = {256: [len(values)], 257: [1], 258: [8 * int(dtype[-1])], 262: [1], 273: [8]}
    entries, body = b"", row
    for tag, own in sorted((usual | {279: [len(row)]} | tags).items()):
        data = struct.pack(f"{order}{len(own)}H", *own)
        value = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack(f"{order}I", 8 + len(body))
        body += data * (len(data) > 4)
        entries += struct.pack(f"{order}HHI", tag, 3, len(own)) + value
    start = (b"MM\0*" if order == ">" else b"II*\0") + struct.pack(f"{order}I", 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(entries) // 12) + entries + bytes(4)


@pytest.mark.parametrize(
    ("data", "levels"),
    [
        (tiff([257 * v for v in RAMP], "<u2", WHITE_IS_ZERO), RAMP[::-1]),
        (tiff([257 * v for v in RAMP], ">u2", WHITE_IS_ZERO), RAMP[::-1]),
        (tiff(RAMP, "u1", WHITE_IS_ZERO), RAMP[::-1]),
        (tiff([0, 1 / 3, 2 / 3, 1], "<f4", WHITE_IS_ZERO | FLOAT), RAMP[::-1]),
        (tiff([v - 128 for v in RAMP], "i1", SIGNED), RAMP),
        (tiff([v - 128 for v in RAMP], "i1", SIGNED | WHITE_IS_ZERO), RAMP[::-1]),
        (tiff([257 * v - 32768 for v in RAMP], "<i2", SIGNED), RAMP),
        (tiff([0x01010101 * v for v in RAMP], "<u4", {}), RAMP),
        (tiff([0, 100, 200], "<u2", {281: [1020]}), [0, 25, 50]),
        (tiff([0, 1, 2, 3], "u1", PALETTE | {320: (RAMP + [0] * 252) * 3}), RAMP),
        (
            tiff([0, 1, 2, 3], "u1", PALETTE | {320: ([257 * v for v in RAMP] + [0] * 252) * 3}),
            RAMP,
        ),
        (b"P5 3 1 4080 " + np.array([0, 32, 160], ">u2").tobytes(), [0, 2, 10]),
    ],
    ids=range(12),
)
def test_grey_levels(pixels, data, levels):
    assert pixels(data, channels=1).ravel().tolist() == levels


def ids(prepare, mask):
    stored = prepare(np.zeros(Image.open(io.BytesIO(mask)).size[::-1], np.uint8), mask).mask
    return np.asarray(Image.open(io.BytesIO(stored)))


@pytest.mark.parametrize("format", ["GIF", "PNG", "BMP", "TIFF"])
def test_a_grey_palette_gives_its_levels_and_a_coloured_one_its_indices(prepare, saved, format):
    mask = Image.fromarray(np.array([[0, 1, 2, 3]], np.uint8), "P")
    mask.putpalette([level for level in (0, 7, 26, 255) for _ in "rgb"])
    assert ids(prepare, saved(mask, format)).tolist() == [[0, 7, 26, 255]]
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 9, 9, 9])
    assert ids(prepare, saved(mask, format)).tolist() == [[0, 1, 2, 3]]


def test_the_ids_of_a_mask_are_not_scaled_to_its_range(prepare):
    assert ids(prepare, b"P5 3 1 20 " + bytes([0, 7, 20])).tolist() == [[0, 7, 20]]


@pytest.mark.parametrize("quality", [50, 75, 95])
def test_a_jpeg_mask_may_be_black_and_white_and_nothing_else(prepare, rejection, saved, quality):
    y, x = np.mgrid[:64, :64]
    disc = (x - 30) ** 2 + (y - 33) ** 2 < 500

    def jpeg(inside, outside):
        return saved(np.where(disc, inside, outside).astype(np.uint8), "JPEG", quality=quality)

    assert np.array_equal(ids(prepare, jpeg(255, 0)), disc)
    assert not ids(prepare, jpeg(0, 0)).any()
    for values in ((5, 0), (128, 0), (255, 15), (255, x // 32 * 6)):
        assert rejection(np.zeros((64, 64), np.uint8), jpeg(*values)).reason == "bad_mask"
