"""The options that decide the stored pixels."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.options.declare import OptionGroup, one_of, option, positive, whole

MAX_SIDE = 16_384


def _size(value: Any) -> str:
    if isinstance(value, tuple | list):
        raise ValueError("a pair does not say which side is which; give width= and height=")
    sides = str(value).lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(s.isdecimal() and 1 <= int(s) <= MAX_SIDE for s in sides):
        raise ValueError(f"write it as 224, or as 160x48 for width x height, up to {MAX_SIDE}")
    return f"{int(sides[0])}x{int(sides[-1])}"


def _channels(value: Any) -> int:
    return int(one_of("1", "3")(str(value)))


_COLOURS = {"black": "#000000", "white": "#ffffff", "grey": "#808080", "gray": "#808080"}


def _colour(value: Any) -> str:
    """Returns `#rrggbb`."""
    parts = value if isinstance(value, tuple | list) else str(value).split(",")
    levels = [str(part).strip().lower() for part in parts]
    if len(levels) in (1, 3) and all(re.fullmatch(r"[0-9]{1,3}", level) for level in levels):
        if max(map(int, levels)) <= 255:
            return "#" + bytes(map(int, levels * (3 // len(levels)))).hex()
    elif len(levels) == 1 and re.fullmatch(r"#?[0-9a-f]{6}", _COLOURS.get(levels[0], levels[0])):
        return "#" + _COLOURS.get(levels[0], levels[0]).lstrip("#")
    raise ValueError("give black, white, grey, a level from 0 to 255, R,G,B or #rrggbb")


@dataclass(frozen=True)
class ImageOptions(OptionGroup):
    """How images are stored. `resolved` settles the defaults that depend on the source."""

    title = "images"

    size: int | str | None = option(
        None, "224, or 160x48 for width x height (default: keep the size)", _size, "WxH"
    )
    width: int | None = option(None, "with --height, instead of --size", whole(1, MAX_SIDE), "N")
    height: int | None = option(None, "with --width, instead of --size", whole(1, MAX_SIDE), "N")
    fit: str | None = option(
        None,
        "how to reach the size (default: crop; pad with boxes or masks)",
        one_of("crop", "pad", "stretch", "shortest", "longest"),
        "crop|pad|stretch|shortest|longest",
    )
    encoding: str | None = option(
        None, "(default: jpeg; png for arrays)", one_of("jpeg", "png", "raw"), "jpeg|png|raw"
    )
    quality: int = option(90, "JPEG quality (default: 90)", whole(1, 100), "N")
    channels: int = option(3, "grey or RGB (default: 3)", _channels, "1|3")
    background: str | int | tuple[int, int, int] | None = option(
        None,
        "behind transparency and in padding (default: white behind transparency, black padding)",
        _colour,
        "COLOUR",
    )
    mask_ignore: int = option(255, "mask value of padding (default: 255)", whole(0, 255), "N")
    min_size: int = option(1, "reject images with a shorter side than this", whole(1), "N")
    max_pixels: int = option(
        250_000_000, "reject larger images unread (default: 250000000)", whole(1), "N"
    )
    max_file_mb: float = option(512.0, "reject larger files unread (default: 512)", positive(), "N")
    decode_timeout: float = option(
        60.0, "reject an image that takes longer to decode (default: 60)", positive(1e9), "SECONDS"
    )

    def check(self) -> None:
        if self.size is not None and (self.width or self.height):
            raise UsageError("Give either --size or --width and --height, not both.")
        if (self.width is None) != (self.height is None):
            raise UsageError(
                "Give both --width and --height. To scale by one side, use --size N with "
                "--fit shortest or --fit longest."
            )

    @cached_property
    def target(self) -> tuple[int, int] | None:
        """The (width, height) asked for, however it was given."""
        if self.width and self.height:
            return self.width, self.height
        if self.size is None:
            return None
        width, height = str(self.size).split("x")
        return int(width), int(height)

    @cached_property
    def alpha_colour(self) -> bytes:
        """The R, G and B behind transparent pixels."""
        return bytes.fromhex(str(self.background or "#ffffff")[1:])

    @property
    def pad_colour(self) -> bytes:
        """The R, G and B of padding."""
        return bytes.fromhex(str(self.background or "#000000")[1:])

    def resolved(self, *, annotated: bool = False, arrays: bool = False) -> ImageOptions:
        """Returns these options with `fit` and `encoding` chosen."""
        return replace(
            self,
            fit=self.fit or ("pad" if annotated else "crop"),
            encoding=self.encoding or ("png" if arrays else "jpeg"),
        )
