"""The ways to write a box, under Keras's names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean, printable

STORED_FORMAT = "rel_yxyx"

_ORDERS: dict[str, Callable[[Any, Any, Any, Any], list[Any]]] = {
    "xyxy": lambda top, left, bottom, right: [left, top, right, bottom],
    "yxyx": lambda top, left, bottom, right: [top, left, bottom, right],
    "xywh": lambda top, left, bottom, right: [left, top, right - left, bottom - top],
    "center_xywh": lambda top, left, bottom, right: [
        (left + right) / 2,
        (top + bottom) / 2,
        right - left,
        bottom - top,
    ],
}
BOX_FORMATS = (*_ORDERS, *(f"rel_{name}" for name in _ORDERS))


def check_box_format(name: object) -> None:
    if name not in BOX_FORMATS:
        raise UsageError(
            printable(
                f"There is no box format {name!r}.{did_you_mean(str(name), BOX_FORMATS)} "
                f"Choose from {', '.join(BOX_FORMATS)}."
            )
        )


def is_in_pixels(name: str) -> bool:
    return name in _ORDERS


def converted(corners: Sequence[Any], name: str, height: Any, width: Any) -> list[Any]:
    """Returns the four numbers of the format `name`, from those of `STORED_FORMAT`.

    Each may be a number, an array or a tensor.
    """
    top, left, bottom, right = corners
    if is_in_pixels(name):
        top, left, bottom, right = top * height, left * width, bottom * height, right * width
    return _ORDERS[name.removeprefix("rel_")](top, left, bottom, right)


def points_converted(numbers: Sequence[Any], name: str, height: Any, width: Any) -> list[Any]:
    """Like `converted` for a keypoint's y, x and visibility: in the order and units of a box's."""
    y, x, visibility = numbers
    return [*converted([y, x, y, x], name, height, width)[:2], visibility]
