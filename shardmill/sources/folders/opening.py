"""A folder as a source: class folders, unlabelled images, or a folder with its own manifest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from shardmill.model.annotations import Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import STANDARD_SPLITS, TEST
from shardmill.model.text import count, listing
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource, Remarks, SourcePart, one_part
from shardmill.sources.folders.layout import LAYOUTS, Layout, detect_layout
from shardmill.sources.folders.oversights import Oversights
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
    layout = detect_layout(_walker(root, options, exclude), named)
    if forced not in LAYOUTS:
        source = _open_hugging_face(root, layout, options, exclude)
        if forced == HUGGING_FACE and source is None:
            raise UsageError(
                f"{root} has no metadata.csv or metadata.jsonl with a file_name column, in it or "
                "in its split folders. Add one, or leave out --source-format."
            )
        if source := source or _open_manifests(root, layout, options, exclude):
            return source
    if not layout.branches:
        raise UsageError(
            f"{root} holds no images. Give a folder with a folder of images for each class, "
            "or a manifest such as a CSV file."
        )
    _refuse_table_options(root, options)
    walker = _walker(root, options, exclude)

    def rows() -> Iterator[Row]:
        oversights = Oversights(walker, layout, options)
        for row in _image_rows(walker, layout, "", 0, by_folder=bool(options.group_by)):
            oversights.see(row.id)
            yield row
        opened.notes += walker.notes()
        opened.warnings += oversights.warnings()

    opened = OpenedSource(
        layout.format, one_part(rows), label_type="class", warnings=layout.warnings
    )
    if not layout.is_labelled:
        opened.label_type = None
    if top := next((b.classes for b in layout.branches.values() if not b.split), None):
        opened.detected["class folders in"] = row_id(top)
    return opened


def _walker(root: Location, options: SourceOptions, exclude: Location | None) -> Walker:
    return Walker(root, exclude, locate(options.masks) if options.masks else None)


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


def _image_rows(
    walker: Walker, layout: Layout, top: str, before: int, *, by_folder: bool = False
) -> Iterator[Row]:
    root = walker.root.path.rstrip("/") + "/"
    current, group = None, None
    for number, (path, stamp) in enumerate(walker.images(top), before + 1):
        folder = path[: path.rfind("/") + 1]
        if folder != current:
            current, (split, names) = folder, layout.place(folder)
            labels = tuple(map(row_id, names))
            group = row_id(folder) or "./" if by_folder else None
        name = row_id(path)
        yield Row(name, number, root + path, name, labels, split, group, fingerprint=stamp)


def _open_hugging_face(
    root: Location, layout: Layout, options: SourceOptions, exclude: Location | None
) -> OpenedSource | None:
    """Opens a folder that has a metadata file at its top, or in the folder of a split."""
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
    return _completed(source, _walker(root, options, exclude), layout, bare, options)


def _open_manifests(
    root: Location, layout: Layout, options: SourceOptions, exclude: Location | None
) -> OpenedSource | None:
    """Opens the tables in a folder whose own layout gives no labels."""
    wanted = options.source_format in FORMATS or any(getattr(options, n) for n in _TABLE_OPTIONS)
    if options.label_column or options.group_by not in (None, "folder"):
        wanted = wanted or (options.label_column or "").lower() != "none"
    paths = _tables(c.name for c in Walker(root, exclude).children("") if not c.is_dir)
    if not paths and not layout.branches:
        paths = _tables(match_glob(root, "**", exclude))
    if not paths and (wanted or not (layout.is_labelled or options.label_column)):
        paths = _tucked_away(Walker(root, exclude), layout)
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
    return _completed(source, _walker(root, options, exclude), layout, [], options)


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
    beside = [f"{c.name}/" for c in walker.children("") if c.is_dir and is_telling(c.name)]
    files = [
        folder + child.name
        for folder in dict.fromkeys(("", *splits, *beside))
        for child in walker.children(folder)
        if not child.is_dir and (format_named(child.name) or may_hold_labels(child.name))
    ]
    lists = (f for f in files if f.endswith((".txt", ".json")) and is_telling(f.split("/")[-1]))
    return _tables(files) or sorted(lists)


def _completed(
    source: OpenedSource, walker: Walker, layout: Layout, bare: list[str], options: SourceOptions
) -> OpenedSource:
    """Adds what the folders say to a manifest's rows, and accounts for images that it leaves out.

    Args:
        bare: The folders of splits that have no manifest, which are read like any folder.
    """
    cut, root = source.parts, walker.root.path.rstrip("/") + "/"
    has_labels = any(key in source.detected for key in ("label column", "one-hot columns"))
    takes_labels = not (has_labels or source.has_boxes or source.has_masks or options.label_column)

    def rows(listed: SourcePart, remarks: Remarks) -> Iterator[Row | Rejection | Problem]:
        number = unnamed = 0
        files: set[int] = set()
        splits: set[str | None] = set()
        for item in listed.rows(remarks):
            if isinstance(item, Rejection):
                number, unnamed = item.row, unnamed + 1
            elif isinstance(item, Row):
                number = item.row
                files.update(hash(f) for f in (item.image, item.mask) if isinstance(f, str))
                if isinstance(item.image, str) and item.image.startswith(root):
                    split, labels = layout.place(item.image[len(root) :].rpartition("/")[0] + "/")
                    item.split = item.split or split
                    splits.add(split)
                    item.labels = tuple(map(row_id, labels)) if takes_labels else item.labels
                splits.add(item.split)
            yield item
        # Competitions label their train images and say nothing of those in test/.
        tests = [f for f, branch in layout.branches.items() if branch.split == TEST]
        unlisted = bare or (tests if files and TEST not in splits else [])
        for folder in [] if source.has_boxes or source.has_masks else unlisted:
            for row in _image_rows(walker, layout, folder, number):
                number = row.row
                files.add(hash(row.image))
                yield row
        left = (path for path, _ in walker.images() if hash(root + path) not in files)
        first = next(left, None) if files else None
        # A rejected row may well have named one of them.
        if first and (total := 1 + sum(1 for _ in left)) > unnamed:
            source.warnings.append(
                f"Left out {count(total, 'image')} that no good row of the manifest names, such "
                f"as {row_id(first)}. To read the folders alone, pass "
                f"--source-format {layout.format}."
            )

    source.parts = lambda *given: [SourcePart(partial(rows, cut(*given)[0]))]
    return source
