"""Tables that have a square image in each row: a column for each pixel, or one cell with all."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from functools import partial
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.table import Cells, Table, mapped

_PIXEL = re.compile(r"(pixel|pix|px)[ _.]?\d+|\d+x\d+", re.IGNORECASE)
_FEWEST = 64


def _shape(values: int) -> tuple[int, ...] | None:
    """Returns that of a grey square, or of one with red, green and blue in turn."""
    for channels in (1, 3) if values >= _FEWEST else ():
        side = math.isqrt(values // channels)
        if side * side * channels == values:
            return (side, side, 3)[: 2 + (channels == 3)]
    return None


def _place(column: str) -> list[float]:
    return [float(digits) for digits in re.findall(r"\d+", column)]


def with_pixels_as_images(table: Table, options: SourceOptions, white: int | None) -> Table:
    """Returns the table with a column `image` in place of its pixels, or as it is."""
    first = table.sample[0] if table.sample else {}
    if options.no_image or options.path_column or "image" in table.columns:
        return table
    if any(isinstance(cell, str) and is_image_name(cell) for cell in first.values()):
        return table
    columns = sorted(filter(_PIXEL.fullmatch, table.columns), key=_place)
    if not table.has_header and not columns:
        columns = list(table.columns) if _shape(len(table.columns)) else _beside_label(table)
    shape = _shape(len(columns))
    if not shape and (cell := table.column("pixels")) and isinstance(first.get(cell), str):
        columns, shape = [cell], _shape(len(first[cell].split()))
    if not shape:
        return table
    others = [column for column in table.columns if column not in set(columns)]
    names = {column: column if table.has_header else "label" for column in others}
    white = _white(table, columns, shape) or white
    change = partial(_record, table.name, columns, shape, names, white)
    changed = mapped(table, ("image", *names.values()), change)
    changed.detected = table.detected | {"pixels": "x".join(map(str, shape))}
    changed.has_header, changed.hidden, changed.white = True, table.hidden & {*others}, white
    return changed


def _beside_label(table: Table) -> list[str]:
    """Without a header, the label is that of the first and last columns which has a few values."""
    if not _shape(len(table.columns) - 1):
        return []
    first, last = (len({str(r.get(table.columns[n])) for r in table.sample}) for n in (0, -1))
    # A corner of the pictures has one value if it is background, and else many.
    is_last = last > 1 and (first == 1 or first > 2 * last)
    return list(table.columns[:-1] if is_last else table.columns[1:])


def _white(table: Table, columns: list[str], shape: tuple[int, ...]) -> int | None:
    """Returns 1 or 255, by the first image with more than 0 and 1, if the sample has one."""
    for record in table.sample:
        with suppress(Rejected):
            values = _values(columns, shape, record)
            if values.max() > 1 or (values % 1).any():
                return 1 if values.max() <= 1 else 255
    return None


def _values(columns: list[str], shape: tuple[int, ...], record: Cells) -> Any:
    import numpy as np

    cells = [record.get(column, "") for column in columns]
    try:
        values = np.array(str(cells[0]).split() if len(cells) == 1 else cells, float).reshape(shape)
    except (ValueError, TypeError):
        raise Rejected(Reason.BAD_ROW, f"its pixels are not {math.prod(shape)} numbers") from None
    if not ((values >= 0) & (values <= 255)).all() or (values.max() > 1 and (values % 1).any()):
        raise Rejected(Reason.BAD_ROW, "its pixels are neither whole in 0..255 nor lie in 0..1")
    return values


def _record(
    table_name: str,
    columns: list[str],
    shape: tuple[int, ...],
    names: dict[str, str],
    white: int | None,
    record: Cells,
) -> Cells:
    values = _values(columns, shape, record)
    if white is None and values.max() > 1:
        raise UsageError(
            f"{table_name}: the first images have only 0 and 1, and a later one has "
            f"{values.max():g}, so 1 may be white or almost black. If white is 255, move such a "
            "row to the top."
        )
    is_scaled = (white != 255 and values.max() <= 1) or (values % 1).any()
    image = values if is_scaled else values.astype("uint8")
    return {"image": image} | {name: record[key] for key, name in names.items() if key in record}
