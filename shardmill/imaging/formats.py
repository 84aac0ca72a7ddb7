"""Opens any supported file with Pillow: in silence, within the limits, or not at all."""

from __future__ import annotations

import io
import os
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from PIL import Image, UnidentifiedImageError

from shardmill.imaging import png
from shardmill.imaging.levels import Levels, stated_levels, with_black_as_zero
from shardmill.imaging.recipe import check_size, driver_decodes_heif, too_many_pixels
from shardmill.imaging.tiles import check_tiles
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.image import ImageOptions

# Raster formats only: Pillow hands EPS to Ghostscript. The first few need no further import, and
# TGA, which has no signature, comes last.
_FORMATS = (
    *("PNG", "JPEG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000"),
    *("ICO", "PSD", "QOI", "PCX", "SGI", "SUN", "DDS", "TGA"),
)
# What Pillow's readers raise on a damaged file. Only calls into Pillow are guarded by it.
_DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, struct.error),
    *(LookupError, TypeError, ArithmeticError, RuntimeError),
)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{0,48}avi[fs]))", re.DOTALL)
_OTHER_FILES = (
    (rb"%PDF", Reason.UNSUPPORTED_FORMAT, "a PDF document"),
    (rb"%!PS|\xc5\xd0\xd3\xc6", Reason.UNSUPPORTED_FORMAT, "PostScript"),
    (rb"\xff\x0a|....JXL ", Reason.UNSUPPORTED_FORMAT, "a JPEG XL image"),
    (rb".{128}DICM", Reason.UNSUPPORTED_FORMAT, "a DICOM image"),
    (rb"v/1\x01", Reason.UNSUPPORTED_FORMAT, "an OpenEXR image"),
    (rb"(?i)\s*<(!doctype html|html)", Reason.UNDECODABLE, "a web page, not an image"),
    (rb"\s*(<.*)?<svg", Reason.UNSUPPORTED_FORMAT, "an SVG drawing"),
    (rb"version \S+git-lfs", Reason.UNDECODABLE, "a Git LFS pointer; run `git lfs pull`"),
)
_ORIENTATION, _SUBFILE_TYPE, _SUB_IMAGES = 274, 254, 330

# Pillow's pixel limit, the warning filters and standard error all belong to the whole process.
_LOCK = threading.Lock()


@dataclass(slots=True)
class Opened:
    """The first frame of a file. `orientation` and `turn` are those of `Picture`."""

    image: Image.Image
    format: str
    orientation: int
    turn: int
    levels: Levels


def open_image(data: bytes, options: ImageOptions) -> Opened:
    """Decodes the first frame. Raises `Rejected`, before decoding where the size is at fault."""
    if not data:
        raise Rejected(Reason.EMPTY, "the file has no bytes")
    if data.startswith(png.PNG_START):
        chunks = [chunk for chunk in png.sound_chunks(data) if not png.is_idle(*chunk)]
        opened = _open_png(chunks, options)
        png.check_rows(chunks, opened.image)
        return opened
    if data.startswith(b"RIFF") and int.from_bytes(data[4:8], "little") > len(data):
        raise Rejected(Reason.TRUNCATED, "the file is shorter than its header says")
    return _open(data, options)


def _open_png(chunks: list[png.PngChunk], options: ImageOptions) -> Opened:
    try:
        return _open(png.joined(chunks), options)
    except Rejected as rejected:
        # Pillow refuses a whole file for one oversized or malformed note in it.
        needed = [(kind, chunk) for kind, chunk in chunks if kind < b"a" or kind == b"tRNS"]
        if rejected.reason != Reason.UNDECODABLE or len(needed) == len(chunks):
            raise
        return _open(png.joined(needed), options)


def _open(data: bytes, options: ImageOptions) -> Opened:
    formats = _heif_formats() if _HEIF.match(data) else _FORMATS
    inverted = with_black_as_zero(data) if data.startswith(_TIFF) else None
    with _guarded(data, options):
        image = Image.open(io.BytesIO(inverted or data), formats=formats)
        name = "jpeg" if image.format == "MPO" else str(image.format).lower()
        orientation = _applied_orientation(image)
        check_size(image.size, options)
        check_tiles(image, data)
        image.load()
        if image.mode == "P" and image.palette is None:
            raise ValueError("it has no palette")
        turn = 1 if orientation else _orientation(image)
        levels = stated_levels(image, data, inverted=inverted is not None)
    if name == "png" and "transparency" in image.info:
        png.scale_transparent_colour(image, data)
    return Opened(image, name, orientation or turn, turn, levels)


def _applied_orientation(image: Image.Image) -> int | None:
    """Returns the orientation of a format whose reader turns the pixels itself."""
    if image.format == "HEIF":
        return _valid(image.info.get("original_orientation"))
    if image.format != "TIFF":
        return None
    tags = image.getexif()
    if tags.get(_SUBFILE_TYPE) == 1 and _SUB_IMAGES in tags:
        detail = "the file is a camera's raw image, of which only a preview can be read"
        raise Rejected(Reason.UNSUPPORTED_FORMAT, detail)
    return _valid(tags.get(_ORIENTATION))


def _orientation(image: Image.Image) -> int:
    if png.ORIENTATION_KEYS.isdisjoint(image.info):
        return 1
    try:
        return _valid(image.getexif().get(_ORIENTATION))
    except _DAMAGE:
        return 1


def _valid(orientation: object) -> int:
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


@cache
def _heif_formats() -> tuple[str, ...]:
    detail = "HEIC images need an extra: pip install '.[heic]' in Shardmill's folder"
    if not driver_decodes_heif():
        raise Rejected(Reason.UNSUPPORTED_FORMAT, detail)
    try:
        import pi_heif
    except ImportError:
        raise Rejected(Reason.UNSUPPORTED_FORMAT, detail) from None
    # Each worker has one core.
    pi_heif.register_heif_opener(decode_threads=1)
    return ("HEIF",)


@contextmanager
def _guarded(data: bytes, options: ImageOptions) -> Iterator[None]:
    """Keeps Pillow quiet and within our pixel limit, and makes its complaints `Rejected`."""
    with _LOCK, warnings.catch_warnings(action="ignore"):
        # Pillow refuses at twice this, also within files that it decodes as it opens them.
        usual_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, options.max_pixels
        # libtiff prints its errors.
        standard_error = _mute() if data.startswith(_TIFF) else None
        try:
            yield
        except Image.DecompressionBombError as error:
            raise too_many_pixels(
                int(re.findall(r"\d+", str(error))[0]), options.max_pixels
            ) from None
        except UnidentifiedImageError:
            raise _unidentified(data) from None
        except MemoryError:
            raise Rejected(Reason.DECODER_CRASHED, "memory ran out while decoding") from None
        except _DAMAGE as error:
            message = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(str(error).split()))[:200]
            if re.search("truncated|not enough|end of file", message, re.IGNORECASE):
                raise Rejected(Reason.TRUNCATED, "the image's pixels end early") from None
            raise Rejected(Reason.UNDECODABLE, f"the image is damaged ({message})") from None
        finally:
            Image.MAX_IMAGE_PIXELS = usual_limit
            if standard_error is not None:
                os.dup2(standard_error, 2)
                os.close(standard_error)


def _mute() -> int:
    """Points standard error at nothing, and returns a descriptor of what it was."""
    with open(os.devnull, "wb") as nothing:
        before = os.dup(2)
        os.dup2(nothing.fileno(), 2)
    return before


def _unidentified(data: bytes) -> Rejected:
    for signature, reason, what in _OTHER_FILES:
        if re.match(signature, data[:1024], re.DOTALL):
            return Rejected(reason, f"the file is {what}")
    if data.startswith((png.PNG_START, b"\xff\xd8", b"GIF8", *_TIFF)):
        return Rejected(Reason.UNDECODABLE, "the image's header is damaged or of an unknown kind")
    detail = f"the file is in no known image format; it starts with {data[:12]!r}"
    return Rejected(Reason.UNDECODABLE, detail)
