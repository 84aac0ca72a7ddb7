"""Label Studio's JSON and JSON-MIN. Coordinates are percentages of the image."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from shardmill.model.rejections import Reason, Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.boxes.drawn import DRAWN, Drawn
from shardmill.sources.tables.boxes.fields import ONE_CLASS
from shardmill.sources.tables.boxes.values import ellipse, enclosing, number, rotated, stated_size
from shardmill.sources.tables.formats.jsonl import read_json
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.table import Cells, Table, held_table
from shardmill.storage import Location

_FULL = re.compile(r'"result"\s*:\s*\[.*"from_name"', re.DOTALL)
_LABELS = tuple(
    f"{kind}labels" for kind in ("rectangle", "polygon", "ellipse", "keypoint", "brush")
)
_REGION = re.compile(rf'"({"|".join(_LABELS)})"\s*:\s*\[')
_PLACES = ("x", "points", "rle")


def is_in(head: str) -> bool:
    return bool(_FULL.search(head) or (_REGION.search(head) and '"original_width"' in head))


def read(file: Location, options: SourceOptions) -> Table:
    records, by_image = list[Cells | Rejected](), dict[str, int]()
    for _, task in read_json(file, options).records(Span()):
        record = _record(task) if isinstance(task, dict) else task
        # JSON-MIN repeats a task for each annotator. As in the full form, the last one counts.
        if isinstance(record, dict) and record["image"] in by_image:
            records[by_image[record["image"]]] = record
        elif record is not None:
            by_image |= {record["image"]: len(records)} if isinstance(record, dict) else {}
            records.append(record)
    rows = [record for record in records if isinstance(record, dict)]
    has_shapes = any(row[DRAWN].boxes or row[DRAWN].malformed for row in rows)
    has_choices = any(row["label"] for row in rows)
    for row in rows:
        del row[
            "label" if has_shapes and not (has_choices and options.task == "classify") else DRAWN
        ]
    return held_table("label-studio", file, records)


def _record(task: Cells) -> Cells | Rejected | None:
    """Returns None for a task that nobody has annotated, which is no negative."""
    data = task["data"] if isinstance(task.get("data"), dict) else task
    paths = (_path(value) for value in data.values() if isinstance(value, str))
    if not (image := next(filter(is_image_name, paths), None)):
        return Rejected(Reason.BAD_ROW, f"task {task.get('id')!s:.20} names no image")
    drawn, choices, regions = Drawn(), list[Any](), None
    with drawn.reading(f"task {task.get('id')!s:.20}"):
        regions = list(_regions(task)) if data is task else _results(task)
    if regions is None and not drawn.malformed:
        return None
    for place, region in enumerate(regions or (), 1):
        with drawn.reading(f"region {place} of task {task.get('id')!s:.20}"):
            if any(key in region for key in _PLACES):
                _add(region, drawn)
            else:
                choices += region.get("choices", ())
    return {"image": image, "label": choices, DRAWN: drawn}


def _path(address: str) -> str:
    """Returns the path in an address such as `/data/local-files/?d=photos/a%20b.jpg`."""
    before, local, after = address.partition("?d=")
    if local:
        return f"/{unquote(after)}"
    return unquote(before.partition("?")[0]) if before.startswith(("/data/", "http")) else before


def _regions(task: Cells) -> Iterator[Cells]:
    for value in task.values():
        yield from (item for item in value if isinstance(item, dict)) if type(value) is list else ()


def _results(task: Cells) -> list[Cells] | None:
    """Returns the regions of the ground truth, else of the last annotation. Results share ids."""
    done = task.get("annotations") or task.get("completions") or []
    done = [own for own in done if not own.get("was_cancelled")]
    if not done:
        return None
    regions: dict[object, Cells] = {}
    for place, result in enumerate(max(reversed(done), key=_is_truth)["result"]):
        sizes = {key: value for key, value in result.items() if key.startswith("original_")}
        regions.setdefault(result.get("id", place), {}).update(result.get("value", {}), **sizes)
    return list(regions.values())


def _is_truth(annotation: Cells) -> bool:
    return bool(annotation.get("ground_truth"))


def _add(region: Cells, drawn: Drawn) -> None:
    size = stated_size(region.get("original_width"), region.get("original_height"))
    drawn.size, (width, height) = size or drawn.size, size or (100, 100)
    across, down, turn = width / 100, height / 100, number(region.get("rotation") or 0)
    if "points" in region:
        box = enclosing(
            [v for x, y in region["points"] for v in (number(x) * across, number(y) * down)]
        )
    elif "radiusX" in region or "height" in region:
        if turn and not size:
            raise ValueError("it is rotated, and has no original_width")
        x, y = number(region["x"]) * across, number(region["y"]) * down
        if "radiusX" in region:
            box = ellipse(
                x, y, number(region["radiusX"]) * across, number(region["radiusY"]) * down, turn
            )
        else:  # it turns about its top left corner
            ends = x + number(region["width"]) * across, y + number(region["height"]) * down
            box = rotated((x, y, *ends), turn, (x, y))
    else:
        raise ValueError("a keypoint or a brush stroke gives no box")
    labels = next((region[key] for key in (*_LABELS, "labels") if key in region), [ONE_CLASS])
    for label in labels or [None]:
        drawn.add(
            label,
            [v / side for v, side in zip(box, (width, height) * 2, strict=True)],
            relative=True,
        )
