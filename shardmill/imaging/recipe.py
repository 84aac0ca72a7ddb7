"""What decides the stored pixels, and the limits that decide only whether they are stored.

Imports no image library, so that a build with nothing to decode does not pay for one.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from functools import cache, lru_cache

from shardmill.imaging.geometry import Geometry, Size, fit_geometry
from shardmill.model.annotations import LONGEST_SIDE
from shardmill.model.errors import EnvironmentFailure
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.image import ImageOptions

# Raise it with any change to the stored bytes or to the facts: no older image is then reused.
REVISION = 9

# libspng and libdeflate are not among them: a PNG has the same pixels whatever decodes it.
_LIBRARIES = ("cykooz-resizer", "numpy", "pi-heif", "pillow", "simplejpeg")
_HEIF, _DRIVERS_HEIF = "pi-heif", "SHARDMILL_DRIVERS_HEIF"
# TensorFlow's decoders refuse an image of this many bytes.
_TOO_MANY_BYTES = 1 << 29
# The limits of libjpeg and of libpng.
_LONGEST_SIDE: dict[str | None, int] = {"jpeg": 65_500, "png": LONGEST_SIDE}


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
    """Returns the version of each installed library that stored pixels depend on."""
    return dict(_installed())


def pixel_recipe(options: ImageOptions) -> str:
    """Returns a digest that is equal only where the same source gives the same `PreparedImage`.

    It leaves out the HEIC decoder, which counts only where there is such an image.
    """
    fit = options.fit if options.target else None
    recipe = {
        "revision": REVISION,
        "libraries": {name: version for name, version in _installed() if name != _HEIF},
        "target": options.target,
        "fit": fit,
        "encoding": options.encoding,
        "quality": options.quality if options.encoding == "jpeg" else None,
        "channels": options.channels,
        "behind alpha": options.alpha_colour.hex(),
        "padding": (options.pad_colour.hex(), options.mask_ignore) if fit == "pad" else None,
    }
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:32]


def has_same_heif(libraries: Mapping[str, str]) -> bool:
    """Whether `libraries` hold the HEIC decoder that this machine has."""
    return libraries.get(_HEIF) == library_versions().get(_HEIF)


def heif_setting() -> dict[str, str]:
    """Returns what tells a worker's decoders which HEIC decoder the driver has, if any."""
    return {_DRIVERS_HEIF: library_versions().get(_HEIF, "")}


def driver_decodes_heif() -> bool:
    """Asked at a HEIC image. Raises on a worker that would make other pixels of it."""
    wanted = os.environ.get(_DRIVERS_HEIF)
    if wanted and wanted != (own := library_versions().get(_HEIF, "none")):
        raise EnvironmentFailure(
            f"The worker on {os.uname().nodename} has met a HEIC image. The machine that started "
            f"the build has {_HEIF} {wanted} for those, but the worker has {own}. Install the "
            "same version on both."
        )
    return wanted != ""


def too_many_pixels(pixels: int, limit: int) -> Rejected:
    detail = f"the image has {pixels:,} pixels; the limit is {limit:,}"
    return Rejected(Reason.TOO_MANY_PIXELS, detail)


def check_size(size: Size, options: ImageOptions) -> Geometry:
    """Returns how an image of this upright size is stored. Raises `Rejected` beyond the limits."""
    limits = options.max_pixels, options.min_size, options.encoding, options.channels
    return _checked(size, options.target, options.fit, *limits)


@lru_cache(maxsize=4096)
def _checked(
    size: Size,
    target: Size | None,
    fit: str | None,
    max_pixels: int,
    min_size: int,
    encoding: str | None,
    channels: int,
) -> Geometry:
    if size[0] * size[1] > max_pixels:
        raise too_many_pixels(size[0] * size[1], max_pixels)
    if max(size) > LONGEST_SIDE:
        detail = f"a side has {max(size):,} pixels; the limit is {LONGEST_SIDE:,}"
        raise Rejected(Reason.TOO_MANY_PIXELS, detail)
    if min(size) < min_size:
        detail = f"its shorter side has {min(size)} pixels; the least is {min_size}"
        raise Rejected(Reason.TOO_SMALL, detail)
    geometry = fit_geometry(size, target, fit)
    if encoding is None:  # it is decoded for a step, and not stored
        return geometry
    width, height = geometry.size
    longest = _LONGEST_SIDE.get(encoding, _TOO_MANY_BYTES)
    if width * height * channels >= _TOO_MANY_BYTES or width > longest or height > longest:
        raise Rejected(
            Reason.TOO_MANY_PIXELS,
            f"it would be stored at {width}x{height}, which is more than TensorFlow decodes; "
            "give a --size, with a --fit other than shortest",
        )
    return geometry
