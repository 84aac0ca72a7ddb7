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

    Where the masks fit both alike, ids that count up from 1 decide, and then ids that differ.
    """
    other = read_legend(file, options, ids_last=True)
    if other == legend or (other.ids == legend.ids and not in_colour):
        return
    shown = _colours_in if in_colour else _ids_in
    seen = {value for mask in spread(masks, _MOST_MASKS) for value in shown(mask.location)}

    def fit(reading: Legend) -> tuple[int, ...]:
        ids = set(reading.ids.values())
        named = seen.intersection(reading.colours if in_colour else ids)
        return len(named), len(list(takewhile(ids.__contains__, count(1)))), len(ids)

    if fit(legend) <= fit(other):
        raise UsageError(
            f"{file} may give each id after its colour. Make it a table with commas, whose header "
            "says which number is which, such as name,r,g,b,id or id,r,g,b,name."
        )


def _colours_in(mask: Location) -> set[int]:
    """Leaves out black, which needs no legend."""
    return set(appearance_of(mask).colours or ()) - {0}


def _ids_in(mask: Location) -> set[int]:
    """Leaves out 0 and 255, which need no legend and are common levels of a colour."""
    import numpy as np

    from shardmill.imaging.masks import read_ids

    with suppress(Rejected):  # its row is rejected by name later
        return set(np.unique(read_ids(read_annotation(mask))).tolist()) - {0, IGNORED}
    return set()
