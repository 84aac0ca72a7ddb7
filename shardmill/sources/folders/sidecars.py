"""A caption, a label or other fields in a small file for each image, read as one table."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource
from shardmill.sources.folders.completion import completed
from shardmill.sources.folders.listing import Tree
from shardmill.sources.folders.rivals import boxes_in
from shardmill.sources.paths.files import File, read_each, spread
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.paths.partners import files_for
from shardmill.sources.tables.boxes.values import annotation_text
from shardmill.sources.tables.cells import is_number
from shardmill.sources.tables.files import ManifestFile
from shardmill.sources.tables.formats import read_table
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.manifest import manifest_source
from shardmill.sources.tables.table import Cells, Numbered, Table, columns_of, sample_of

SIDECARS = "sidecars"
_TEXTS, _FIELDS = ("cls", "caption", "txt"), ("json", "csv")
_TRIED = 20
_IMAGE = "image file"  # the column of the paths, under a name that no field is likely to have


def have_boxes(files: list[File], options: SourceOptions) -> bool:
    """Whether files of one extension are in one of the formats for boxes."""
    return any(found[1] for file in files[:_TRIED] if (found := boxes_in(file, options)))


def open_sidecars(tree: Tree, look: FirstLook, *, wanted: bool) -> OpenedSource | None:
    """Returns the source if its images have captions or labels, or if it needs their fields."""
    options, forced = look.options, look.options.source_format == SIDECARS
    if options.source_format and not forced:
        return None
    kinds = {s: fs for s, fs in look.per_image.items() if forced or 2 * len(fs) >= len(look.images)}
    kinds = {s: files for s, files in kinds.items() if not have_boxes(files, options)}
    names = {s: name for s in _TEXTS if s in kinds and (name := _column_for(kinds[s], options))}
    if "cls" in names:  # Then a word that others repeat is a short caption.
        names = {s: name if s == "cls" else "caption" for s, name in names.items()}
    if wanted or not (names or (tree.layout.has_classes and not forced)):
        names |= {s: "" for s in _FIELDS if s in kinds and _have_fields(kinds[s], options)}
    if not names:
        if forced:
            raise UsageError(
                f"{look.location} has no caption, label or fields in a file for each image. "
                "Leave out --source-format."
            )
        return None
    # Numbered folders of captioned images are the shards of a download.
    if "caption" in names.values() and all(map(str.isdecimal, tree.layout.classes)):
        branches = {f: replace(b, classes=None) for f, b in tree.layout.branches.items()}
        tree = replace(tree, layout=replace(tree.layout, branches=branches))
    own = replace(options, source_format=None, path_column=_IMAGE, image_root=look.location.path)
    guess = not tree.layout.has_classes and "" in names.values()
    files = [ManifestFile(_table(look, names))]
    source = manifest_source(files, own, look.exclude, guess_label=guess)
    source.detected["files for each image"] = ", ".join(kinds[s][0].relative for s in names)
    source.detected.pop("path column")
    if unread := [kinds[suffix][0].relative for suffix in kinds if suffix not in names]:
        source.notes.append(f"Not read: other files for each image, such as {listing(unread)}.")
    # Beside a caption, a downloader's fields and tables say nothing more.
    shards = {name for seen in look.everywhere for name in seen.folders if name.isdecimal()}
    source.read = {
        file.location.path
        for file in look.others
        if suffix_of(file.name) in kinds or file.name.partition(".")[0] in shards
    }
    return completed(source, tree, [], options)


def _column_for(files: list[File], options: SourceOptions) -> str | None:
    """Returns `label` for one word that others repeat, `caption` for other words, else None."""
    texts = []
    for file in spread(files, _TRIED):
        with suppress(Rejected):
            texts.append(annotation_text(file.location, options.text_encoding).split())
    texts = list(filter(None, texts))
    if texts and all(len(words) == 1 and words[0].count(",") < 3 for words in texts):
        repeats = len({words[0] for words in texts}) < len(texts)
        return "label" if repeats or suffix_of(files[0].name) == "cls" else "caption"
    numbers = sum(is_number(word.strip(",")) or "," in word[:-1] for own in texts for word in own)
    return "caption" if 2 * numbers < sum(map(len, texts)) else None


def _have_fields(files: list[File], options: SourceOptions) -> bool:
    """Whether the first file is one record of plain values."""
    with suppress(Rejected):
        values = _fields(files[0], options).values()
        items = (item for v in values for item in (v if isinstance(v, list) else [v]))
        return bool(values) and not any(isinstance(item, dict | list) for item in items)
    return False


def _fields(file: File, options: SourceOptions) -> Cells:
    try:
        if suffix_of(file.name) == "json":
            records = [json.loads(annotation_text(file.location, options.text_encoding))]
        else:
            own = replace(options, source_format=None, header="yes")
            records = read_table(file.location, own).sample
    except (ValueError, RecursionError) as error:
        raise Rejected(Reason.BAD_ANNOTATION, f"{file.relative}: {error}") from None
    if len(records) != 1 or not isinstance(records[0], dict):
        raise Rejected(Reason.BAD_ANNOTATION, f"{file.relative} is not one record of fields")
    if isinstance(flags := records[0].get("flags"), dict) and records[0].get("shapes") == []:
        return {"label": [name for name, is_set in flags.items() if is_set]}  # LabelMe's classes
    return records[0]


def _table(look: FirstLook, names: dict[str, str]) -> Table:
    options, images = look.options, [file.relative for file in look.files if file.is_image]
    by_path = {file.relative: file for file in look.files}
    found = {s: files_for(images, [p for p in by_path if suffix_of(p) == s]) for s in names}

    def record(image: str) -> Cells | Rejected:
        cells: Cells = {}
        for suffix, name in reversed(names.items()):
            own = [by_path[path] for path in found[suffix].get(image, ())]
            try:
                if len(own) > 1:
                    detail = f"its file could be {own[0].relative} or {own[1].relative}"
                    raise Rejected(Reason.BAD_ANNOTATION, detail)
                if own and name:
                    text = annotation_text(own[0].location, options.text_encoding)
                    cells[name] = "\n".join(text.strip().splitlines())
                elif own:
                    cells |= _fields(own[0], options)
            except Rejected as rejected:
                return Rejected(rejected.reason, f"{image}: {rejected.detail}")
        return {_IMAGE: image} | cells

    held = list(enumerate(read_each(record, images, look.location), 1))

    def records(_: Span) -> Iterator[Numbered]:
        return iter(held)

    columns = columns_of(cells for _, cells in held if isinstance(cells, dict))
    name = f"{look.location} (its files for each image)"
    return Table(SIDECARS, name, columns, records, sample_of(held), typed="csv" not in names)
