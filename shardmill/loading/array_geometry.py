"""Resizing an image, its mask and its boxes together, in NumPy, as `geometry` does in a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_Pair = NDArray[np.int64]


class Fitting(NamedTuple):
    """A window of the stored image, and the frame that it fills in the result, as (y, x) pairs."""

    stored: _Pair
    window_start: _Pair
    window_size: _Pair
    result: _Pair
    frame_start: _Pair
    frame_size: _Pair

    @staticmethod
    def of(stored: tuple[int, int], result: tuple[int, int], fit: str) -> Fitting:
        # In float32, so that a side which ends on half a pixel is rounded as in the graph.
        source, target = np.array(stored, np.float32), np.array(result, np.float32)
        window, frame = np.array(stored), np.array(result)
        if fit == "crop":
            window = np.clip(np.rint(target * (source / target).min()), 1, stored).astype(np.int64)
        if fit == "pad":
            frame = np.clip(np.rint(source * (target / source).min()), 1, result).astype(np.int64)
        start = (stored - window + 1) // 2
        return Fitting(
            np.array(stored), start, window, np.array(result), (result - frame) // 2, frame
        )

    def image(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        window = self._window(pixels)
        picture = Image.fromarray(window[..., 0] if window.shape[2] == 1 else window)
        height, width = self.frame_size.tolist()
        resized = picture.resize((width, height), Image.Resampling.BILINEAR)
        return self._surrounded(np.atleast_3d(np.asarray(resized)), 0)

    def mask(self, ids: NDArray[np.uint8], filler: int) -> NDArray[np.uint8]:
        rows, columns = map(_nearest, self.window_size.tolist(), self.frame_size.tolist())
        return self._surrounded(self._window(ids)[rows][:, columns], filler)

    def boxes(self, boxes: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Returns the boxes clipped to the window, and which of them it shows at all."""
        stored, start, window, result, offset, frame = np.tile(np.array(self, np.float32), 2)
        inside = np.clip((boxes * stored - start) / window, 0, 1)
        extent = (inside[:, 2:] - inside[:, :2]) * window[:2]
        kept: Any = (extent > 1e-3).all(axis=1)
        return (inside * frame + offset) / result, kept

    def points(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """Returns keypoints in their places. One outside the window is no longer labelled."""
        stored, start, window, result, offset, frame = np.array(self, np.float32)
        inside, seen = (points[..., :2] * stored - start) / window, points[..., 2:]
        shown = ((inside >= 0) & (inside <= 1)).all(axis=2, keepdims=True) & (seen > 0)
        return np.where(shown, np.concatenate([(inside * frame + offset) / result, seen], 2), 0)

    def _window(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        (top, left), (height, width) = self.window_start, self.window_size
        return pixels[top : top + height, left : left + width]

    def _surrounded(self, pixels: NDArray[np.uint8], filler: int) -> NDArray[np.uint8]:
        canvas = np.full((*self.result, pixels.shape[2]), filler, np.uint8)
        (top, left), (height, width) = self.frame_start, self.frame_size
        canvas[top : top + height, left : left + width] = pixels
        return canvas


def _nearest(stored: int, result: int) -> NDArray[np.int64]:
    centres = (np.arange(result, dtype=np.float32) + 0.5) * (
        np.float32(stored) / np.float32(result)
    )
    return np.minimum(centres.astype(np.int64), stored - 1)
