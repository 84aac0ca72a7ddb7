"""Vertex AI's import file: `[ML_USE,]URI[,LABEL...]`, or a label and a box, with no header."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from shardmill.model.rejections import Reason, Rejected
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.cells import number
from shardmill.sources.tables.formats.grid import Grid, extent, first_rows
from shardmill.sources.tables.lines import Span, TextFile
from shardmill.sources.tables.table import Numbered, Table, text_table

_ML_USES = frozenset({*STANDARD_SPLITS, "unassigned", ""})
_CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


def _with_ml_use(cells: list[str]) -> list[str]:
    """Any row may leave out its first cell."""
    cells = [cell.strip() for cell in cells]
    if len(cells) > 1 and (cells[0].lower() in _ML_USES or _is_uri(cells[1]) > _is_uri(cells[0])):
        return cells
    return ["", *cells]


def _is_uri(cell: str) -> bool:
    return cell.startswith("gs://") or is_image_name(cell)


def _has_box(cells: list[str]) -> bool:
    return len(cells) >= 9 and all(number(cells[n]) is not None for n in (3, 4, 7, 8))


def _is_vertex(rows: list[list[str]], options: SourceOptions) -> bool:
    if options.source_format:
        return options.source_format == "vertex"
    if options.header == "yes" or options.path_column or not rows:
        return False
    # Read as a plain table, a file of boxes would lose them.
    keeps_boxes = (options.label_column or "").lower() in ("none", "3") and any(map(_has_box, rows))
    if options.label_column and not keeps_boxes:
        return False
    fitting = [cells for cells in rows if _is_uri(cells[1]) and cells[0].lower() in _ML_USES]
    marked = any(cells[0] or cells[1].startswith("gs://") for cells in fitting)
    # Of `train,a.jpg` and `car,b.jpg`, the first cells are classes.
    others = [cells for cells in rows if cells[0].lower() not in _ML_USES]
    if others and all(extent(cells) <= 2 for cells in rows):
        return False
    return _is_uri(rows[0][1]) and 2 * len(fitting) > len(rows) and marked


def vertex_table(file: TextFile, grid: Grid, options: SourceOptions) -> Table | None:
    """Returns None unless the rows are in Vertex AI's layout."""
    rows = [_with_ml_use(cells) for _, cells in first_rows(grid)]
    titles = next((n for n, cells in enumerate(rows) if _is_uri(cells[1]) or extent(cells) > 2), 0)
    if titles == 1 and " " not in rows[0][1]:  # the header of a single column
        titles = 0
    if not _is_vertex(rows[titles:], options):
        return None
    columns = ("split", "path", "label", *(_CORNERS if any(map(_has_box, rows)) else ()))
    skipped = max((line for line, _ in islice(grid(Span()), titles)), default=0)
    table = text_table("vertex", file, columns, partial(_records, grid, columns, skipped))
    table.has_header = False
    if titles:
        table.notes.append(f"Skipped the title above the rows of {file.location.name}.")
    return table


def _records(grid: Grid, columns: tuple[str, ...], skipped: int, span: Span) -> Iterator[Numbered]:
    for line, cells in grid(span):
        if line <= skipped:
            continue
        if isinstance(cells, Rejected):
            yield line, cells
            continue
        cells = _with_ml_use(cells)
        if columns[-1] == "label" and not _has_box(cells):
            yield line, {"split": cells[0], "path": cells[1], "label": [c for c in cells[2:] if c]}
        elif extent(cells) > len(columns):
            yield line, Rejected(Reason.BAD_ROW, "more cells than the rows above it have")
        else:
            yield line, dict(zip(columns, cells + [""] * len(columns), strict=False))
