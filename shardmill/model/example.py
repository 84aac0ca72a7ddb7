"""What a user's step takes and returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shardmill.model.annotations import Box

if TYPE_CHECKING:
    from PIL.Image import Image

# The column that names the row of each example that has an id of its own.
MADE_FROM = "made_from"


@dataclass(kw_only=True, slots=True)
class Example:
    """One image with all that describes it. A step may change it in place.

    Attributes:
        id: The row's. The examples of a list get `#1`, `#2` and so on after it, unless the step
            gives them ids of their own.
        split: The row's, which a step cannot change.
        image: Upright, in RGB and at full size. `--size` is applied after the step.
        labels: Class names, or a regression target as one float. Empty where there are boxes.
        boxes: In pixels of `image`.
        mask: A Pillow image of class ids, of the size of `image`.
        columns: A number, a text or a list of those for each; None for an empty cell.
    """

    id: str = ""
    split: str = ""
    image: Image
    labels: list[Any] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    mask: Image | None = None
    columns: dict[str, Any] = field(default_factory=dict)
