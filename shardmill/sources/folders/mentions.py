"""The files beside a source's images that may describe many of them, and which they name."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.encoding import glimpse
from shardmill.sources.join import key_column, texts_of
from shardmill.sources.paths.files import File, plain_path
from shardmill.sources.paths.image_names import ImageNames
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import (
    OPAQUE_SUFFIXES,
    may_hold_labels,
    split_in,
    stem_of,
    suffix_of,
)
from shardmill.sources.paths.walk import file_start
from shardmill.sources.tables.boxes.claims import claim_columns
from shardmill.sources.tables.formats import read_table
from shardmill.sources.tables.table import Cells, Table

_MOST_FILES = 60
_HEAD = 1 << 17
_MOST_COLUMNS = 12  # that are tried as the names of images
_TOKEN = re.compile(r"""[^\s"'<>,;:#|=()\[\]{}]+""")


@dataclass(eq=False)
class Mention:
    """A file, by its `path` below the source.

    Attributes:
        table: None unless it can be read as one.
        key: The column that names images, if one does.
        images: The image of each of the first records that has one.
        names_images: Whether it does so anywhere, even if it is no table.
    """

    file: File
    path: str
    table: Table | None = None
    key: str | None = None
    images: list[tuple[str, Cells]] = field(default_factory=list)
    names_images: bool = False
    has_boxes: bool = False

    @property
    def has_more(self) -> bool:
        """Whether it says more of its images than their names."""
        columns = self.table.columns if self.table else ()
        return any(self.table and self.table.values(c) for c in columns if c != self.key)


def mentions(look: FirstLook, read: Collection[str] = ()) -> list[Mention]:
    """Returns the source's files that may hold labels, but for those whose paths were `read`."""
    per_image = {file for files in look.per_image.values() for file in files}
    own = [f for f in look.others if may_hold_labels(f.name) and f not in per_image]
    own = [file for file in own if file.location.path not in read]
    own = sorted(own, key=lambda file: len(file.folders))[:_MOST_FILES]
    known: dict[File, Mention] = look.memo.setdefault("mentions", {})
    if new := [file for file in own if file not in known]:
        known |= zip(new, mentions_in(look, new), strict=True)
    return [known[file] for file in own]


def mentions_in(look: FirstLook, files: list[File]) -> list[Mention]:
    given = look.options
    options = SourceOptions(text_encoding=given.text_encoding, header=given.header)
    root, found, words = look.location.path.rstrip("/") + "/", [], {}
    for file in files:
        mention = Mention(file, file.location.path.removeprefix(root))
        found.append(mention)
        if suffix_of(file.name) in OPAQUE_SUFFIXES:
            continue
        with suppress(UsageError):
            mention.table = read_table(file.location, options)
        tokens = set(_TOKEN.findall(glimpse(file_start(file.location, _HEAD))))
        words[mention.path] = {token for token in tokens if len(token) > 3 and not token.isdigit()}
    tables = [mention.table for mention in found if mention.table]
    cells = (text for t in tables for c in t.columns[:_MOST_COLUMNS] for text in texts_of(t, c))
    # A list of the classes must not cost a search through all images.
    folders = {name for seen in look.everywhere for name in seen.folders}
    about_classes = all(_lists_classes(m, folders) for m in found)
    stems = {stem_of(plain_path(text)) for text in {*cells}.union(*words.values())}
    named = look.named(() if about_classes else stems)
    names = ImageNames(path for paths in named.values() for path in paths)
    for mention in found:
        _find_images(mention, names, replace(options, box_format=given.box_format))
        hits = sum(bool(names.find(word)) for word in words.get(mention.path, ()))
        mention.names_images = bool(mention.images) or hits >= min(2, len(look.images) or 2)
    return found


def _lists_classes(mention: Mention, folders: set[str]) -> bool:
    table = mention.table
    if table is None:
        return suffix_of(mention.file.name) in OPAQUE_SUFFIXES
    columns = [texts_of(table, column) for column in table.columns[:2]]
    return any(
        texts and folders.issuperset(texts) and len({*texts}) == len(texts) for texts in columns
    )


def _find_images(mention: Mention, names: ImageNames, options: SourceOptions) -> None:
    table = mention.table
    if table is None or not (key := key_column(table, names)):
        return
    split, folder = split_in(mention.file.name), mention.file.relative.rpartition("/")[0] + "/"
    mention.key = key
    for record in table.sample:
        if found := names.find(str(record.get(key, "")), split, folder.lstrip("/")):
            mention.images.append((found[0], record))
    try:
        claim = claim_columns(replace(table, notes=[]), options)
        mention.has_boxes = bool(claim and (claim.fill or claim.mask_column or claim.mask))
    except UsageError:  # which says that they need a flag
        mention.has_boxes = True
