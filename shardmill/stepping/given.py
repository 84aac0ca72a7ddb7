"""The `Example` that a step is given for a row."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.picture import Picture, Pixels
from shardmill.imaging.prepare import accept
from shardmill.imaging.prepared import ImageFacts
from shardmill.imaging.resample import resample
from shardmill.model.annotations import Box, Problem
from shardmill.model.example import Example
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.records.planned import RecordSpec
from shardmill.writing.fetch import Contents


@dataclass(frozen=True)
class StepInput:
    """An example, and what is needed of its row once the step has changed it.

    Attributes:
        pixels: Those of the upright source, which may be grey.
        shares: For each area that the source states, the share of its box that it is.
        problems: What was wrong with the source's boxes.
    """

    example: Example
    pixels: Pixels
    format: str
    shares: dict[float, float]
    problems: list[Problem]

    def has_pixels(self, pixels: Pixels) -> bool:
        """Whether these are still the source's."""
        own = self.pixels
        return pixels.shape == (*own.shape[:2], 3) and bool((pixels == np.atleast_3d(own)).all())


def area_of(box: Box) -> float:
    return (box.xmax - box.xmin) * (box.ymax - box.ymin)


def given_of(row: Row, contents: Contents, spec: RecordSpec) -> StepInput:
    """Decodes the row's image and mask. Raises `Rejected` for a bad one."""
    options = _whole(spec.image)
    source = accept(contents[0], options, contents[1])
    pixels = resample(source.picture)
    boxes, problems = _boxes(row, source.picture, options)
    is_target = spec.schema.label_kind == "float"
    example = Example(
        id=row.id,
        split=str(row.split),
        image=Image.fromarray(pixels).convert("RGB"),
        labels=list(map(float, row.labels)) if is_target else sorted(row.labels),
        boxes=boxes,
        mask=None if source.mask is None else Image.open(io.BytesIO(source.mask)).copy(),
        columns={c.name: _cell(row.columns.get(c.name), c.arity) for c in spec.schema.columns},
    )
    shares = {box.area: box.area / area_of(box) for box in boxes if box.area}
    return StepInput(example, pixels, source.picture.format, shares, problems)


@lru_cache(maxsize=1)
def _whole(options: ImageOptions) -> ImageOptions:
    return ImageOptions(background=options.background, max_pixels=options.max_pixels)


def _boxes(row: Row, picture: Picture, options: ImageOptions) -> tuple[list[Box], list[Problem]]:
    if row.objects is None:
        return [], []
    width, height = size = picture.geometry.source
    facts = ImageFacts(*size, b"", *size, picture.orientation, picture.format, b"", b"", False)
    placed, problems = place_boxes(row.id, row.objects, facts, options)
    boxes = []
    for box in placed:
        pixels = replace(
            box,
            xmin=_in_pixels(box.xmin, width),
            ymin=_in_pixels(box.ymin, height),
            xmax=_in_pixels(box.xmax, width),
            ymax=_in_pixels(box.ymax, height),
            relative=False,
        )
        is_own = not area_of(pixels) or math.isclose(box.area or 0, area_of(pixels), rel_tol=1e-4)
        boxes.append(replace(pixels, area=None) if is_own else pixels)
    return boxes, problems


def _in_pixels(share: float, side: int) -> float:
    """Rounds to the digits that a float32 holds, so that the source's 10 is not 9.9999998."""
    return round(share * side, 7 - len(str(side)))


def _cell(values: list[Any] | None, arity: str) -> Any:
    if values is None:
        return None
    plain = [_text(value) if isinstance(value, bytes) else value for value in values]
    return plain if arity == "list" else plain[0]


def _text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
