"""The objects of one COCO image: boxes, with their masks or keypoints."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from shardmill.imaging.geometry import same_shape
from shardmill.model.annotations import Box, Fault, Objects, Problem, Runs
from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.sources.annotations.coco_file import BOX_FIELDS, CocoFile, CocoImage
from shardmill.sources.annotations.points import among_all, joined_points, numbered_points
from shardmill.sources.base import Item, OpenedSource
from shardmill.sources.tables.boxes.values import are_fractions


def choose_shapes(files: list[CocoFile], source: OpenedSource, task: str | None) -> None:
    """Says what the objects have besides a box. Raises `UsageError` if they lack what is asked."""
    if task == "instances":
        source.has_instances = any(coco.boxes for coco in files)
        for coco in files:
            if coco.malformed and not coco.boxes:
                raise UsageError(
                    f"No annotation in {coco.location} has a polygon or a run-length mask "
                    f"({next(iter(coco.malformed.values()))[0]}). Leave out --task instances to "
                    "build its boxes."
                )
    elif task == "keypoints" and any(any(own) for c in files for own in c.points.values()):
        for coco in files:
            _number_unnamed_points(coco)
        by_id = ((len(key), key, own) for coco in files for key, own in coco.keypoints.items())
        source.keypoints = joined_points(own for *_, own in sorted(by_id, key=lambda c: c[:2]))


def _number_unnamed_points(coco: CocoFile) -> None:
    categories, longest = list(coco.used), dict[str, int]()
    for image, objects in coco.points.items():
        for place, points in zip(coco.boxes[image][::BOX_FIELDS], objects, strict=True):
            key = categories[int(place)]
            longest[key] = max(longest.get(key, 0), len(points) // 3)
    coco.keypoints = {key: numbered_points(n) for key, n in longest.items() if n} | coco.keypoints


def with_boxes(
    row: Row, image: CocoImage, coco: CocoFile, categories: list[str], keypoints: Keypoints | None
) -> Iterator[Item]:
    boxes, malformed = [], list(coco.malformed.get(image.key, ()))
    values = coco.boxes.get(image.key, ())
    relative = are_fractions(coco.largest)
    for number, start in enumerate(range(0, len(values), BOX_FIELDS)):
        place, xmin, ymin, xmax, ymax, area, crowd = values[start : start + BOX_FIELDS]
        category = categories[int(place)]
        if (label := coco.categories.get(category)) is None:
            detail = f"category id {category or '(none)'} is not in {coco.location.name}"
            yield Problem(row.id, Fault.UNKNOWN_CLASS, detail)
            continue
        stated = None if relative or math.isnan(area) or area <= 0 else area
        box = Box(label, xmin, ymin, xmax, ymax, relative, stated, is_crowd=bool(crowd))
        try:
            if keypoints:
                own = coco.keypoints[category].names if category in coco.keypoints else ()
                box = replace(box, points=among_all(coco.points[image.key][number], own, keypoints))
            elif coco.task == "instances":
                box = replace(box, mask=coco.masks[image.key][number])
                _check_size(box, image)
        except ValueError as error:
            malformed.append(f"object {number + 1} ({label}) in {coco.location.name}: {error}")
        else:
            boxes.append(box)
    if malformed and not boxes and coco.task in ("instances", "keypoints"):
        yield Rejection(row.id, row.row, Reason.BAD_ANNOTATION, malformed[0])
        return
    yield from (Problem(row.id, Fault.MALFORMED, detail) for detail in malformed)
    row.objects = Objects(tuple(boxes), image.size)
    yield row


def _check_size(box: Box, image: CocoImage) -> None:
    if isinstance(box.mask, Runs) and image.size and not same_shape(box.mask.size, image.size):
        raise ValueError(
            "its mask is {}x{}, and the image {}x{}".format(*box.mask.size, *image.size)
        )
