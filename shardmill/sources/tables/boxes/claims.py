"""Finding the columns of a table that hold boxes or masks, in any of their forms."""

from __future__ import annotations

import re
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.boxes.drawn import claim_drawn
from shardmill.sources.tables.boxes.lists import claim_box_lists
from shardmill.sources.tables.boxes.rows import claim_box_rows
from shardmill.sources.tables.boxes.runs import claim_runs
from shardmill.sources.tables.boxes.texts import claim_box_texts
from shardmill.sources.tables.table import Claim, Table

_MASK_COLUMNS = (
    *("mask", "masks", "mask_path", "mask_file", "mask_filename", "mask_file_name", "mask_name"),
    *("mask_uri", "segmentation", "segmentation_mask", "segmentation_path", "seg", "seg_path"),
    *("annotation", "annotation_path", "label", "label_path", "label_file_name"),
)
_BOX_KEY = re.compile(
    r"'(\w*box(es|2d)?|polygons?|rect\w*|x_?min|x1|all_points_x)':"
    r"|\{(?=[^{}]*'(x|left)':)(?=[^{}]*'(y|top)':)[^{}]*'(w|width)':",
    re.IGNORECASE,
)


def claim_columns(table: Table, options: SourceOptions) -> Claim | None:
    """Returns the columns that hold boxes or masks, as `--task` wants them read, or None."""
    claim = claim_drawn(table)
    if options.task == "classify":
        return claim and Claim(claim.columns)
    if runs := options.task != "detect" and not options.masks and claim_runs(table, options):
        return runs
    claim = claim or claim_box_texts(table, options)
    claim = claim or claim_box_lists(table, options) or claim_box_rows(table, options)
    mask = None if options.masks else _mask_column(table, options)
    columns = listing(table.columns)
    if options.task == "detect" and claim is None:
        raise UsageError(
            f"--task detect: {table.name} has no boxes. Name their columns xmin, ymin, xmax and "
            f"ymax. It has {columns}."
        )
    if options.task == "segment" and not (mask or options.masks):
        raise UsageError(
            f"--task segment: {table.name} has no column of masks. Name it mask, or give their "
            f"folder with --masks DIR. It has {columns}."
        )
    if claim and options.task == "segment":
        claim = Claim(claim.columns, row_for_each_box=claim.row_for_each_box)
    if mask is None:
        return claim
    claim = claim or Claim()
    claim.columns |= {mask}
    if options.task != "detect":
        claim.mask_column = claim.detected["mask column"] = mask
    return claim


def unread_boxes(table: Table) -> str | None:
    """Returns a column of objects whose keys speak of boxes or polygons."""
    for column in table.columns:
        cells = (c for c in table.values(column)[:20] if isinstance(c, list | dict | str))
        texts = (str(cell)[:2000].replace('"', "'") for cell in cells)
        if any(text[:1] in "[{" and _BOX_KEY.search(text) for text in texts):
            return column
    return None


def _mask_column(table: Table, options: SourceOptions) -> str | None:
    named = (options.path_column, options.id_column, options.label_column)
    taken = set(map(table.named, named))
    for name in _MASK_COLUMNS:
        column = table.column(name)
        values = table.values(column) if column and column not in taken else []
        if values and 2 * sum(map(_is_picture, values)) > len(values):
            return column
    return None


def _is_picture(cell: Any) -> bool:
    """Whether a cell is an image or names one. A column `mask` may also say yes or no."""
    if isinstance(cell, dict):
        return "bytes" in cell or "path" in cell
    if isinstance(cell, bytes):
        return cell.startswith((b"\x89PNG", b"BM", b"GIF8", b"II*", b"MM\0"))
    if hasattr(cell, "getbands") or getattr(cell, "ndim", 0) >= 2:
        return True
    return is_image_name(str(cell).strip())
