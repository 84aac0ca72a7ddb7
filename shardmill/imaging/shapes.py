"""An object's mask and keypoints, moved to where the object is in the stored image."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.encode import encode_png, pad
from shardmill.imaging.geometry import TURNS, Frame, Geometry, Rectangle, same_shape
from shardmill.imaging.masks import fitted, read_ids
from shardmill.imaging.picture import Pixels
from shardmill.model.annotations import Box, Polygons, Runs
from shardmill.model.keypoints import UNLABELLED, Keypoints

_Points = NDArray[np.float64]

# In pixels of the source. Files round their coordinates, and some count from 1.
_EDGE = 1.0
# Filling a polygon walks along its edges, so a corner lies at most so many sides off the image.
_FARTHEST = 64


def _in_source(points: _Points, box: Box, frame: Frame, geometry: Geometry) -> _Points:
    """Returns rows of x and y in pixels of the upright source."""
    swap, *mirrors = TURNS[frame.orientation]
    shares = points if box.relative else points / frame.size
    shares = shares[:, ::-1] if swap else shares
    return np.where(mirrors, 1 - shares, shares) * geometry.source


def _in_content(points: _Points, geometry: Geometry) -> _Points:
    moved: _Points = (points - geometry.window[:2]) * geometry.scale
    return moved


def covered(box: Box, frame: Frame, geometry: Geometry) -> Pixels | None:
    """Returns 1 where the object is, in the stored image less its padding.

    None means that its mask was drawn on a picture of another shape.
    """
    if isinstance(box.mask, Polygons):
        pieces = [np.frombuffer(piece).reshape(-1, 2) for piece in box.mask.pieces]
        if not (geometry.unchanged and frame == Frame(geometry.source) and not box.relative):
            pieces = [_in_content(_in_source(p, box, frame, geometry), geometry) for p in pieces]
        return _filled(pieces, *geometry.content)
    whole = _unpacked(box.mask) if isinstance(box.mask, Runs) else read_ids(box.mask or b"")
    if not same_shape((whole.shape[1], whole.shape[0]), frame.size):
        return None
    return np.minimum(fitted(whole, frame.orientation, geometry), 1)


def _filled(pieces: list[_Points], width: int, height: int) -> Pixels:
    from pycocotools import mask as coco

    far = _FARTHEST * max(width, height)
    runs = coco.frPyObjects([p.clip(-far, far).ravel().tolist() for p in pieces], height, width)
    return np.ascontiguousarray(coco.decode(coco.merge(runs)))


def _unpacked(runs: Runs) -> Pixels:
    lengths = np.frombuffer(runs.lengths, np.uint32)
    on: Pixels = np.resize(np.array([0, 1], np.uint8), len(lengths))
    return on.repeat(lengths).reshape(runs.size).T


def stored_mask(content: Pixels, place: Rectangle, geometry: Geometry) -> bytes:
    """Returns the PNG. An object thinner than a pixel keeps the one in the middle of its box."""
    mask = pad(content, geometry, b"\0")
    if not mask.any():
        mask[int(place[1] + place[3]) // 2, int(place[0] + place[2]) // 2] = 1
    return encode_png(mask)


def place_points(
    box: Box, frame: Frame, geometry: Geometry, keypoints: Keypoints
) -> tuple[tuple[float, ...], int]:
    """Returns the points as stored, and how many lay outside the source.

    One that the stored image does not show is no longer labelled.
    """
    points = np.array(box.points).reshape(-1, 3)
    if sum(TURNS[frame.orientation]) % 2 and keypoints.mirrored:
        points = points[list(keypoints.mirrored)]
    drawn, labelled = _in_source(points[:, :2], box, frame, geometry), points[:, 2] != UNLABELLED
    inside = drawn.clip(0, geometry.source)
    in_source = (abs(drawn - inside) <= _EDGE).all(axis=1)
    in_window = ((inside >= geometry.window[:2]) & (inside <= geometry.window[2:])).all(axis=1)
    shares = ((_in_content(inside, geometry) + geometry.offset) / geometry.size).clip(0, 1)
    shown = (labelled & in_source & in_window)[:, None]
    stored = np.where(shown, np.column_stack([shares, points[:, 2]]), 0).astype(np.float32)
    return tuple(stored.ravel().tolist()), int((labelled & ~in_source).sum())
