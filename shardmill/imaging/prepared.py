"""An image ready to be stored, and what was learnt while its pixels were in hand."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class ImageFacts:
    """All that later stages know of an image. The index keeps it, so reuse needs no decoding.

    Not frozen, only because millions are made and that costs time.

    Attributes:
        width: As stored.
        height: As stored.
        sha256: Of the stored bytes.
        source_width: Of the upright source.
        source_height: Of the upright source.
        orientation: The EXIF orientation that made it upright, 1 to 8.
        source_format: Lower case, such as `jpeg`; `array` for pixels given in memory.
        content_hash: `content_hash` of the source.
        perceptual_hash: Of the whole upright picture, before any crop or pad.
        blank: Whether the picture is one flat colour, or nearly.
        pixel_sums: Of the stored image, before it was encoded. This and the rest are None in an
            entry that release 0.1 wrote.
        brightness: The mean grey level.
        darkest: The level that 1% of the picture lies below.
        lightest: The level that 1% lies above.
        sharpness: About 100 where the strong edges take one pixel, and 50 where they take five.
    """

    width: int
    height: int
    sha256: bytes
    source_width: int
    source_height: int
    orientation: int
    source_format: str
    content_hash: bytes
    perceptual_hash: bytes
    blank: bool
    pixel_sums: bytes | None = None
    brightness: int | None = None
    darkest: int | None = None
    lightest: int | None = None
    sharpness: int | None = None


@dataclass(slots=True)
class PreparedImage:
    """`encoded` is a JPEG, a PNG or raw pixels; `mask` is a one-channel PNG of the same size."""

    encoded: bytes
    facts: ImageFacts
    mask: bytes | None = None
