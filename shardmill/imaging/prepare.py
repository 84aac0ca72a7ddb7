"""From a source image to the bytes that a record holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.decode import decode
from shardmill.imaging.encode import encode, filled_out
from shardmill.imaging.masks import prepare_mask
from shardmill.imaging.measures import Lines, measure, take_lines
from shardmill.imaging.perceptual import is_blank, perceptual_hashes, small_picture
from shardmill.imaging.picture import Picture, Pixels
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.imaging.resample import resample
from shardmill.imaging.sums import pixel_sums
from shardmill.options.image import ImageOptions

_MOST_WAITING = 32


def content_hash(data: bytes | NDArray[Any]) -> bytes:
    """Returns the SHA-256 of a file's bytes, or of an array's type, shape and values."""
    if isinstance(data, np.ndarray):
        data = f"{data.dtype.str}{data.shape}".encode() + data.tobytes()
    return sha256(data).digest()


@dataclass(slots=True)
class Accepted:
    """A source that has passed every check. `mask` is as it will be stored."""

    data: bytes | NDArray[np.uint8]
    picture: Picture
    mask: bytes | None


def accept(
    data: bytes | NDArray[np.uint8], options: ImageOptions, mask: bytes | NDArray[Any] | None = None
) -> Accepted:
    """Decodes an image and its mask. Raises `Rejected` for a bad one, and never prints."""
    picture = decode(data, options)
    if mask is not None:
        mask = prepare_mask(mask, picture.geometry, picture.orientation, options)
    return Accepted(data, picture, mask)


class Preparation:
    """Makes images as they are stored: upright, in sRGB, fitted and encoded.

    Each depends on nothing but its source, the resolved `options` and `pixel_recipe`, and
    TensorFlow can decode it. Every step is taken for many before the next, which keeps its code in
    the processor's caches. So hashes and measures wait until enough small copies are at hand.
    """

    def __init__(self, options: ImageOptions) -> None:
        self._options = options
        self._waiting: list[ImageFacts] = []
        self._small: list[Pixels] = []
        self._turns: list[int] = []
        self._lines: list[Lines] = []

    def add(self, sources: Sequence[Accepted]) -> list[PreparedImage]:
        """Returns the images, whose facts are complete only after `finish`."""
        options, pictures = self._options, [source.picture for source in sources]
        small = list(map(small_picture, pictures))
        self._lines += take_lines(pictures)
        pixels = [filled_out(resample(one), one.geometry, options) for one in pictures]
        stored = [
            cast(bytes, source.data) if source.picture.storable else encode(own, options)
            for source, own in zip(sources, pixels, strict=True)
        ]
        images = list(map(_described, sources, small, stored, map(pixel_sums, pixels)))
        self._waiting += [image.facts for image in images]
        self._small += small
        self._turns += [picture.turn for picture in pictures]
        if len(self._waiting) >= _MOST_WAITING:
            self.finish()
        return images

    def finish(self) -> None:
        hashes, measures = perceptual_hashes(self._small, self._turns), measure(self._lines)
        for facts, hashed, measured in zip(self._waiting, hashes, measures, strict=True):
            facts.perceptual_hash = hashed
            facts.brightness, facts.darkest, facts.lightest, facts.sharpness = measured
        self._waiting, self._small, self._turns, self._lines = [], [], [], []


def prepare_images(sources: Sequence[Accepted], options: ImageOptions) -> list[PreparedImage]:
    images = (preparation := Preparation(options)).add(sources)
    preparation.finish()
    return images


def _described(source: Accepted, small: Pixels, stored: bytes, sums: bytes) -> PreparedImage:
    picture, content = source.picture, content_hash(source.data)
    (width, height), (source_width, source_height) = picture.geometry.size, picture.geometry.source
    facts = ImageFacts(
        width,
        height,
        content if picture.storable else sha256(stored).digest(),
        source_width,
        source_height,
        picture.orientation,
        picture.format,
        content,
        b"",
        is_blank(picture, small),
        sums,
    )
    return PreparedImage(stored, facts, source.mask)
