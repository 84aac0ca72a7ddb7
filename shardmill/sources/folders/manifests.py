"""The manifests that lie in a folder, among the images that they name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from shardmill.inspecting.safe_csv import MANIFEST, MARK
from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.folders.completion import completed
from shardmill.sources.folders.listing import Tree
from shardmill.sources.folders.mentions import mentions
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import row_id, split_in, words
from shardmill.sources.paths.walk import file_start
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.files import ManifestFile, is_part, match_glob, open_parts
from shardmill.sources.tables.formats import FORMATS, format_named
from shardmill.sources.tables.manifest import manifest_source

HUGGING_FACE = "imagefolder"

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def open_hugging_face(tree: Tree, look: FirstLook) -> OpenedSource | None:
    """Opens a folder that has a metadata file at its top, or in the folder of a split."""
    source = _hugging_face(tree, look)
    if source is None and look.options.source_format == HUGGING_FACE:
        raise UsageError(
            f"{look.location} has no metadata.csv or metadata.jsonl with a file_name column, in it "
            "or in its split folders. Add one, or leave out --source-format."
        )
    return source


def _hugging_face(tree: Tree, look: FirstLook) -> OpenedSource | None:
    root, layout, options = look.location, tree.layout, look.options
    folders = ["", *(folder for folder, branch in layout.branches.items() if branch.split)][:101]
    paths = [f + name for f in folders for name in _METADATA if (root / (f + name)).is_file()]
    if not paths or options.source_format not in (None, HUGGING_FACE):
        return None
    own = replace(options, source_format=None)
    try:
        parts = open_parts(root, paths, own)
    except UsageError:
        if options.source_format or not layout.is_labelled or "/" in paths[0]:
            raise
        return None  # class folders, and a file of this name that is something else
    if not all(any(fold(c).endswith("filename") for c in p.table.columns) for p in parts):
        return None
    if len({part.folder for part in parts}) < len(parts):
        raise UsageError(f"{root} has more than one metadata file for a folder: {listing(paths)}.")
    parts = [ManifestFile(part.table, part.folder, layout.place(part.folder)[0]) for part in parts]
    source = manifest_source(parts, own, look.exclude, guess_label=False)
    source.format = HUGGING_FACE
    source.detected["manifest"] = listing(paths)
    covered = [part.folder for part in parts]
    bare = [] if "" in covered else [f for f in folders[1:] if row_id(f) not in covered]
    return completed(source, tree, bare, options)


def open_manifests(tree: Tree, look: FirstLook, *, wanted: bool) -> OpenedSource | None:
    """Opens the one manifest of a folder, if an option has `wanted` it or there are no classes.

    What is not opened here is found unread later, and then has to be explained.
    """
    root, layout, forced = look.location, tree.layout, look.options.source_format
    if forced not in (None, *FORMATS):
        return None
    at_top = _tables(look.everywhere[0].others)
    # The folders of such an export have safe names in place of the labels.
    is_export = MANIFEST in at_top and MARK.encode() in file_start(root / MANIFEST, 1 << 16)
    if layout.has_classes and not (wanted or is_export):
        return None
    if not layout.branches:
        groups = _grouped(at_top or _tables(match_glob(root, "**", look.exclude)))
        if len(groups) > 1:
            raise Unsettled(
                f"{root} holds several manifests: {listing(p for g in groups for p in g)}. Give "
                "one of them as the source, or a glob that matches the parts of one.",
                [Choice(group[0], source=(root / group[0]).path) for group in groups],
            )
        return _open(groups[0], tree, look) if groups else None
    if len(groups := _grouped(at_top)) == 1 and (source := _tried(groups[0], tree, look, wanted)):
        return source
    naming = [m for m in mentions(look) if m.table and m.key]
    kinds = {m.path: m.table.format for m in naming if m.table}
    naming = [m for m in naming if kinds[m.path] == forced] or naming
    groups = _grouped(_one_for_each_stem([m.path for m in naming]))
    # Of several, a table for each split is the dataset's own; else the only one that has boxes.
    boxes = {m.path for m in naming if m.has_boxes and look.options.task != "classify"}
    labels = {m.path for m in naming if m.has_more and m.path not in boxes}
    by_split = [g for g in groups if len(set(map(split_in, g))) > 1 and (boxes | labels) & {*g}]
    for likely in (groups, by_split, *([g for g in groups if g[0] in s] for s in (boxes, labels))):
        if len(likely) == 1:
            return _tried(likely[0], tree, look, wanted)
    return None


def _tried(paths: list[str], tree: Tree, look: FirstLook, wanted: bool) -> OpenedSource | None:
    try:
        return _open(paths, tree, look)
    except UsageError as error:
        if isinstance(error, Unsettled) or (wanted and not look.per_image):
            raise
        look.failures[paths[0]] = str(error)
        return None


def _open(paths: list[str], tree: Tree, look: FirstLook) -> OpenedSource:
    parts = open_parts(look.location, paths, look.options)
    source = manifest_source(parts, look.options, look.exclude)
    source.detected["manifest"] = listing(map(row_id, paths), 3)
    return completed(source, tree, [], look.options)


def _tables(paths: Iterable[str]) -> list[str]:
    # Most .json and .xml files beside data describe it.
    named = (p for p in paths if format_named(p) and not p.lower().endswith((".json", ".xml")))
    return sorted(filter(is_part, named))


def _one_for_each_stem(paths: list[str]) -> list[str]:
    """Keeps one of `labels.csv` and `labels.json`."""
    ordered = sorted(paths, key=lambda path: path.lower().endswith(".json"), reverse=True)
    return sorted({path.rpartition(".")[0]: path for path in ordered}.values())


def _grouped(paths: list[str]) -> list[list[str]]:
    """Groups the parts of each table: their paths differ only in numbers and splits."""
    if paths and all(map(split_in, paths)) and len(set(map(split_in, paths))) == len(paths):
        return [paths]
    groups = defaultdict(list)
    for path in paths:
        is_spark = path.rpartition("/")[2].startswith("part-")
        unhashed = re.sub(r"-[0-9a-f]{16,}", "", path.replace("t10k", "test"))
        rest = (word for word in words(unhashed) if word not in STANDARD_SPLITS)
        groups[() if is_spark else (bool(split_in(unhashed)), *rest)].append(path)
    return list(groups.values())
