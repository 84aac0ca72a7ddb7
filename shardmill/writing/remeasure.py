"""Measuring a reused image whose entry, from release 0.1, has no brightness or sharpness."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from shardmill.imaging.geometry import fit_geometry
from shardmill.imaging.measures import add_measures, take_lines
from shardmill.imaging.picture import to_pixels
from shardmill.imaging.prepared import PreparedImage
from shardmill.options import ImageOptions


def fill_in_measures(image: PreparedImage, options: ImageOptions) -> None:
    """Measures the stored image, so that its source need not be read."""
    facts = image.facts
    if facts.sharpness is not None:
        return
    if options.encoding == "raw":
        mode = "RGB" if options.channels == 3 else "L"
        stored = Image.frombytes(mode, (facts.width, facts.height), image.encoded)
    else:
        stored = Image.open(io.BytesIO(image.encoded))
    geometry = fit_geometry((facts.source_width, facts.source_height), options.target, options.fit)
    (left, top), (width, height) = geometry.offset, geometry.content
    corners = left, top, left + width, top + height
    # What was enlarged would seem blurred.
    size = np.ceil(np.divide(geometry.content, np.maximum(geometry.scale, 1))).astype(int).tolist()
    content = stored.resize(size, Image.Resampling.BICUBIC, corners)
    add_measures([(facts, take_lines(to_pixels(content)))])
