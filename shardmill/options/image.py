"""The options that decide the stored pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from shardmill.errors import UsageError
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
    min_size: int = option(1, "reject images with a shorter side than this", whole(1), "N")
    max_pixels: int = option(
        250_000_000, "reject larger images unread (default: 250000000)", whole(1), "N"
    )
    max_file_mb: float = option(512.0, "reject larger files unread (default: 512)", positive, "N")
    decode_timeout: float = option(
        60.0, "reject an image that takes longer to decode (default: 60)", positive, "SECONDS"
    )

    def check(self) -> None:
        if self.size is not None and (self.width or self.height):
            raise UsageError("Give either --size or --width and --height, not both.")
        if (self.width is None) != (self.height is None):
            raise UsageError(
                "Give both --width and --height. To scale by one side, use --size N with "
                "--fit shortest or --fit longest."
            )

    @property
    def target(self) -> tuple[int, int] | None:
        """The (width, height) asked for, however it was given."""
        if self.width and self.height:
            return self.width, self.height
        if self.size is None:
            return None
        width, height = str(self.size).split("x")
        return int(width), int(height)

    def resolved(self, *, annotated: bool = False, arrays: bool = False) -> ImageOptions:
        """Returns these options with `fit` and `encoding` chosen."""
        return replace(
            self,
            fit=self.fit or ("pad" if annotated else "crop"),
            encoding=self.encoding or ("png" if arrays else "jpeg"),
        )
