"""Checking what a step returns, and putting it into plain values."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.imaging.picture import Pixels
from shardmill.model.annotations import Box
from shardmill.model.example import Example
from shardmill.model.rows import Row
from shardmill.stepping.given import StepInput, area_of
from shardmill.stepping.outcomes import Made

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("relative", "is_crowd", "difficult", "truncated")
_WIDE_MODES = ("I", "F")


class Unfit(Exception):
    """The step returned what no record can hold. The message follows the word "returned"."""


@dataclass(frozen=True)
class Returned:
    made: Made
    pixels: Pixels
    mask: NDArray[Any] | None


def checked(example: object, row: Row, given: StepInput, number: int | None) -> Returned:
    """Takes one example: the only one, or the `number`-th of a list. Raises `Unfit`."""
    if not isinstance(example, Example):
        raise Unfit(
            f"{_kind(example)}. Return the shardmill.Example, a list of them, or None to leave "
            "the row out"
        )
    if example.split not in ("", row.split):
        raise Unfit(
            f"the split {example.split!r}. Examples keep their row's, which is {row.split!r}"
        )
    own_id = row.id if example.id == "" else _name(example.id, "the id")
    if number is not None and own_id == row.id:
        own_id = f"{row.id}#{number}"
    labels = [_label(label) for label in _items(example.labels, "labels")]
    boxes = [_box(box, given.shares) for box in _items(example.boxes, "boxes")]
    if labels and boxes:
        raise Unfit("both labels and boxes. A record holds one or the other: set the other to []")
    made = Made(own_id, labels, boxes, _columns(example.columns), example.mask is not None)
    return Returned(made, _pixels(example.image), _mask(example.mask))


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _items(values: Any, what: str) -> list[Any]:
    if not isinstance(values := _plain(values), list | tuple | None):
        raise Unfit(f"{_kind(values)} as {what}. Give a list")
    return list(map(_plain, values or ()))


def _name(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise Unfit(f"{value!r:.60} as {what}. Give some text")
    if "\n" in value or "\r" in value or value != value.encode(errors="replace").decode():
        raise Unfit(f"{value!a:.60} as {what}. Give one line of whole characters")
    return str.__str__(value)


def _label(label: Any) -> str | int | float:
    return label if type(label) in (int, float) else _name(label, "a label")


def _box(box: Any, shares: dict[float, float]) -> Box:
    if not isinstance(box, Box):
        raise Unfit(f"{_kind(box)} as a box. Give shardmill.Box(label, xmin, ymin, xmax, ymax)")
    if box.mask is not None or len(box.points):
        raise Unfit("a box with a mask or points, which a step cannot store")
    label = _plain(box.label)
    values: dict[str, Any] = {name: bool(getattr(box, name)) for name in _FLAGS}
    for name in (*_CORNERS, *(() if box.area is None else ("area",))):
        if not isinstance(value := _plain(getattr(box, name)), numbers.Real):
            raise Unfit(f"{value!r:.60} as the {name} of a box. Give a number")
        values[name] = float(value)
    label = str(label) if type(label) is int else _name(label, "the label of a box")
    own = replace(box, label=label, **values)
    if own.area in shares:  # left as it was given, so the object keeps its share of the box
        return replace(own, area=None if own.relative else shares[own.area] * area_of(own))
    return own


def _columns(columns: Any) -> dict[str, Any]:
    if not isinstance(columns, Mapping | None):
        raise Unfit(f"{_kind(columns)} as columns. Give a dict")
    cells: dict[str, Any] = {}
    for name, cell in (columns or {}).items():
        name, cell = _name(name, "the name of a column"), _plain(cell)
        if isinstance(cell, list | tuple):
            cells[name] = [_value(name, _plain(value)) for value in cell]
        else:
            cells[name] = None if cell is None else _value(name, cell)
    return cells


def _value(column: str, value: Any) -> str | bytes | int | float:
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise Unfit(
        f"{_kind(value)} in the column {column!r}. Give a number, a text, bytes, a flat list of "
        "those, or None for an empty cell"
    )


def _pixels(image: Any) -> Pixels:
    if isinstance(image, Image.Image):
        if image.mode.startswith(_WIDE_MODES):
            raise Unfit(f"an image of mode {image.mode}. Scale it to 8 bits")
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))
    if not isinstance(image, np.ndarray):
        raise Unfit(f"{_kind(image)} as the image. Give a Pillow image or a uint8 array")
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or image.shape[2:] > (4,):
        raise Unfit(
            f"an array of {image.dtype} and shape {image.shape} as the image. Give uint8, height "
            "x width x 1 to 4 channels"
        )
    return np.ascontiguousarray(image)


def _mask(mask: Any) -> NDArray[Any] | None:
    if not isinstance(mask, Image.Image | np.ndarray | None):
        raise Unfit(f"{_kind(mask)} as the mask. Give a Pillow image or an array of class ids")
    return None if mask is None else np.ascontiguousarray(mask)
