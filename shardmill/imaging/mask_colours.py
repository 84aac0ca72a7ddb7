"""A look at the pixels of a file that may be a mask, to tell how a source is to be read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shardmill.imaging.formats import open_image
from shardmill.imaging.masks import black_and_white
from shardmill.model.rejections import Rejected
from shardmill.options.image import ImageOptions

_OPTIONS = ImageOptions().resolved()
_MOST_CLASSES = 64  # in one mask


class Appearance(NamedTuple):
    """`colours` are those of three channels, as red << 16 | green << 8 | blue; None if over 256."""

    kind: str = ""
    is_like_a_mask: bool = False
    colours: frozenset[int] | None = frozenset()

    @property
    def is_painted(self) -> bool:
        return self.colours is None or any(c != (c & 255) * 0x010101 for c in self.colours)


def appearance(data: bytes) -> Appearance:
    """Tells nothing of a file that cannot be read, which is rejected by name later."""
    try:
        opened = open_image(data, _OPTIONS)
    except Rejected:
        return Appearance()
    image, kind = opened.image, f"{opened.format} {opened.image.mode}"
    if opened.format == "jpeg":
        return Appearance(kind, black_and_white(np.asarray(image.convert("RGB"))) is not None)
    if image.mode not in ("RGB", "RGBA"):
        return Appearance(kind, len(np.unique(np.asarray(image))) <= _MOST_CLASSES)
    counted = image.convert("RGB").getcolors(256)
    if counted is None:
        return Appearance(kind, False, None)
    colours = frozenset(
        int.from_bytes(np.array(colour, np.uint8).tobytes()) for _, colour in counted
    )
    return Appearance(kind, len(colours) <= _MOST_CLASSES, colours)
