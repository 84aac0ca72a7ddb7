"""Accounting for the files that a reading of a folder leaves unread.

Each one says nothing new, plainly adds splits or labels that are missing, or is a doubt.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from shardmill.model.errors import UsageError
from shardmill.model.labels import is_one_to_one
from shardmill.model.splits import STANDARD_SPLITS, TEST, TRAIN, VALIDATION, canonical_split
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.encoding import glimpse
from shardmill.sources.folders.layout import LAYOUTS, Layout
from shardmill.sources.folders.mentions import Mention, mentions
from shardmill.sources.folders.offers import offers, pattern_in_names, tables_above
from shardmill.sources.folders.rivals import compare_boxes
from shardmill.sources.folders.sidecars import have_boxes
from shardmill.sources.join import SPLIT_WORDS, split_of_list
from shardmill.sources.paths.files import File, plain_path
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import (
    OPAQUE_SUFFIXES,
    role_of,
    split_in,
    stem_of,
    suffix_of,
    words,
)
from shardmill.sources.paths.walk import file_start
from shardmill.sources.tables.cells import fold, is_number
from shardmill.sources.tables.roles import FILE_FACTS, Roles
from shardmill.sources.tables.table import Claim

_LIST_WORDS = {
    *STANDARD_SPLITS,
    *SPLIT_WORDS,
    "trainval",
    "list",
    "ids",
    "id",
    "idx",
    "set",
    "eval",
}
_TABLE_SUFFIXES = ("json", "jsonl", "xml", "csv", "tsv")  # An empty one is a failed export.
_BOX_FORMS = ("xyxy", "xywh", "cxcywh")
_LABEL_NAME = re.compile(r"label|annot|truth|target|solution|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_LABELS, _SPLITS = "may hold the labels, and is not read", "looks like the splits, and is not read"


@dataclass
class Accounts:
    """Goes through the unread files of a source that is open. `layout` is that of its folders."""

    source: OpenedSource
    look: FirstLook
    layout: Layout
    joins: list[Mention] = field(default_factory=list)  # that give labels which are missing
    lists: list[Mention] = field(default_factory=list)  # that give splits which are missing
    doubted: dict[str, str] = field(default_factory=dict)  # why, by the file's path
    idle: list[str] = field(default_factory=list)

    def settle(self) -> list[str]:
        """Adds to the source's doubts and notes, and returns the tables to join to it."""
        source, look = self.source, self.look
        unread = mentions(look, source.read)
        # train.json beside train.txt is the same in another form.
        read = {path.rpartition(".")[0] for path in source.read} if unread else set()
        stems = [(m, m.file.location.path.rpartition(".")[0]) for m in unread]
        lists = {stem for m, stem in stems if m.key and ".json" not in m.path}
        unread = [m for m, s in stems if s not in read and not (s in lists and ".json" in m.path)]
        for mention in unread:
            self._weigh(mention)
        self._choose_lists()
        self._weigh_files_for_each_image()
        if source.has_boxes:
            compare_boxes(source, look)
        if self.doubted:
            causes = [f"{path} {why}" for path, why in self.doubted.items()]
            more = f"; and there are {len(causes) - 3} more such files" * (len(causes) > 3)
            doubted = [mention for mention in unread if mention.path in self.doubted]
            choices = offers(look, source, doubted, unread)
            source.doubts.append(Doubt(f"{'; '.join(causes[:3])}{more}.", choices))
        self._weigh_splits_without_labels()
        if self.idle:
            source.notes.append(f"Not read: {listing(self.idle, 3)}. --join reads such a table.")
        return sorted({mention.path for mention in self.joins + self.lists})

    @property
    def _is_tree(self) -> bool:
        return self.source.format in LAYOUTS

    @property
    def _lacks_labels(self) -> bool:
        if not self.source.has_labels:
            return True
        return self._is_tree and bool(self._bare_splits or len(self.layout.classes) < 2)

    @property
    def _bare_splits(self) -> set[str | None]:
        bare = {b.split for b in self.layout.branches.values() if b.classes is None}
        return bare & {TRAIN, VALIDATION}

    def _place(self, path: str) -> tuple[str | None, str | None]:
        """Returns the split and the class that a plain tree of folders gives a path."""
        split, labels = self.layout.place(path[: path.rfind("/") + 1])
        return split, labels[0] if labels and self._is_tree and self.layout.has_classes else None

    def _weigh(self, mention: Mention) -> None:
        if not (mention.key and mention.table):
            self._weigh_by_name(mention)
            return
        odd = tuple(f"{folder}/" for folder in self.layout.odd_folders)
        if all(path.startswith(odd) for path, _ in mention.images):
            return  # that folder is in doubt itself
        roles = Roles(mention.table, SourceOptions(path_column=mention.key), Claim())
        try:
            roles.detect(lambda *_: False, guess_label=False)
        except UsageError:  # several columns are named like labels
            roles.labels = ()
        why = self._against_labels(mention, roles) or self._against_splits(mention, roles)
        if why:
            self.doubted[mention.path] = why
        elif mention not in self.joins + self.lists and mention.has_more:
            self.idle.append(mention.path)

    def _weigh_by_name(self, mention: Mention) -> None:
        """A file that is no table of images can be judged only by what it is called."""
        name = mention.file.name
        found = set(words(name.partition(".")[0]))
        is_split = bool(found & SPLIT_WORDS or split_of_list(name))
        is_named = _is_named_like_labels(mention) and not self._is_short(mention)
        is_label = is_named or suffix_of(name) in OPAQUE_SUFFIXES or mention.names_images
        is_label |= any(role_of(folder) in ("labels", "masks") for folder in mention.file.folders)
        is_label |= suffix_of(name) in _TABLE_SUFFIXES and not file_start(mention.file.location, 1)
        is_rival = is_named and self._is_tree and self._is_about_images(mention)
        if (
            is_split
            and (mention.names_images or found <= _LIST_WORDS)
            and not self.source.has_splits
        ):
            self.doubted[mention.path] = _SPLITS
        elif is_rival or (is_label and self._lacks_labels):
            self._doubt_labels(mention)
        elif mention.names_images:
            self.idle.append(mention.path)

    def _is_about_images(self, mention: Mention) -> bool:
        """Whether it names them or their folders, or lies among them, and so lists no classes."""
        if mention.names_images or self._place(mention.path)[1] in self.layout.classes:
            return True
        cells = (
            str(cell)
            for row in (mention.table.sample[:2] if mention.table else ())
            for cell in row.values()
        )
        paths = (plain_path(cell).strip("/") for cell in cells if not cell.startswith("/"))
        return any("/" in p and ".." not in p and (self.look.location / p).is_dir() for p in paths)

    def _doubt_labels(self, mention: Mention) -> str:
        failure = self.look.failures.get(mention.path, "").rstrip(".")
        self.doubted[mention.path] = _LABELS + f" ({failure})" * bool(failure)
        return self.doubted[mention.path]

    def _is_short(self, mention: Mention) -> bool:
        """Whether it has too few rows to label the images, and so only names the classes."""
        table, images = mention.table, len(self.look.images)
        return bool(
            table and len(table.columns) < 3 and 0 < 2 * len(table.sample) < min(images, 1000)
        )

    def _against_labels(self, mention: Mention, roles: Roles) -> str | None:
        """Returns why the table cannot be left unread for its labels, if it cannot."""
        table, source = roles.table, self.source
        others = (c for c in table.columns if c not in (mention.key, roles.split))
        columns = [c for c in others if table.values(c) and fold(c) not in FILE_FACTS]
        if not columns or (source.has_labels and not self._is_tree):
            return None
        placed = [(self._place(path)[1], record) for path, record in mention.images]
        known = [(name, record) for name, record in placed if name]
        cells = {c: [str(record.get(c, "")).strip() for _, record in placed] for c in table.columns}
        if mention.has_boxes and table.has_header and self.look.options.task != "classify":
            return "has boxes or masks, and is not read"
        if not known:
            classes = self.layout.classes if source.has_labels else set()
            fits = [c for c in roles.labels or columns if classes.issuperset(cells[c])]
            if fits and (roles.labels or len(columns) == 1 or mention.has_boxes):
                self.joins.append(mention)
                return None
            is_for_test = source.has_labels and not (roles.labels or self._bare_splits)
            return None if is_for_test and len(columns) > 1 else self._doubt_labels(mention)
        if self._place(mention.path)[1] in self.layout.classes and len(self.layout.classes) > 1:
            return None  # it lies in a class folder, and is about that class

        def agrees(column: str) -> bool:
            pairs = {(name, str(record.get(column, "")).strip()) for name, record in known}
            swapped = any(not v or (v in self.layout.classes and v != name) for name, v in pairs)
            return is_one_to_one(pairs) and not swapped

        if roles.labels:
            return None if agrees(roles.labels[0]) else "gives other labels than the folders do"
        if any(map(agrees, columns)) and len(self.layout.classes) > 1:
            return None
        is_labels = any(_is_categorical(cells[column]) for column in columns)
        is_labels |= _is_named_like_labels(mention)
        is_labels &= SPLIT_WORDS.isdisjoint(words(mention.file.name))
        return "may hold other labels than the folders' names" if is_labels else None

    def _against_splits(self, mention: Mention, roles: Roles) -> str | None:
        """Returns why the table cannot be left unread for its splits, if it cannot."""
        named = split_of_list(mention.file.name)
        if not self.source.has_splits:
            if not (roles.split or named):
                return None if SPLIT_WORDS.isdisjoint(words(mention.file.name)) else _SPLITS
            cells = roles.table.values(roles.split) if roles.split else []
            if not all(str(cell).strip().lower() in STANDARD_SPLITS for cell in cells):
                return _SPLITS
            self.lists.append(mention)
            return None
        for path, record in mention.images if self._is_tree else ():
            own = self._place(path)[0]
            stated = canonical_split(str(record.get(roles.split, ""))) if roles.split else named
            # A list may go by a broader name than the folders: train for train and validation.
            is_broader = not roles.split and (
                stated == TRAIN or {stated, own} == {VALIDATION, TEST}
            )
            if own and stated in STANDARD_SPLITS and stated != own and not is_broader:
                return f"puts {path} in {stated}, and its folder puts it in {own}"
        return None

    def _choose_lists(self) -> None:
        """Keeps one list for each split, or one table that has the splits in a column."""
        by_split = defaultdict(list)
        for mention in self.lists:
            by_split[split_of_list(mention.file.name)].append(mention)
        if VALIDATION in by_split and len(by_split.get(TRAIN, ())) > 1:  # trainval repeats them
            own = [m for m in by_split[TRAIN] if "val" not in m.file.name.lower()]
            by_split[TRAIN] = own or by_split[TRAIN]
        self.lists = [mention for own in by_split.values() for mention in own]
        lone = self.lists[0] if len(self.lists) == 1 and None not in by_split else None
        covers_all = lone and len({path for path, _ in lone.images}) >= len(self.look.images)
        several = len(self.lists) > (1 if None in by_split else len(by_split))
        if set(by_split) == {TRAIN} or covers_all:
            self.lists = []  # all that it says is that the images are the dataset's
        elif lone or several:
            why = "lists only one split" if lone else "is one of several ways to split the images"
            self.doubted |= dict.fromkeys((mention.path for mention in self.lists), why)
            self.lists = []

    def _weigh_files_for_each_image(self) -> None:
        source, options = self.source, self.look.options
        kinds = [*self.look.per_image.values(), self._without_extension()]
        for files in kinds if source.task == "classify" else ():
            if not (files := [file for file in files if file.location.path not in source.read]):
                continue
            first = files[0].relative
            if have_boxes(files, options):
                if options.task != "classify":
                    cause = f"Files such as {first} have boxes, and are not read."
                    plain = Choice("the images without them", {"task": "classify"})
                    boxes = Choice("the boxes", {"task": "detect"})
                    source.doubts.append(Doubt(cause, [boxes], plain))
            elif (
                self._is_tree
                and not self.joins
                and (self._lacks_labels or self._are_annotations(files))
            ):
                cause = f"Files such as {first} may hold the labels, and are not read."
                forms = [Choice(f"them as {f} boxes", {"box_format": f}) for f in _BOX_FORMS]
                fields = Choice("them as fields", {"source_format": "sidecars"})
                line = glimpse(file_start(files[0].location, 200)).strip().partition("\n")[0]
                cause += f" It starts with {line[:60]!r}." * (len(line) > 1)
                source.doubts.append(Doubt(cause, [*forms, fields]))
            else:
                source.notes.append(f"Not read: the files for each image, such as {first}.")

    def _without_extension(self) -> list[File]:
        bare = [file for file in self.look.others if "." not in file.name]
        stems = {stem_of(file.name) for file in self.look.images} if bare else ()
        return [file for file in bare if file.name in stems]

    def _are_annotations(self, files: list[File]) -> bool:
        """Whether their folder calls them so, though the images have classes without them."""
        is_named = "labels" in map(role_of, files[0].folders)
        return is_named and self.look.options.task != "classify"

    def _weigh_splits_without_labels(self) -> None:
        source, look = self.source, self.look
        if not self._is_tree or self.doubted:
            return
        if source.has_labels:
            given = {self._place(path)[0] for mention in self.joins for path, _ in mention.images}
            if bare := sorted(map(str, self._bare_splits - given)):
                cause = f"The images of {listing(bare)} have no labels, and the others have."
                source.doubts.append(Doubt(cause, tables_above(look)))
        if len(self.layout.classes) * source.has_labels < 2 and (choice := pattern_in_names(look)):
            cause = f"The folders give no classes, but the images' names may give {choice.meaning}."
            if source.has_labels or self._bare_splits or split_in(look.location.name) == TRAIN:
                source.doubts.append(Doubt(cause, [choice]))
            elif not look.options.masks:
                source.notes.append(f"{cause} --pattern '{choice.options['pattern']}' reads them.")


def _is_named_like_labels(mention: Mention) -> bool:
    return _LABEL_NAME.search(mention.file.name) is not None


def _is_categorical(cells: list[str]) -> bool:
    """Whether a column has a few values that rows share, as labels are."""
    distinct = set(cells) - {""}
    if all(map(is_number, distinct)):
        return 1 < len(distinct) <= min(12, len(cells) - 1)
    return 1 < len(distinct) <= max(2, len(cells) // 2) and all(c.count(" ") < 4 for c in distinct)
