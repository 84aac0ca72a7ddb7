"""Each short way gives what the long one does."""

import io
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from shardmill.imaging import native, png
from shardmill.imaging.picture import RESIZES_FOUR_CHANNELS
from shardmill.imaging.prepare import accept, prepare_images
from shardmill.model.rejections import Rejected
from shardmill.options import ImageOptions
from tests.imaging.test_formats import png_chunk
from tests.imaging.test_resizing import psnr

OPTIONS = ImageOptions().resolved()


def test_plain_pngs_are_what_pillow_opens(data):
    modes = set()
    for path in (data / "pngsuite").rglob("[!x]*.png"):
        if (plain := png.decode_plain(path.read_bytes(), OPTIONS, 10**6)) is not None:
            with Image.open(path) as image:
                np.testing.assert_array_equal(
                    plain.pixels, np.asarray(image), path.name, strict=True
                )
                assert not {"transparency", "icc_profile", "exif"} & image.info.keys(), path.name
                modes.add(image.mode)
    assert modes == {"L", "LA", "RGB", "RGBA"}


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_a_plain_png_ends_as_with_pillow_whichever_bit_is_wrong(
    prepare, saved, scene, monkeypatch, mode
):
    """The chunk's own checksum holds, so only the one within the stream can tell."""
    image = scene.resize((12, 9))
    image.putalpha(image.getchannel("R"))
    file = saved(image.convert(mode))
    (stream,) = (bytes(chunk[8:-4]) for kind, chunk in png.sound_chunks(file) if kind == b"IDAT")
    streams = [stream, stream + b"more", zlib.compress(zlib.decompress(stream) * 2)]
    for at, byte in enumerate(stream):
        streams.append(stream[:at] + bytes([byte ^ 1 << at % 8]) + stream[at + 1 :])

    def outcome(stream):
        try:
            return prepare(file[:33] + png_chunk(b"IDAT", stream) + png_chunk(b"IEND", b""))
        except Rejected as why:
            return why.reason

    usual = list(map(outcome, streams))
    monkeypatch.setattr("shardmill.imaging.decode.decode_plain", lambda *arguments: None)
    assert usual == list(map(outcome, streams))
    assert usual[0].facts.width == 12 and usual.count("undecodable") > 10


@pytest.mark.parametrize("is_compiled", sorted({False, native.IS_COMPILED}))
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_no_wrong_bit_in_a_pngs_stream_gives_other_pixels(
    prepare, saved, scene, monkeypatch, mode, is_compiled
):
    monkeypatch.setattr(native, "IS_COMPILED", is_compiled)
    file = saved(scene.resize((6, 4)).resize((24, 16), Image.Resampling.NEAREST).convert(mode))
    (stream,) = (bytes(chunk[8:-4]) for kind, chunk in png.sound_chunks(file) if kind == b"IDAT")
    stored = {prepare(file, encoding="raw").encoded}
    for bit in range(8 * len(stream)):
        damaged = (int.from_bytes(stream) ^ 1 << bit).to_bytes(len(stream))
        with suppress(Rejected):
            other = file.replace(png_chunk(b"IDAT", stream), png_chunk(b"IDAT", damaged))
            stored.add(prepare(other, encoding="raw").encoded)
    assert len(stored) == 1


@pytest.mark.parametrize("mode", ["L", "P"])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (b"tEXt", b"transparency\0none"),
        (b"tEXt", b"interlace\0no"),
        (b"zTXt", b"transparency\0\0" + zlib.compress(b"none")),
        (b"iTXt", b"transparency\0\0\0\0\0none"),
        *((kind, b"") for kind in (b"sRGB", b"gAMA", b"pHYs", b"cHRM")),
    ],
)
def test_a_pngs_notes_change_no_image_or_mask(prepare, saved, scene, mode, kind, body):
    file = saved(scene.convert(mode))
    noted = file[:33] + png_chunk(kind, body) + file[33:]
    clean, other = prepare(file, file), prepare(noted, noted)
    assert (other.encoded, other.mask) == (clean.encoded, clean.mask)


@pytest.mark.parametrize("fit", ["crop", "stretch", "longest", "shortest", None])
@pytest.mark.parametrize("size", [(30, 20), (401, 333), (1500, 1100)])
def test_a_fourth_channel_changes_no_byte(prepare, scene, turned_file, monkeypatch, fit, size):
    options = {"size": 100, "fit": fit} if fit else {}
    files = [turned_file(scene.resize(size), turn, "JPEG") for turn in (1, 2, 6)]
    picture = accept(files[0], ImageOptions(**options).resolved()).picture
    assert picture.pixels.shape[2] == (4 if RESIZES_FOUR_CHANNELS else 3)
    usual = [prepare(file, **options) for file in files]
    monkeypatch.setattr("shardmill.imaging.jpeg.RESIZES_FOUR_CHANNELS", False)
    assert usual == [prepare(file, **options) for file in files]


def test_an_orientation_in_a_pngs_text_is_applied(prepare, saved, scene):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    text.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}")
    facts = prepare(saved(scene, pnginfo=text)).facts
    assert (facts.orientation, facts.width, facts.height) == (6, 64, 96)


@pytest.mark.parametrize("cut_stream", [True, False])
def test_a_png_with_sound_checksums_and_too_few_pixels_is_rejected(
    rejection, saved, scene, cut_stream
):
    """Either the compressed stream breaks off, or it ends properly after half of the rows."""
    rows = b"".join(b"\0" + row.tobytes() for row in np.asarray(scene))
    stream = zlib.compress(rows)[:4000] if cut_stream else zlib.compress(rows[: len(rows) // 2])
    file = saved(scene)[:33] + png_chunk(b"IDAT", stream) + png_chunk(b"IEND", b"")
    assert rejection(file).reason == "truncated"


def test_every_kind_of_png_is_rejected_without_its_last_row(data, prepare, rejection):
    paths = sorted((data / "pngsuite").rglob("bas*.png"))
    assert len(paths) == 30
    for path in paths:
        chunks = png.sound_chunks(path.read_bytes())
        rows = zlib.decompress(b"".join(chunk[8:-4] for kind, chunk in chunks if kind == b"IDAT"))
        head = png.joined([chunk for chunk in chunks if chunk[0] not in (b"IDAT", b"IEND")])
        # All are 32x32, and the last row of an interlaced one is a whole one too.
        bits = int(path.stem[-2:]) * {"0g": 1, "2c": 3, "3p": 1, "4a": 2, "6a": 4}[path.stem[4:6]]
        short, black = (
            head + png_chunk(b"IDAT", zlib.compress(some)) + png_chunk(b"IEND", b"")
            for some in (rows[: -1 - 4 * bits], bytes(len(rows)))
        )
        assert rejection(short).reason == "truncated", path.name
        assert prepare(black).facts.blank, path.name


def test_an_image_is_the_same_alone_and_in_a_group(saved, scene, turned_file):
    small = scene.resize((30, 20))
    sources = [saved(small), saved(small.rotate(180)), saved(small.convert("L")), saved(scene)]
    sources += [turned_file(small, turn, "PNG") for turn in (3, 3, 1, 6)] + [np.asarray(small)]
    together = prepare_images([accept(source, OPTIONS) for source in sources], OPTIONS)
    assert together == [prepare_images([accept(s, OPTIONS)], OPTIONS)[0] for s in sources]


@pytest.mark.parametrize("size", [(5, 9), (32, 32), (48, 40), (96, 64)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_hash_is_pillows_small_picture(prepare, scene, turned_file, size, orientation):
    image = scene.resize(size)
    small = image.resize((16, 16), Image.Resampling.BILINEAR)
    expected = np.frombuffer(small.convert("L").tobytes() + small.reduce(8).tobytes(), np.uint8)
    hashed = prepare(turned_file(image, orientation, "PNG")).facts.perceptual_hash
    assert np.abs(np.frombuffer(hashed, np.uint8) - expected.astype(int)).max() <= 2


@pytest.mark.parametrize("channels", [1, 3])
def test_pillow_stands_in_for_the_simd_resizer(prepare, saved, scene, monkeypatch, channels):
    file = saved(scene.resize((401, 533)), "JPEG")
    usual = prepare(file, size=100, encoding="png", channels=channels)
    monkeypatch.setattr("shardmill.imaging.picture.simd", None)
    other = prepare(file, size=100, encoding="png", channels=channels)
    assert psnr(*(Image.open(io.BytesIO(one.encoded)) for one in (usual, other))) >= 48
    assert psnr(*(list(one.facts.perceptual_hash) for one in (usual, other))) >= 45
