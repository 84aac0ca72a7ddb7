"""Small pictures of records as they are stored, with boxes and masks drawn, to embed in a page."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardmill.imaging.drawing import annotated, class_colour
from shardmill.inspecting.pixels import open_file
from shardmill.inspecting.record import Record
from shardmill.versions.metadata import Metadata

_ALL_BYTES = 2_200_000  # a third more once they are in base64
_MOST_MASK_CLASSES = 60


@dataclass(frozen=True)
class Thumbnail:
    """`uri` is a data URI. `caption` is the label or the target, where there is one."""

    id: str
    caption: str
    uri: str


class Painter:
    """Paints `number` thumbnails that together stay within the page's budget."""

    def __init__(self, metadata: Metadata, number: int) -> None:
        self._metadata = metadata
        self._class_ids = metadata.label_map.ids
        self._bytes = _ALL_BYTES // max(1, number)
        largest = 160 if metadata.task == "classify" else 288
        # A photo takes about a quarter of a byte for each pixel.
        self._side = min(largest, int((self._bytes * 4) ** 0.5))
        self._mask_values: set[int] = set()

    def paint(self, record: Record) -> Thumbnail:
        picture, mask, boxes = self._decoded(record), record.mask, record.boxes
        ignore = self._metadata.image.mask_ignore if self._metadata.image else None
        if mask is not None:
            self._mask_values.update(set(np.unique(mask).tolist()) - {0, ignore})
        if boxes or mask is not None:
            picture = annotated(
                picture,
                boxes,
                mask,
                instances=record.instance_masks,
                keypoints=self._metadata.keypoints,
                side=self._side,
                class_ids=self._class_ids,
                mask_ignore=ignore,
            )
        elif max(picture.size) > self._side:
            picture.thumbnail((self._side, self._side), Image.Resampling.HAMMING, None)
        elif (times := self._side // max(picture.size)) > 1:  # so that its pixels stay square
            size = picture.width * times, picture.height * times
            picture = picture.resize(size, Image.Resampling.NEAREST)
        caption = (
            f"{record.label:g}" if isinstance(record.label, float) else ", ".join(record.labels)
        )
        return Thumbnail(record.id, caption, self._uri(picture))

    def mask_classes(self) -> list[tuple[int, str, str]]:
        """Returns the id, name and colour of each class seen in the masks that were painted."""
        names = {number: name for name, number in self._class_ids.items()}
        return [
            (value, names.get(value, ""), "#{:02x}{:02x}{:02x}".format(*class_colour(value)))
            for value in sorted(self._mask_values)[:_MOST_MASK_CLASSES]
        ]

    def _decoded(self, record: Record) -> Image.Image:
        if (file := record.image_file) is None:
            return record.image
        picture = open_file(file)
        scale = self._side / max(picture.size)
        picture.draft(
            None, (max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))
        )
        return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")

    def _uri(self, picture: Image.Image) -> str:
        quality = 78
        while True:
            file = io.BytesIO()
            picture.save(file, "JPEG", quality=quality, optimize=self._bytes < 8_000)
            if file.tell() <= self._bytes or max(picture.size) < 16:
                return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
            if quality > 50:
                quality = 50
            else:
                width, height = (max(1, side * 3 // 4) for side in picture.size)
                picture = picture.resize((width, height))
