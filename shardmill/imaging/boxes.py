"""Moves a source's boxes to where their objects are in the stored image. Needs no pixels."""

from __future__ import annotations

import math
from array import array
from dataclasses import replace
from itertools import compress

from shardmill.imaging.geometry import (
    Frame,
    Geometry,
    Rectangle,
    Size,
    clip,
    fit_geometry,
    same_shape,
    to_upright,
    turned,
)
from shardmill.imaging.prepared import ImageFacts
from shardmill.model.annotations import Box, Fault, Objects, Problem
from shardmill.model.keypoints import Keypoints
from shardmill.model.text import count
from shardmill.options.image import ImageOptions

# In pixels. Files round their coordinates, so a box that ends at the edge may pass it by this much.
_ROUNDING = 0.02


def place_boxes(
    row_id: str,
    objects: Objects,
    facts: ImageFacts,
    options: ImageOptions,
    keypoints: Keypoints | None = None,
) -> tuple[list[Box], list[Problem]]:
    """Returns the boxes to store, and a problem for each that was clipped or dropped.

    Stored boxes are relative, within 0 to 1 and not empty as float32, with `area` in stored pixels.
    Their masks are PNGs of the stored size, and their points are relative too.
    """
    geometry = fit_geometry((facts.source_width, facts.source_height), options.target, options.fit)
    frame, mismatch = _frame(objects, geometry.source, facts.orientation)
    boxes = []
    problems = [Problem(row_id, Fault.SIZE_MISMATCH, mismatch)] if mismatch else []
    for number, box in enumerate(objects.boxes, 1):
        placed, fault, cause = _place(box, frame, geometry)
        if placed and box.mask is not None:
            placed, fault, cause = _with_mask(placed, box, frame, geometry, fault, cause)
        if placed and keypoints:
            from shardmill.imaging.shapes import place_points

            points, outside = place_points(box, frame, geometry, keypoints)
            placed = replace(placed, points=points)
            if outside:
                detail = f"box {number} ({box.label}) loses {count(outside, 'point')} off the image"
                problems.append(Problem(row_id, Fault.OUTSIDE, detail))
        if placed:
            boxes.append(placed)
        if fault:
            corners = f"x {box.xmin:g} to {box.xmax:g}, y {box.ymin:g} to {box.ymax:g}"
            outcome = "clipped" if placed else "dropped"
            detail = f"box {number} ({box.label}; {corners}) {cause}, and was {outcome}"
            problems.append(Problem(row_id, fault, detail))
    return boxes, problems


def _frame(objects: Objects, upright: Size, orientation: int) -> tuple[Frame, str]:
    """Returns what the boxes refer to, and a note if the stated size is none of the image's."""
    stated, in_file = objects.stated_size, turned(upright, orientation)
    if stated is None or min(stated) <= 0 or stated == upright:
        return Frame(upright), ""
    if stated == in_file:
        return Frame(in_file, orientation), ""
    note = (
        f"the annotation states {stated[0]}x{stated[1]} but the image is {upright[0]}x{upright[1]}"
    )
    within_stated, within_image = _within(objects, stated), _within(objects, upright)
    as_upright, as_in_file = same_shape(stated, upright), same_shape(stated, in_file)
    # Where the boxes fit only one of the two sizes they settle it. Otherwise the shape does.
    if within_stated if within_stated != within_image else as_upright or as_in_file:
        frame = Frame(stated, orientation if as_in_file and not as_upright else 1)
        return frame, f"{note}; its boxes were scaled from the stated size to the image"
    return Frame(upright), f"{note}; the stated size was ignored"


def _within(objects: Objects, size: Size) -> bool:
    # One pixel spare, for files that count from 1.
    return not any(
        not box.relative and (box.xmax > size[0] + 1 or box.ymax > size[1] + 1)
        for box in objects.boxes
    )


def _area(rectangle: Rectangle) -> float:
    return (rectangle[2] - rectangle[0]) * (rectangle[3] - rectangle[1])


def _place(box: Box, frame: Frame, geometry: Geometry) -> tuple[Box | None, Fault | None, str]:
    width, height = frame.size
    x, y = frame.size if box.relative else (1, 1)
    drawn = (box.xmin * x, box.ymin * y, box.xmax * x, box.ymax * y)
    if not all(map(math.isfinite, drawn)):
        return None, Fault.MALFORMED, "has a coordinate that is no finite number"
    if drawn[0] > drawn[2] or drawn[1] > drawn[3]:
        return None, Fault.INVERTED, "ends before it starts"
    if not _area(drawn) > 0:
        return None, Fault.EMPTY, "has no area"
    inside = clip(drawn, (0, 0, width, height))
    if not _area(inside) > 0:
        return None, Fault.OUTSIDE, f"lies outside the {width}x{height} image"

    left, top, right, bottom = to_upright(inside, frame.size, frame.orientation)
    upright = turned(frame.size, frame.orientation)
    across, down = geometry.source[0] / upright[0], geometry.source[1] / upright[1]
    stored = geometry.place((left * across, top * down, right * across, bottom * down))
    if not _area(stored) > 0:
        return None, Fault.CROPPED_AWAY, "lies outside the centre crop"
    x, y = geometry.size
    shares = clip((stored[0] / x, stored[1] / y, stored[2] / x, stored[3] / y), (0, 0, 1, 1))
    xmin, ymin, xmax, ymax = array("f", shares)
    if xmin >= xmax or ymin >= ymax:
        return None, Fault.EMPTY, "is too thin to store"

    area = _area(stored)
    if box.area is not None and 0 < box.area < math.inf:
        # The object keeps the share of its box that it had.
        area *= box.area / _area(inside)
    placed = Box(
        box.label, xmin, ymin, xmax, ymax, True, area, box.is_crowd, box.difficult, box.truncated
    )
    if inside != drawn and max(abs(a - b) for a, b in zip(drawn, inside, strict=True)) > _ROUNDING:
        return placed, Fault.CLIPPED, f"passes the edge of the {width}x{height} image"
    return placed, None, ""


def _with_mask(
    placed: Box, box: Box, frame: Frame, geometry: Geometry, fault: Fault | None, cause: str
) -> tuple[Box | None, Fault | None, str]:
    from shardmill.imaging.shapes import covered, stored_mask

    content = covered(box, frame, geometry)
    if content is None:
        return None, Fault.SIZE_MISMATCH, "has a mask of another shape than the image"
    at_edges = placed.xmin == 0 or placed.xmax == 1, placed.ymin == 0 or placed.ymax == 1
    if not content.any() and any(compress(at_edges, geometry.window[:2])):
        return None, Fault.CROPPED_AWAY, "has its mask outside the centre crop"
    x, y = geometry.size
    place = (placed.xmin * x, placed.ymin * y, placed.xmax * x, placed.ymax * y)
    return replace(placed, mask=stored_mask(content, place, geometry)), fault, cause
