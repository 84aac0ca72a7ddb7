"""Pascal VOC's `SegmentationObject`: a picture in which the XML file's nth object is n."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from shardmill.imaging.geometry import same_shape
from shardmill.imaging.masks import read_ids
from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.annotations.outlines import runs_of
from shardmill.sources.annotations.voc_xml import VocFile
from shardmill.sources.paths.files import File
from shardmill.sources.tables.boxes.values import read_annotation

_VOID = 255  # the outlines, and what is hard to label


def with_object_masks(voc: VocFile, file: File | None) -> VocFile:
    """Gives each box its mask. Raises `Rejected` where the two files do not tell of one picture."""
    if file is None:
        raise Rejected(Reason.BAD_MASK, "it has no mask in SegmentationObject")
    ids = read_ids(read_annotation(file.location))
    (height, width), stated = ids.shape, voc.objects.stated_size
    if stated and not same_shape((width, height), stated):
        detail = f"{file.relative} is {width}x{height}, and the image {stated[0]}x{stated[1]}"
        raise Rejected(Reason.MASK_SIZE, detail)
    present = set(np.flatnonzero(np.bincount(ids.ravel())).tolist()) - {0, _VOID}
    if (last := max(present, default=0)) > (listed := len(voc.numbers) + len(voc.malformed)):
        detail = f"{file.relative} has an object {last}, and the XML file lists {listed}"
        raise Rejected(Reason.BAD_MASK, detail)
    boxes, malformed = [], list(voc.malformed)
    for number, box in zip(voc.numbers, voc.objects.boxes, strict=True):
        if number not in present:
            malformed.append(f"object {number} ({box.label}) has no pixel in {file.relative}")
            continue
        mask, sides = ids == number, (1, 1) if box.relative else stated or (width, height)
        rows = _span(box.ymin / sides[1], box.ymax / sides[1], height)
        columns = _span(box.xmin / sides[0], box.xmax / sides[0], width)
        if 2 * mask[rows, columns].sum() < mask.sum():
            raise Rejected(
                Reason.BAD_MASK,
                f"object {number} of {file.relative} lies outside its box ({box.label}); "
                "number the objects in the order of the XML file",
            )
        boxes.append(replace(box, mask=runs_of(mask)))
    if malformed and not boxes:
        raise Rejected(Reason.BAD_MASK, malformed[0])
    objects = replace(voc.objects, boxes=tuple(boxes))
    return replace(voc, objects=objects, malformed=tuple(malformed))


def _span(start: float, end: float, pixels: int) -> slice:
    """Returns the pixels between two shares of a side, and one before, as VOC counts from 1."""
    first, last = (min(max(share, 0), 1) * pixels for share in (start, end))
    return slice(max(int(first) - 1, 0), math.ceil(last))
