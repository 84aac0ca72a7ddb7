"""Which column of a table holds the images, or their paths."""

from __future__ import annotations

from collections.abc import Callable

from shardmill.model.errors import UsageError
from shardmill.model.text import listing
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.names import PATH_COLUMNS
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.contents import cell_texts, holds_images, holds_pixels
from shardmill.sources.tables.table import Table


def find_image_column(
    table: Table, free: list[str], id: str | None, exists: Callable[[str], bool]
) -> str:
    """Returns one of the `free` columns, or a hidden one. `exists` tries its cells as paths."""
    ranks = {c: n for c in free for n, known in enumerate(PATH_COLUMNS) if fold(c) in known}
    images = [column for column in free if holds_images(table, column)]
    if images:
        return images[0] if len(images) == 1 else _choose(table, images, id, ranks, exists)
    named = sorted(ranks, key=ranks.__getitem__)
    others = [c for c in free[:2] if c not in ranks] + sorted(table.hidden)
    if found := next(filter(exists, named + others), None):
        return found
    if named and ranks[named[0]] <= 1:
        return named[0]
    tried = f" No file is named like the values of {named[0]!r}." if named else ""
    raise UsageError(
        f"{table.name} has no column of image paths among {listing(table.columns, 20)}.{tried} "
        "Name the column with --path-column and the images' folder with --image-root, or pass "
        "--no-image if the rows have no image."
    )


def _choose(
    table: Table,
    images: list[str],
    id: str | None,
    ranks: dict[str, int],
    exists: Callable[[str], bool],
) -> str:
    """Returns the one of several columns of images that is meant, or refuses to guess."""
    if any(c in ranks for c in images) and any(holds_pixels(table, c) for c in images):
        images = [c for c in images if c in ranks]
    if embedded := [c for c in images if holds_pixels(table, c)]:
        images = embedded
    else:
        images = list(filter(exists, images)) or images
        images = [c for c in images if c in ranks] or images
    images.sort(key=lambda column: (ranks.get(column, 9), column))
    # A path beside its own file name is one image, not two.
    last = {tuple(w.rpartition("/")[2] for w in cell_texts(table, c)) for c in images}
    if len(images) == 1 or not (embedded or len(last) > 1):
        return images[0]
    # Ids may look like file names. But one that is named most like a path may also be it.
    other, *more = (column for column in images if column != id)
    if not more and ranks.get(other) == ranks.get(images[0]):
        return other
    raise Unsettled(
        f"{table.name} has images in several columns: {listing(images)}. "
        "Choose one with --path-column.",
        [Choice(f"the images of {column}", {"path_column": column}) for column in images],
    )
