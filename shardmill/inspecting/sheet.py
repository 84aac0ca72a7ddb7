"""A contact sheet: records side by side, with their labels, boxes and masks."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from shardmill.imaging.drawing import annotated, fitted_text, font
from shardmill.inspecting.pixels import BadImage, open_file
from shardmill.inspecting.record import Record, RecordFormat
from shardmill.model.errors import DataError, UsageError
from shardmill.model.text import count
from shardmill.records import features as keys
from shardmill.storage import Location

_SIGNATURE = "Shardmill contact sheet"
_GAP, _CAPTION = 8, 34
_PAPER, _WELL, _INK, _FAINT, _ALARM = "white", "#eceef1", "#15181c", "#626a73", "#b3261e"


def check_sheet_file(file: Location) -> None:
    """Raises `UsageError` unless a sheet may be written there. Only another sheet is replaced."""
    if not file.name.lower().endswith(".png"):
        raise UsageError(f"--sheet draws a PNG. Give a name that ends in .png, not {file.name}.")
    if file.is_dir() or (file.is_file() and not _is_sheet(file)):
        raise UsageError(f"{file} exists and is no contact sheet. Give --sheet another name.")


def contact_sheet(
    records: Sequence[Record], format: RecordFormat, mask_ignore: int | None
) -> bytes:
    """Returns the sheet as a PNG. A record that cannot be drawn gets a tile that says why."""
    side = 288 if keys.XMIN in format.schema or keys.MASK in format.schema else 176
    class_ids = {name: number for number, name in format.box_classes.items()}
    columns = math.ceil(math.sqrt(len(records)))
    across, down = side + _GAP, side + _CAPTION + _GAP
    size = columns * across + _GAP, math.ceil(len(records) / columns) * down + _GAP
    sheet = Image.new("RGB", size, _PAPER)
    pen = ImageDraw.Draw(sheet)
    for number, record in enumerate(records):
        x, y = _GAP + number % columns * across, _GAP + number // columns * down
        pen.rectangle((x, y, x + side - 1, y + side - 1), fill=_WELL)
        try:
            parts, instances = (record.image, record.boxes, record.mask), record.instance_masks
        except DataError as error:
            caption, colour = str(error).removeprefix(f"{record.place}: "), _ALARM
        else:
            tile = annotated(
                *parts,
                instances=instances,
                keypoints=format.keypoints,
                side=side,
                class_ids=class_ids,
                mask_ignore=mask_ignore,
            )
            sheet.paste(tile, (x + (side - tile.width) // 2, y + (side - tile.height) // 2))
            caption, colour = _caption(record, format), _INK
        split = f"{record.split}: " if record.split else ""
        large, small = font(13, caption), font(11, record.id)
        name = fitted_text(record.id, small, side - small.getlength(split), keep_end=True)
        pen.text((x, y + side + 2), fitted_text(caption, large, side), colour, large)
        pen.text((x, y + side + 19), split + name, _FAINT, small)
    text, png = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text("Title", _SIGNATURE)
    sheet.save(png, "PNG", pnginfo=text)
    return png.getvalue()


def _caption(record: Record, format: RecordFormat) -> str:
    parts = [f"{record.label:g}"] if isinstance(record.label, float) else record.labels
    if keys.XMIN in format.schema:
        parts.append(count(len(record.boxes), "box", "boxes"))
    elif (mask := record.mask) is not None:
        parts.append(f"mask of {', '.join(map(str, np.unique(mask)[:20]))}")
    return ", ".join(parts) or "no label"


def _is_sheet(file: Location) -> bool:
    try:
        with file.open() as opened:
            return open_file(opened.read(4096)).info.get("Title") == _SIGNATURE
    except (BadImage, OSError):
        return False
