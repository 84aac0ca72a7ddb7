"""What a dataset's pixel mean and deviation are made of: exact sums for each image."""

from __future__ import annotations

import numpy as np

from shardmill.imaging import native
from shardmill.imaging.picture import Pixels

# Pixels are summed as float32, in bands that keep that copy in the processor's cache.
_BAND_SAMPLES = 1 << 18
_BAND_ROWS = 256  # a float32 holds the sum of this many squares exactly
_ONES = np.ones(_BAND_ROWS, np.float32)  # a product with these is NumPy's fastest sum


def pixel_sums(pixels: Pixels) -> bytes:
    """Returns the sum of grey or of R, G and B, then those of their squares, as `<u8` numbers."""
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if native.IS_COMPILED:
        return native.compiled.pixel_sums(np.ascontiguousarray(pixels), channels)
    rows = pixels.reshape(len(pixels), -1)
    band = min(max(_BAND_SAMPLES // rows.shape[1], 1), _BAND_ROWS)
    # Down the columns first, which vectorizes; three channels side by side do not.
    columns = np.zeros((2, rows.shape[1]))
    for top in range(0, len(rows), band):
        samples = rows[top : top + band].astype(np.float32)
        columns[0] += _ONES[: len(samples)] @ samples
        columns[1] += _ONES[: len(samples)] @ np.square(samples, out=samples)
    sums = np.ones(pixels.shape[1]) @ columns.reshape(2, -1, channels)
    return sums[:, :3].astype("<u8").tobytes()
