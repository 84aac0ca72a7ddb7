"""Whether a legend without a header gives each id before its colour, as the masks tell."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count, takewhile

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.legend_file import IGNORED, Legend, read_legend
from shardmill.sources.annotations.mask_search import appearance_of
from shardmill.sources.paths.files import File, spread
from shardmill.sources.tables.boxes.values import read_annotation
from shardmill.storage import Location

_MOST_MASKS = 20


def check_order(
    file: Location,
    legend: Legend,
    options: SourceOptions,
    masks: Sequence[File],
    *,
    in_colour: bool,
) -> None:
    """Raises `UsageError` unless `legend` fits the masks better than the file with its ids last.

    Where the masks fit both alike, ids that count up from 1 decide, and then a class for 255.
    """
    other = read_legend(file, options, ids_last=True)
    if other == legend or (other.ids == legend.ids and not in_colour):
        return
    shown = _colours_in if in_colour else _ids_in
    seen = {value for mask in spread(masks, _MOST_MASKS) for value in shown(mask.location)}
    # These need no legend, and are common levels of a colour.
    telling = seen - ({0} if in_colour else {0, IGNORED})
    if in_colour and telling and telling.isdisjoint(legend.colours | other.colours):
        return  # each row is rejected with the colour that it has

    def fit(reading: Legend) -> tuple[int, int, bool]:
        ids = set(reading.ids.values())
        named = telling.intersection(reading.colours if in_colour else ids)
        counted = len(list(takewhile(ids.__contains__, count(1))))
        return len(named), counted, not in_colour and IGNORED in seen & ids

    # In a long list of colours with an alpha, some levels of red match the masks by chance.
    is_chance = not in_colour and 2 * fit(legend)[0] < len(telling)
    if is_chance or fit(legend) <= fit(other):
        raise UsageError(
            f"{file} may give each id after its colour, or none. Make it a table with commas, "
            "whose header says which number is which, such as name,r,g,b,id or name,r,g,b,a."
        )


def _colours_in(mask: Location) -> set[int]:
    return set(appearance_of(mask).colours or ())


def _ids_in(mask: Location) -> set[int]:
    import numpy as np

    from shardmill.imaging.masks import read_ids

    with suppress(Rejected):  # its row is rejected by name later
        return set(np.unique(read_ids(read_annotation(mask))).tolist())
    return set()
