"""The classes of a mask's values or colours, from the legend that comes with it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.legend_file import IGNORED, Legend, may_be_legend, read_legend
from shardmill.sources.annotations.legend_order import check_order
from shardmill.sources.annotations.mask_search import LOOKED_AT, appearance_of
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.files import File, read_each, spread
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.paths.walk import file_start
from shardmill.storage import Location, locate

AUTO = "auto"
# The values 1 to 20 in the masks of the VOC challenges.
_CHALLENGE_CLASSES = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
_CHALLENGE_FOLDER = re.compile(r"/VOC20(0[7-9]|1[0-2])/")


def is_auto(options: SourceOptions) -> bool:
    """A job file puts its folder before the word, as before any path."""
    given = locate(options.legend) if options.legend else None
    return given is not None and given.name == AUTO and not given.is_file()


def legend_for(
    source: OpenedSource,
    options: SourceOptions,
    look: FirstLook | None,
    masks: Sequence[File],
    *,
    names_classes: bool = True,
) -> Legend:
    """Finds the legend, and gives `source` its classes. It has colours only for painted masks."""
    first = spread(masks, LOOKED_AT)
    in_colour = [mask for mask in first if _may_be_painted(mask.location)]
    if is_auto(options):
        legend = _from_colours(masks) if masks else Legend()
    else:
        legend = _from_files(source, options, look, masks, in_colour=bool(in_colour))
    painted = [m for m in in_colour if not legend.colours and appearance_of(m.location).is_painted]
    if len(masks) > 1 and 2 * len(painted) > len(first):
        raise Unsettled(
            f"The masks are painted, as {painted[0].relative} is, and no legend names their "
            "colours. --legend takes a file with a line such as '128 64 128 road' for each.",
            [Choice("each colour as a class", {"legend": AUTO})],
        )
    if not legend.ids and masks and _CHALLENGE_FOLDER.search(masks[0].location.path):
        legend.ids = {name: n for n, name in enumerate(_CHALLENGE_CLASSES.split(), 1)}
    if names_classes and legend.ids:
        source.classes = LabelMap.from_ids(legend.ids, detection=0 not in legend.ids.values())
    return legend if in_colour else Legend(legend.ids)


def _from_files(
    source: OpenedSource,
    options: SourceOptions,
    look: FirstLook | None,
    masks: Sequence[File],
    *,
    in_colour: bool,
) -> Legend:
    found = [file.location for file in look.others if may_be_legend(file.name)] if look else []
    files = [locate(options.legend)] if options.legend else found[:20]
    legends = {file: own for file in files if (own := read_legend(file, options)).ids}
    if options.legend and not legends:
        raise UsageError(
            f"--legend {files[0]} names no class. Write a line such as '1 road' or "
            "'128 64 128 road' for each."
        )
    source.read |= {file.path for file in legends}
    legends = {f: own for f, own in legends.items() if own.colours and in_colour} or legends
    if not legends:
        return Legend()
    (file, legend), *others = legends.items()
    if any(other.ids != legend.ids for _, other in others):
        raise Unsettled(
            f"{listing(map(str, legends), 3)} name the masks' classes differently.",
            [Choice(f"them as {own.name} does", {"legend": own.path}) for own in legends],
        )
    check_order(file, legend, options, masks, in_colour=in_colour)
    source.detected["legend"] = file.name
    return legend


def has_three_channels(mask: Location) -> bool:
    """Whether a mask is a PNG of colours, by its header."""
    header = file_start(mask, 26)
    return header.startswith(b"\x89PNG") and header[25:] in (b"\2", b"\6")


def _may_be_painted(mask: Location) -> bool:
    is_png = suffix_of(mask.name) == "png"
    return has_three_channels(mask) if is_png else appearance_of(mask).is_painted


def _from_colours(masks: Sequence[File]) -> Legend:
    """Numbers the colours of all masks from 1. Black is the background."""
    colours: set[int] = set()
    files = [mask.location for mask in masks]
    for file, seen in zip(files, read_each(appearance_of, files, files[0]), strict=True):
        colours |= (seen.colours or set()) - {0}
        if seen.colours is None or len(colours) >= IGNORED:
            raise UsageError(
                f"With {file}, the masks have over {IGNORED - 1} colours, so they are smoothed or "
                "tell objects apart. Export them with a value for each class."
            )
    if not colours:
        raise UsageError("The masks hold class ids, and no colours. Leave out --legend auto.")
    ids = {colour: number for number, colour in enumerate(sorted(colours), 1)}
    return Legend({f"#{colour:06x}": number for colour, number in ids.items()}, ids)
