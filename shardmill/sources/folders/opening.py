"""A folder as a source: class folders, unlabelled images, or a folder with its own manifest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource, Remarks, SourcePart
from shardmill.sources.folders.completion import completed
from shardmill.sources.folders.layout import LAYOUTS, Layout, detect_layout
from shardmill.sources.folders.listing import Tree
from shardmill.sources.folders.oversights import unread_annotations
from shardmill.sources.paths.names import may_hold_labels, row_id, split_in, words
from shardmill.sources.paths.walk import OUTPUT_MARK, Walker
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.files import ManifestFile, is_part, match_glob, open_parts
from shardmill.sources.tables.formats import FORMATS, format_named
from shardmill.sources.tables.manifest import manifest_source
from shardmill.sources.tables.roles import AmbiguousLabel
from shardmill.storage import Location, locate

HUGGING_FACE = "imagefolder"
FOLDER_FORMATS = (*LAYOUTS, HUGGING_FACE)

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_LABEL_WORDS = frozenset({"annotations", "annotation", "labels", "label", "manifest", "csv"})
_TABLE_OPTIONS = ("path_column", "split_column", "id_column", "columns", "column_type", "no_image")


def open_folder(root: Location, options: SourceOptions, exclude: Location | None) -> OpenedSource:
    """Opens a folder by what it holds, or as `--source-format` says."""
    if (root / OUTPUT_MARK).is_dir():
        raise UsageError(
            f"{root} is Shardmill's output, which is never read as a source. Give the folder of "
            "images or the manifest as SOURCE, and another folder as OUTPUT."
        )
    forced = options.source_format
    unlabelled = (options.label_column or "").lower() == "none"
    named = forced if forced in LAYOUTS else "unlabelled" if unlabelled else None
    walker = Walker(root, exclude, locate(options.masks) if options.masks else None)
    layout = detect_layout(walker, named)
    tree = Tree(walker, layout)
    if forced not in LAYOUTS:
        source = _open_hugging_face(tree, options, exclude)
        if forced == HUGGING_FACE and source is None:
            raise UsageError(
                f"{root} has no metadata.csv or metadata.jsonl with a file_name column, in it or "
                "in its split folders. Add one, or leave out --source-format."
            )
        if source := source or _open_manifests(tree, options, exclude):
            return source
    if not layout.branches:
        raise UsageError(
            f"{root} holds no images. Give a folder with a folder of images for each class, "
            "or a manifest such as a CSV file."
        )
    _refuse_table_options(root, options)
    tree.by_folder = bool(options.group_by)

    def finish(remarks: Remarks, *_: object) -> list[SourcePart]:
        passed = tree.walker.passed
        opened.notes += passed.notes()
        # An option may confirm how the folder is to be read.
        if not (options.source_format or options.label_column or options.masks):
            opened.warnings += unread_annotations([*passed.annotations.values()], layout, options)
            opened.warnings += (tree.suspects.warning(image, layout) for image in remarks.masked)
        return []

    opened = OpenedSource(layout.format, tree.parts, finish, warnings=layout.warnings)
    opened.label_type = "class" if layout.is_labelled else None
    if top := next((b.classes for b in layout.branches.values() if not b.split), None):
        opened.detected["class folders in"] = row_id(top)
    return opened


def _refuse_table_options(root: Location, options: SourceOptions) -> None:
    given = [flag(name) for name in (*_TABLE_OPTIONS, "image_root") if getattr(options, name)]
    if (options.label_column or "none").lower() != "none":
        given.append("--label-column")
    if options.source_format in FORMATS:
        given.append(f"--source-format {options.source_format}")
    if given:
        raise UsageError(
            f"{root} is a folder of images, and {given[0]} is for manifests. "
            "Give the manifest as the source, or leave the option out."
        )
    if options.group_by not in (None, "folder"):
        raise UsageError(
            f"{root} is a folder of images, so it has no column {options.group_by!r}. Pass "
            "--group-by folder to keep the images of each innermost folder together."
        )


def _open_hugging_face(
    tree: Tree, options: SourceOptions, exclude: Location | None
) -> OpenedSource | None:
    """Opens a folder that has a metadata file at its top, or in the folder of a split."""
    root, layout = tree.walker.root, tree.layout
    folders = ["", *(folder for folder, branch in layout.branches.items() if branch.split)][:101]
    paths = [f + name for f in folders for name in _METADATA if (root / (f + name)).is_file()]
    if not paths or options.source_format in FORMATS:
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
    source = manifest_source(parts, own, exclude, guess_label=False)
    source.format = HUGGING_FACE
    source.detected["manifest"] = listing(paths)
    covered = [part.folder for part in parts]
    bare = [] if "" in covered else [f for f in folders[1:] if row_id(f) not in covered]
    return completed(source, tree, bare, options)


def _open_manifests(
    tree: Tree, options: SourceOptions, exclude: Location | None
) -> OpenedSource | None:
    """Opens the tables in a folder whose own layout gives no labels."""
    root, layout = tree.walker.root, tree.layout
    wanted = options.source_format in FORMATS or any(getattr(options, n) for n in _TABLE_OPTIONS)
    if options.label_column or options.group_by not in (None, "folder"):
        wanted = wanted or (options.label_column or "").lower() != "none"
    walker = Walker(root, exclude) if options.masks else tree.walker
    paths = _tables(walker.outline("").others)
    if not paths and not layout.branches:
        paths = _tables(match_glob(root, "**", exclude))
    if not paths and (wanted or not (layout.is_labelled or options.label_column)):
        paths = _tucked_away(walker, layout)
    if not paths:
        return None
    if layout.is_labelled and not wanted:
        layout.warnings.append(
            f"The folders' names are the labels. Not read: {listing(map(row_id, paths), 3)}. "
            "To take the labels from a manifest, give it as the source."
        )
        return None
    alike = len({fold(path.translate(dict.fromkeys(range(48, 58)))) for path in paths}) == 1
    has_parts = all(path.rpartition("/")[2].startswith("part-") for path in paths)
    try:
        if not (alike or has_parts or all(map(split_in, paths))):
            raise UsageError(
                f"{root} holds several manifests: {listing(paths)}. Give one of them as the "
                "source, or a glob that matches the parts of one."
            )
        source = manifest_source(open_parts(root, paths, options), options, exclude)
    except UsageError as error:
        if wanted or not layout.branches or isinstance(error, AmbiguousLabel):
            raise
        layout.warnings.append(f"The images are read without labels, and no manifest: {error}")
        return None
    source.detected["manifest"] = listing(paths, 3)
    return completed(source, tree, [], options)


def _tables(paths: Iterable[str]) -> list[str]:
    # Most .json files beside data describe it.
    named = (p for p in paths if format_named(p) and not p.lower().endswith(".json"))
    return sorted(filter(is_part, named))


def _tucked_away(walker: Walker, layout: Layout) -> list[str]:
    """Returns the manifests in the folders of splits or annotations, else lists like `val.txt`."""

    def is_telling(name: str) -> bool:
        found = set(words(name)) - {"list", "txt", "json"}
        return bool(found) and found <= {*_LABEL_WORDS, *STANDARD_SPLITS}

    splits = [folder for folder, branch in layout.branches.items() if branch.split][:100]
    beside = [f"{name}/" for name in walker.outline("").folders if is_telling(name)]
    files = [
        folder + name
        for folder in dict.fromkeys(("", *splits, *beside))
        for name in walker.outline(folder).others
        if format_named(name) or may_hold_labels(name)
    ]
    lists = (f for f in files if f.endswith((".txt", ".json")) and is_telling(f.split("/")[-1]))
    return _tables(files) or sorted(lists)
