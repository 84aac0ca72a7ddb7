"""Two exports of one dataset's boxes, side by side: whether they agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from shardmill.model.rejections import Rejected
from shardmill.model.rows import Row
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.per_image import FILE_FORMATS
from shardmill.sources.annotations.voc_xml import read_voc
from shardmill.sources.annotations.yolo_lines import read_yolo
from shardmill.sources.base import Item, OpenedSource, Remarks, SourcePart
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.paths.files import File
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import stem_of, suffix_of
from shardmill.sources.paths.partners import named_like

_COMPARED = 40


def boxes_in(file: File, options: SourceOptions) -> tuple[str, int] | None:
    """Returns the format of one image's annotation file and its number of boxes, if it has any."""
    location, encoding, suffix = file.location, options.text_encoding, suffix_of(file.name)
    with suppress(Rejected):
        if suffix == "xml":
            return "voc", len(read_voc(location, encoding).objects.boxes)
        if suffix == "txt" and (boxes := read_yolo(location, None, encoding, keypoints=True).boxes):
            return "yolo", len(boxes)
    for name, kind in FILE_FORMATS.items():
        with suppress(Rejected):
            if kind.suffix == suffix and (boxes := kind.read(location, options).boxes):
                return name, len(boxes)
    return None


def compare_boxes(source: OpenedSource, look: FirstLook) -> None:
    """Doubts the source if unread files give most of some images another number of boxes."""
    stems = Counter(stem_of(file.name) for file in look.images)
    rivals: dict[str, tuple[File, str, int]] = {}
    for files in look.per_image.values():
        unread = [file for file in files if file.location.path not in source.read]
        for file in [file for file in unread if stems[named_like(file.name)] == 1][:_COMPARED]:
            if (found := boxes_in(file, look.options)) and found[0] != source.format:
                rivals[named_like(file.name)] = file, *found
    if not rivals or source.row_for_each_box:
        return
    cut, agree = source.parts, dict[str, bool]()

    def watched(part: SourcePart, remarks: Remarks) -> Iterator[Item]:
        for item in part.rows(remarks):
            if (
                isinstance(item, Row)
                and item.objects
                and (stem := stem_of(item.filename)) in rivals
            ):
                # Converters often leave out crowds and difficult objects.
                boxes = item.objects.boxes
                plain = sum(not (box.is_crowd or box.difficult) for box in boxes)
                agree[stem] = plain <= rivals[stem][2] <= len(boxes)
            yield item

    def conclude(_: Remarks) -> None:
        differing = [stem for stem, same in agree.items() if not same]
        file, name, _count = rivals[differing[0]] if differing else next(iter(rivals.values()))
        if 2 * len(differing) > len(agree):
            cause = (
                f"Files such as {file.relative} have other boxes than the {source.format} files."
            )
            source.doubts.append(Doubt(cause, [Choice(f"it as {name}", {"source_format": name})]))
        else:
            source.notes.append(f"Not read: the same boxes as {name}, such as {file.relative}.")

    source.parts = lambda *given: [
        replace(part, rows=partial(watched, part), portable=False) for part in cut(*given)
    ]
    source.then(conclude)
