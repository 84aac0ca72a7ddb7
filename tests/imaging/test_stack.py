"""Small images that are taken as a stack end as each would alone."""

import zlib

import numpy as np
import pytest
from PIL import Image

from shardmill.imaging import native
from shardmill.imaging.prepare import accept, content_hash, prepare_images
from shardmill.imaging.stack import may_start_a_stack, prepare_stack
from shardmill.model.rejections import Rejected, Rejection
from shardmill.model.rows import Row, StoredFile
from shardmill.options import ImageOptions
from shardmill.writing.decode import Decoded, decode_images
from shardmill.writing.fetch import read_row
from tests.imaging.test_formats import png_chunk

OPTIONS = ImageOptions().resolved()


def pictures(shape):
    """Noise, then flat ones: quite, nearly, and all but for one pixel."""
    random = np.random.default_rng(0)
    spot = np.full(shape, 90, np.uint8)
    spot[-1, -1] = 200
    noise = [random.integers(0, most, shape, np.uint8) for most in (256, 256, 40, 14, 13, 1)]
    return [*noise, spot]


@pytest.mark.parametrize("is_compiled", sorted({False, native.IS_COMPILED}))
@pytest.mark.parametrize("encoding", ["jpeg", "png", "raw"])
@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("shape", "channels"),
    [((32, 32, 3), 3), ((28, 28), 3), ((28, 28), 1), ((9, 48, 1), 1), ((3, 1, 3), 3), ((1, 3), 3)],
)
def test_a_stack_gives_what_each_image_gives_alone(
    prepare, saved, monkeypatch, shape, channels, as_file, encoding, is_compiled
):
    monkeypatch.setattr(native, "IS_COMPILED", is_compiled)
    sources = pictures(shape)
    if as_file:
        sources = [saved(own[..., 0] if shape[2:] == (1,) else own) for own in sources]
    given = {"channels": channels, "encoding": encoding, "min_size": 1}
    options = ImageOptions(**given).resolved()
    assert may_start_a_stack(sources[0], options)
    stacked = prepare_stack(sources, options)
    assert stacked == [prepare(source, **given) for source in sources]
    assert {image.facts.blank for image in stacked} == {False, True}


def odd_ones(saved, usual):
    file, image = saved(usual), Image.fromarray(usual)
    rows = bytes(32 * 97)
    exif = Image.Exif()
    exif[0x0112] = 6

    def with_stream(stream):
        return file[:33] + png_chunk(b"IDAT", stream) + png_chunk(b"IEND", b"")

    return {
        "larger": saved(image.resize((32, 33))),
        "grey": saved(image.convert("L")),
        "alpha": saved(image.convert("RGBA")),
        "transparent colour": saved(image, transparency=tuple(usual[0, 0].tolist())),
        "turned": saved(image, exif=exif),
        "jpeg": saved(image, "JPEG"),
        "cut": file[:-30],
        "wrong bit": file[:100] + bytes([file[100] ^ 1]) + file[101:],
        "few rows": with_stream(zlib.compress(rows[:-97])),
        "no such filter": with_stream(zlib.compress(b"\5" + rows[1:])),
        "empty": b"",
        "missing": "/no/such/file.png",
        "array": usual,
        "float array": usual.astype(float),
        "reversed array": usual[::-1, :, ::-1],
        "narrow array": usual[:, 1:],
    }


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("place", [0, 2])
def test_an_odd_one_among_them_changes_nothing(saved, as_file, place):
    usual = pictures((32, 32, 3))
    for name, odd in odd_ones(saved, usual[0]).items():
        sources = list(map(saved, usual)) if as_file else list(usual)
        sources.insert(place, odd)
        rows = [Row(str(n), n, source) for n, source in enumerate(sources)]
        together = decode_images(rows, OPTIONS)
        assert len(together) == len(rows), name
        for row, outcome in zip(rows, together, strict=True):
            assert outcome == alone(row), name


def alone(row, options=OPTIONS):
    try:
        image, mask = read_row(row, options)
        (prepared,) = prepare_images([accept(image, options, mask)], options)
    except Rejected as why:
        return Rejection(row.id, row.row, why.reason, why.detail)
    return Decoded(prepared, b"" if mask is None else content_hash(mask))


def test_masks_and_stored_files_are_not_overlooked(saved):
    files, mask = list(map(saved, pictures((32, 32, 3)))), np.ones((32, 32), np.uint8)
    options = ImageOptions(encoding="png").resolved()
    for more in ({"mask": mask}, {"keeps_bytes": True}):
        rows = [Row(str(n), n, file, **(more if n == 3 else {})) for n, file in enumerate(files)]
        assert decode_images(rows, options) == [alone(row, options) for row in rows]
    assert not may_start_a_stack(StoredFile(files[0]), options)


@pytest.mark.parametrize(
    "options", [{"size": 16}, {"channels": 1}, {"min_size": 33}, {"max_pixels": 1000}]
)
def test_images_that_the_options_change_or_refuse_make_no_stack(saved, options):
    for source in (pixels := pictures((32, 32, 3))[0], saved(pixels)):
        assert may_start_a_stack(source, OPTIONS)
        assert not may_start_a_stack(source, ImageOptions(**options).resolved())


def test_many_small_images_keep_their_order():
    sources = [np.full((8, 8, 3), n % 256, np.uint8) for n in range(300)]
    sources[150] = b"junk"
    rows = [Row(str(n), n, source) for n, source in enumerate(sources)]
    options = ImageOptions(encoding="raw", min_size=1).resolved()
    assert decode_images(rows, options) == [alone(row, options) for row in rows]
