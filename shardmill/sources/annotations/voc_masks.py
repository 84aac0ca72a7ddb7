"""The classes of VOC's masks, and the masks that CVAT paints in their colours."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from shardmill.imaging.legend import with_legend
from shardmill.model.labels import LabelMap
from shardmill.sources.annotations.files import File
from shardmill.sources.paths.walk import file_start
from shardmill.sources.tables.boxes.values import class_name, read_annotation, read_lines
from shardmill.storage import Location

# The values 1 to 20 in the masks of the VOC challenges.
_CHALLENGE_CLASSES = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
_CHALLENGE_FOLDER = re.compile(r"/VOC20(0[7-9]|1[0-2])/")
_LABEL_LINE = re.compile(r"([^:]*)(?::(\d+),(\d+),(\d+))?")
_UNUSED = 255  # a mask's value for pixels that training ignores


@dataclass
class MaskClasses:
    """`ids` is by name, and `colours` by red << 16 | green << 8 | blue."""

    ids: dict[str, int] = field(default_factory=dict)
    colours: dict[int, int] = field(default_factory=dict)

    @property
    def label_map(self) -> LabelMap | None:
        return LabelMap.from_ids(self.ids, detection=True) if self.ids else None


def mask_classes(files: list[File], mask: File) -> MaskClasses:
    """Returns what `labelmap.txt` says, or the challenge's classes where `mask` is one of its."""
    classes = MaskClasses()
    for file in files:
        if file.location.name not in ("labelmap.txt", "class_names.txt"):
            continue
        for line in read_lines(file.location):
            if line.startswith("#") or not (match := _LABEL_LINE.match(line)):
                continue
            name = class_name(match[1])
            number = {"background": 0, "ignore": _UNUSED}.get(name.strip("_"))
            if number is None:
                number = classes.ids.setdefault(name, len(classes.ids) + 1)
            if match[2] and number <= _UNUSED:
                red, green, blue = map(int, match.groups()[1:])
                classes.colours[red << 16 | green << 8 | blue] = number
    if not classes.ids and _CHALLENGE_FOLDER.search(mask.location.path):
        classes.ids = {name: n for n, name in enumerate(_CHALLENGE_CLASSES.split(), 1)}
    return classes


def is_painted(mask: Location) -> bool:
    """Whether a mask is a PNG of colours, by its header."""
    header = file_start(mask, 26)
    return header.startswith(b"\x89PNG") and header[25:] in (b"\2", b"\6")


def read_painted(mask: Location, colours: dict[int, int]) -> bytes:
    """Returns a mask that carries the class ids of its colours, or raises `Rejected`."""
    return with_legend(read_annotation(mask), {0: 0} | colours)
