"""`shardmill inspect`: the schema and counts of records, and ways to look at them."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from shardmill.model.errors import DataError
from shardmill.model.text import byte_size, count, listing, printable

if TYPE_CHECKING:
    from shardmill.inspecting.inspection import Inspection

_MOST_CLASSES = 20
_MOST_VALUES = 8
_MOST_PROBLEMS = 10
_ARITIES = {"scalar": "", "optional": ", optional", "list": " list"}
_ENCODINGS = {
    "base64": "base64 pixels",
    "numbers": "a list of pixels",
    "raw": "raw pixels",
    "tensor": "serialized tensors",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="+", metavar="PATH", help="a dataset, a version, or any TFRecord files")
    add("--split", metavar="NAME", help="look at this split alone")
    add("--show", type=int, default=0, metavar="N", help="print the first N records")
    add("--sheet", metavar="FILE.png", help="draw records with their labels, boxes and masks")
    add("--export", metavar="DIR", help="write the images and a manifest into a new folder")
    add(
        "--export-format",
        choices=("jpeg", "png"),
        help="(default: image files keep their bytes, and raw pixels become JPEG)",
    )
    add("--shape", metavar="H,W,C", help="of raw pixels that state none, such as 28,28,1")


def run(args: argparse.Namespace) -> int:
    from shardmill.inspecting.inspection import inspect

    result = inspect(
        args.path,
        split=args.split,
        show=args.show,
        sheet=args.sheet,
        export=args.export,
        export_format=args.export_format,
        shape=args.shape,
    )
    problems = list(_problems(result))
    if args.json:
        status = {"status": "ok" if result.ok else "failed", "error": next(iter(problems), None)}
        print(json.dumps(status | result.to_json()))
    else:
        for part in (_summary, _features, _records, _written):
            if lines := [_one_line(line) for line in part(result)]:
                print(*lines, sep="\n", end="\n\n")
    for line in (*result.notes, *problems):
        print(_one_line(line), file=sys.stderr)
    return 0 if result.ok else DataError.exit_code


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _summary(result: Inspection) -> Iterator[str]:
    packed = "" if result.compression == "none" else f", {result.compression}"
    yield result.path
    yield (
        f"  Records   {count(result.records, 'record')} in {count(result.shards, 'file')} "
        f"({byte_size(result.bytes)}{packed})"
    )
    if result.splits:
        yield f"  Splits    {', '.join(f'{name} {n:,}' for name, n in result.splits.items())}"
    if result.rejected:
        yield f"  Rejected  {count(result.rejected, 'row')}"
    if image := result.image:
        encoding = _ENCODINGS.get(image["encoding"], image["encoding"] or "not readable")
        parts = [encoding, *filter(None, [image.get("dtype")])]
        parts += ["channels first"] if image.get("channels_first") else []
        if image["height"] and image["width"]:
            parts.append(f"{image['width']} wide, {image['height']} high")
        elif image["encoding"]:
            parts.append("mixed sizes")
        parts += [count(image["channels"], "channel")] if image["channels"] else []
        yield f"  Images    {image['key']}: {', '.join(parts)}"
    if classes := result.class_counts:
        cut = len(classes) > _MOST_CLASSES  # then the largest are the ones to show
        names = sorted(classes, key=lambda name: -classes[name] * cut)
        counts = (f"{name} ({classes[name]:,})" for name in names)
        yield f"  Classes   {len(classes):,}: {listing(counts, _MOST_CLASSES)}"


def _features(result: Inspection) -> Iterator[str]:
    width = max(map(len, result.features), default=0)
    yield from ["Features"] * bool(result.features)
    for key, feature in result.features.items():
        kind = feature["dtype"] + _ARITIES[feature["arity"]]
        meaning = "" if feature["name"] == key else f"read as {feature['name']}"
        yield f"  {key:{width}}  {kind:15}  {meaning}".rstrip()


def _records(result: Inspection) -> Iterator[str]:
    for number, record in enumerate(result.shown):
        yield from [""] * bool(number)
        yield record["id"] + (f" ({record['split']})" if record["split"] else "")
        width = max(map(len, record["features"]), default=0)
        for key, values in record["features"].items():
            yield f"  {key:{width}}  {listing(map(_value, values), _MOST_VALUES) or '(none)'}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"<{count(value['bytes'], 'byte')}>"
    if isinstance(value, str):
        return repr(value if len(value) <= 100 else f"{value[:100]}...")
    return str(value)


def _written(result: Inspection) -> Iterator[str]:
    if result.sheet:
        yield f"Drew {result.sheet}"
    if result.export:
        yield f"Exported {count(result.export.records, 'record')}. To build them again:"
        yield f"  {result.export.command}"


def _problems(result: Inspection) -> Iterator[str]:
    for finding in result.findings:
        yield f"{finding}. The rest of that file was not read."
    if result.export and result.export.skipped:
        yield f"The export leaves out {count(result.export.skipped, 'record')}."
        yield from (f"  {problem}" for problem in result.export.problems[:_MOST_PROBLEMS])
