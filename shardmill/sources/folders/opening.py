"""A folder as a source: class folders, unlabelled images, or a folder with its own manifest."""

from __future__ import annotations

from shardmill.model.errors import UsageError
from shardmill.model.text import listing
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.mask_search import find_masks
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Doubt, Unsettled
from shardmill.sources.folders.layout import FOLDERS, LAYOUTS, Branch, Layout, detect_layout
from shardmill.sources.folders.listing import Tree
from shardmill.sources.folders.manifests import HUGGING_FACE, open_hugging_face, open_manifests
from shardmill.sources.folders.offers import classes_below
from shardmill.sources.folders.rivals import boxes_in
from shardmill.sources.folders.sidecars import SIDECARS, open_sidecars
from shardmill.sources.paths.files import File
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import row_id, suffix_of, words
from shardmill.sources.paths.walk import Walker
from shardmill.sources.tables.formats import FORMATS
from shardmill.storage import Location, locate
from shardmill.storage.archives.paths import archive_stem

FOLDER_FORMATS = (FOLDERS, *LAYOUTS, HUGGING_FACE, SIDECARS)

_TABLE_OPTIONS = ("path_column", "split_column", "id_column", "columns", "column_type", "no_image")
_MOST_ARCHIVES = 5
_DEPTHS = frozenset({"depth", "disparity"})
_GROUPS = (None, "folder")  # what --group-by can be without a table


def open_folder(look: FirstLook, *, bare: bool = False) -> tuple[OpenedSource, Layout]:
    """Opens a folder by what it holds, or as `--source-format` says.

    With `bare`, the labels come from elsewhere, so that no manifest is looked for.
    """
    root, options, forced = look.location, look.options, look.options.source_format
    unlabelled = (options.label_column or "").lower() == "none"
    named = forced if forced in LAYOUTS else "unlabelled" if unlabelled else None
    walker = Walker(root, look.exclude, locate(options.masks) if options.masks else None)
    is_settled = forced in (FOLDERS, *LAYOUTS) and (options.task != "classify" or look.kept)
    masks = None if options.masks or is_settled else find_masks(look)
    if masks and masks.are_named and options.task == "classify":
        walker.masks = masks.matcher()
    layout = detect_layout(walker, named, tests_are_classes=look.kept == "class-folders")
    # A pattern says what the folders are, unless it passes over them.
    if options.pattern and "**/" not in options.pattern:
        layout = Layout({f: Branch(branch.split, None) for f, branch in layout.branches.items()})
    tree, source = Tree(walker, layout), None
    if forced not in (FOLDERS, *LAYOUTS) and not (bare and forced is None):
        wanted = forced in FORMATS or any(getattr(options, name) for name in _TABLE_OPTIONS)
        wanted |= not unlabelled and bool(options.label_column or options.group_by not in _GROUPS)
        source = (
            open_hugging_face(tree, look)
            or open_manifests(tree, look, wanted=wanted)
            or open_sidecars(tree, look, wanted=wanted)
        )
    if source is None:
        source = _open_tree(tree, look)
        source.doubts += (
            [masks.doubt(root)] if masks and not walker.masks else _doubts(layout, look)
        )
    if masks and walker.masks:
        source.notes.append(f"Masks such as {masks.example} are left out, for --task classify.")
    return source, layout


def _open_tree(tree: Tree, look: FirstLook) -> OpenedSource:
    root, layout = look.location, tree.layout
    if not layout.branches:
        files = [file for file in look.others if archive_stem(file.name)][:_MOST_ARCHIVES]
        archives = [Choice(f"what {f.relative} holds", source=f.location.path) for f in files]
        raise Unsettled(
            f"{root} holds no images. Give a folder with a folder of images for each class, "
            "or a manifest such as a CSV file.",
            archives,
        )
    _refuse_table_options(root, look.options)
    tree.by_folder = bool(look.options.group_by)
    source = OpenedSource(layout.format, tree.parts, warnings=layout.warnings)
    source.then(lambda _: _tell_of_the_rest(source, tree, look))
    source.label_type = "class" if layout.is_labelled else None
    source.has_labels = layout.has_classes
    source.has_splits = any(branch.split for branch in layout.branches.values())
    if top := next((b.classes for b in layout.branches.values() if not b.split), None):
        source.detected["class folders in"] = row_id(top)
    return source


def _tell_of_the_rest(source: OpenedSource, tree: Tree, look: FirstLook) -> None:
    """The whole listing may have kinds of files that the sample has not."""
    passed, seen = tree.walker.passed, {suffix_of(file.name) for file in look.others}
    source.notes += passed.notes()
    for suffix in sorted(passed.annotations.keys() - seen):
        path = passed.annotations[suffix]
        file = File(row_id(path), look.location / path, None)
        if look.options.task is None and boxes_in(file, look.options):
            cause = f"Files such as {file.relative} have boxes, and are not read."
            source.doubts.append(Doubt(cause, [Choice("the boxes", {"task": "detect"})]))
        elif not source.has_labels:
            source.doubts.append(Doubt(f"{file.relative} may hold the labels, and is not read."))


def _doubts(layout: Layout, look: FirstLook) -> list[Doubt]:
    doubts = []
    if len(layout.classes) > 1 and (names := layout.false_classes):
        unlabelled = Choice("the images without labels", {"source_format": "unlabelled"})
        cause = f"The folders would be the classes, but {listing(names, 3)} cannot well be one."
        doubts.append(Doubt(cause, [unlabelled]))
    if inner := classes_below(layout, look):
        cause = f"{listing(sorted(layout.classes), 3)} each hold the same folders."
        doubts.append(Doubt(f"{cause} Either may be the classes.", [inner]))
    if merged := layout.merged_splits:
        cause = f"{listing(merged, 3)} would be one split, with nothing to tell their images apart."
        column = Choice("their names as a column", {"pattern": "{folder}/**/{}"})
        doubts.append(Doubt(cause, [column]))
    depths = [file for file in look.images if _DEPTHS.intersection(words(file.name))]
    if len(look.images) < 4 * len(depths) < 3 * len(look.images):
        cause = f"Files such as {depths[0].relative} would be stored as photos."
        doubts.append(Doubt(f"{cause} Choose the photos with --pattern."))
    for folder in layout.odd_folders[:3]:
        top = folder[: folder.rfind("/") + 1]
        splits = Choice("the splits alone", {"pattern": f"{top}{{split:standard}}/**/{{}}"})
        alone = Choice(f"{row_id(folder)} alone", source=(look.location / folder).path)
        cause = f"The folder {row_id(folder)} lies among the splits, and is not named like one."
        doubts.append(Doubt(cause, [splits, alone]))
    return doubts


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
    if options.group_by not in _GROUPS:
        raise UsageError(
            f"{root} is a folder of images, so it has no column {options.group_by!r}. Pass "
            "--group-by folder to keep the images of each innermost folder together."
        )
