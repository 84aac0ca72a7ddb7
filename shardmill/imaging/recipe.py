"""What decides the stored pixels, and the limits that decide only whether they are stored.

Imports no image library, so that a build with nothing to decode does not pay for one.
"""

from __future__ import annotations

import hashlib
import json
from functools import cache

from shardmill.imaging.geometry import Size
from shardmill.imaging.prepared import ImageFacts
from shardmill.options.image import ImageOptions
from shardmill.rejections import Reason, Rejected

# Raise it with any change to the stored bytes or to the facts: no older image is then reused.
REVISION = 2

_LIBRARIES = ("numpy", "pi-heif", "pic-scale", "pillow", "simplejpeg")


@cache
def _installed() -> tuple[tuple[str, str], ...]:
    # Slow to import, and decoding processes need only the limits.
    from importlib import metadata

    found = []
    for name in _LIBRARIES:
        try:
            found.append((name, metadata.version(name)))
        except metadata.PackageNotFoundError:
            continue
    return tuple(found)


def library_versions() -> dict[str, str]:
    """Returns the version of each installed library that touches pixels."""
    return dict(_installed())


def pixel_recipe(options: ImageOptions) -> str:
    """Returns a digest that is equal only where the same source gives the same `PreparedImage`."""
    fit = options.fit if options.target else None
    recipe = {
        "revision": REVISION,
        "libraries": library_versions(),
        "target": options.target,
        "fit": fit,
        "encoding": options.encoding,
        "quality": options.quality if options.encoding == "jpeg" else None,
        "channels": options.channels,
        "behind alpha": options.alpha_colour.hex(),
        "padding": (options.pad_colour.hex(), options.mask_ignore) if fit == "pad" else None,
    }
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:32]


def check_size(size: Size, options: ImageOptions) -> None:
    """Raises `Rejected` if an image of this upright size is beyond the limits."""
    width, height = size
    if width * height > options.max_pixels:
        raise Rejected(
            Reason.TOO_MANY_PIXELS,
            f"{width}x{height} is {width * height:,} pixels; the limit is {options.max_pixels:,}",
        )
    if width < options.min_size or height < options.min_size:
        raise Rejected(
            Reason.TOO_SMALL, f"{width}x{height} has a side under {options.min_size} pixels"
        )


def check_limits(facts: ImageFacts, options: ImageOptions) -> None:
    """Raises for a reused image the `Rejected` that `prepare_image` would raise for its source."""
    check_size((facts.source_width, facts.source_height), options)
