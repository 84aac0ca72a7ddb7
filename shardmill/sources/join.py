"""`--join`: tables whose rows name a source's images, and give them labels, splits or columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import permutations

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import STANDARD_SPLITS, TEST, TRAIN, VALIDATION, split_order
from shardmill.model.text import count, listing
from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.sources.base import Item, OpenedSource, Remarks
from shardmill.sources.borrowed import those_of
from shardmill.sources.doubts import Choice, Unsettled, left_out_images
from shardmill.sources.paths.image_names import ImageNames
from shardmill.sources.paths.names import PATH_COLUMNS, row_id, split_in, words
from shardmill.sources.tables.boxes.claims import claim_columns
from shardmill.sources.tables.cells import fold, text_of
from shardmill.sources.tables.cutting import cut_tables
from shardmill.sources.tables.files import ManifestFile, joined
from shardmill.sources.tables.formats import read_table
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.reader import Excerpt, RowReader
from shardmill.sources.tables.roles import Roles
from shardmill.sources.tables.table import TABLE_OPTIONS, Claim, Table
from shardmill.storage import Location

SPLIT_WORDS = frozenset({"split", "splits", "partition", "partitions", "setid", "folds"})
_PATH_NAMES = frozenset(name for group in PATH_COLUMNS for name in group)


def texts_of(table: Table, column: str) -> list[str]:
    """Returns the sample's single values as text."""
    single = (v for v in table.values(column) if isinstance(v, str | int))
    return [text for value in single if len(text := text_of(value)) < 1000]


def is_path_name(column: str) -> bool:
    return fold(column) in _PATH_NAMES


def are_counts(texts: list[str]) -> bool:
    """Small numbers are the names of many images, and the values of many other columns."""
    return all(text.isdecimal() and len(text) < 4 for text in texts)


def key_column(table: Table, names: ImageNames) -> str | None:
    """Returns the column whose cells name images, if at least half of those of one do."""
    shares = {}
    for place, column in enumerate(table.columns[:12]):
        texts, is_named = texts_of(table, column), is_path_name(column)
        is_count = are_counts(texts)
        if not is_count or is_named or (not place and len(set(texts)) == len(texts)):
            shares[column] = round(names.share(texts), 1), not is_count, is_named, -place
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best][0] >= 0.5 else None


def split_of_list(name: str) -> str | None:
    """Returns the split that a file's name gives its rows. `trainval.txt` is to train on."""
    found = {STANDARD_SPLITS.get(word, word) for word in words(name)}
    if not SPLIT_WORDS.isdisjoint(found) and not split_in(name):
        return None
    for joined_word, split in (("trainlist", TRAIN), ("vallist", VALIDATION), ("testlist", TEST)):
        found |= {split} if joined_word in found else set()
    if TEST not in found and ("trainval" in found or {TRAIN, VALIDATION} <= found):
        return TRAIN
    splits = found & {TRAIN, VALIDATION, TEST}
    return splits.pop() if len(splits) == 1 else None


class Join:
    """One table to join. With `fills_in`, it gives only the labels and splits that rows lack."""

    def __init__(self, file: Location, options: SourceOptions, *, fills_in: bool = False) -> None:
        if not file.is_file():
            raise UsageError(f"--join {file} is no file. Give a table or a list of images.")
        own = replace(options, source_format=None, id_column=None, image_root=None, masks=None)
        self.file, self.fills_in, self.given = file, fills_in, options
        self.table = joined([ManifestFile(read_table(file, own))])
        self.options = those_of(replace(own, task=None), self.table.named)
        self.claim = claim_columns(self.table, self.options) or Claim()
        self.split = split_of_list(file.name)
        self.gives_boxes = bool(self.claim.fill) and not fills_in and options.task != "classify"
        if self.claim.mask_column or self.claim.mask:
            raise Unsettled(
                f"--join gives no masks, and {file} has a column of them.",
                [Choice("the table as the source", {"join": ()}, file.path)],
            )

    def rows(self, key: str, source: OpenedSource, guess: bool) -> Iterator[Item]:
        """Streams the table's rows, whose `id` is the cell of the column `key`."""
        table, options = self.table, replace(self.options, path_column=key)
        others = [c for c in table.columns if c != key and table.values(c)]
        is_partition = not SPLIT_WORDS.isdisjoint(words(self.file.name)) and len(others) == 1
        if is_partition and not (self.split or options.split_column):
            options = replace(options, split_column=others[0])
        if self.fills_in and not guess:
            options = replace(options, label_column="none")
        roles = Roles(table, options, self.claim)
        roles.detect(lambda *_: False, guess_label=guess)
        roles.id = key
        if self.fills_in or (not table.has_header and not options.columns):
            roles.stored = ()  # columns without names would clash between tables
        if roles.split and not options.split_names:
            self._check_splits(roles.split)
        cut_tables([table], Workers(), None)
        excerpt, remarks = Excerpt(ManifestFile(table), None, None), Remarks()
        reader = RowReader(roles, [excerpt])
        yield from reader.rows([excerpt], remarks)
        if roles.doubt and not reader.labels:
            raise roles.doubt
        if roles.confidence and not options.multi_label:
            raise Unsettled(
                f"In {self.file}, the {roles.confidence} 0 says that a row's label is absent.",
                [Choice("any number of labels for an image", {"multi_label": True})],
            )
        if reader.labels and not self.fills_in:
            source.label_type, source.classes = reader.labels.label_type, reader.labels.classes
            reader.labels.tell(remarks, source)

    def _check_splits(self, column: str) -> None:
        records = (record for _, record in self.table.records(Span()) if isinstance(record, dict))
        values = sorted({text_of(record.get(column)) for record in records} - {""})
        if 1 < len(values) < 4 and all(map(str.isdecimal, values)):
            splits = (TRAIN, VALIDATION, TEST) if len(values) == 3 else (TRAIN, TEST)
            orders = [splits] if len(values) == 3 else permutations(splits)
            named = [tuple(zip(values, order, strict=True)) for order in orders]
            raise Unsettled(
                f"{self.file} numbers its splits ({listing(values)}), and does not name them.",
                [Choice(" and ".join(map(" as ".join, n)), {"split_names": n}) for n in named],
            )


@dataclass
class _Joiner:
    """Holds a source's rows by their paths, and changes them table by table."""

    source: OpenedSource
    root: str
    rows: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    others: list[Item] = field(default_factory=list)
    listed: dict[str, str] = field(default_factory=dict)  # the split that tables gave
    labelled: dict[str, list[Row]] = field(default_factory=dict)
    aliases: list[dict[str, str]] = field(default_factory=list)  # an image's other names
    bad: dict[str, Rejected] = field(default_factory=dict)
    names: ImageNames = field(init=False)

    def hold(self, items: list[Item]) -> None:
        for item in items:
            if not isinstance(item, Row):
                self.others.append(item)
            elif isinstance(item.image, str) and item.image.startswith(self.root):
                self.rows[row_id(item.image[len(self.root) :])].append(item)
            else:
                self.rows[item.filename or item.id].append(item)
        self.names = ImageNames(self.rows)
        self.aliases.append({rows[0].id: path for path, rows in self.rows.items()})

    def _key(self, join: Join) -> tuple[str, dict[str, str] | None]:
        table, given = join.table, join.options.path_column
        if key := table.named(given) or key_column(table, self.names):
            return key, None
        for alias in self.aliases:
            for column in table.columns[:12]:
                texts = texts_of(table, column)
                if len({*texts}) == len(texts) and 2 * len(alias.keys() & texts) > len(texts):
                    return column, alias
        raise UsageError(
            f"--join {join.file}: no column of it names the images, such as "
            f"{next(iter(self.rows), '')!r}. It has {listing(table.columns)}."
        )

    def add(self, join: Join) -> None:
        table = join.table
        if table.has_header and not (table.typed or join.options.header):
            names = (column for column in table.columns[:2] if not is_path_name(column))
            if any(map(self.names.find, names)):  # the first row is no header
                join = Join(join.file, replace(join.given, header="no"), fills_in=join.fills_in)
        key, alias = self._key(join)
        above = join.file.parent.path.rstrip("/") + "/"
        folder = row_id(above.removeprefix(self.root)) if above.startswith(self.root) else ""

        def find(cell: str, split: str | None) -> list[str]:
            if alias is None:
                return self.names.find(cell, split or join.split, folder)
            return [alias[cell]] if cell in alias else []

        first = [path for cell in texts_of(join.table, key) for path in find(cell, None)]
        classes = {rows[0].labels for rows in self.rows.values()} - {()}
        has_labels = self.source.has_labels and (len(classes) > 1 or not classes)
        bare = not has_labels or (classes and not any(self.rows[path][0].labels for path in first))
        found, strays = defaultdict(list), 0
        for item in join.rows(key, self.source, guess=bool(bare)):
            if isinstance(item, Problem):
                self.others.append(replace(item, detail=f"{join.file.name}: {item.detail}"))
                continue
            where = f"{join.file.name} line {item.row}"
            paths = find(item.id, item.split if isinstance(item, Row) else None)
            if len(paths) > 1:
                raise UsageError(
                    f"{where}: {item.id!r} could be {paths[0]} or {paths[1]}. Put the folder "
                    "before the names in the table, or give one of the folders as SOURCE."
                )
            if isinstance(item, Rejection) and paths:
                self.bad[paths[0]] = Rejected(item.reason, f"{where}: {item.detail}")
            elif isinstance(item, Rejection):
                self.others.append(Problem(item.id, Fault.MALFORMED, f"{where}: {item.detail}"))
            elif paths:
                found[paths[0]].append(item)
            else:
                self.others.append(Problem(item.id, Fault.NO_IMAGE, f"{where} names no image"))
                strays += 1
        if strays:
            self.source.warnings.append(
                f"{join.file.name} has {count(strays, 'row')} for no image."
            )
        for path, entries in found.items():
            self._give(path, entries, join)
        self._remember_names(join.table, key, find)

    def _remember_names(
        self, table: Table, key: str, find: Callable[[str, None], list[str]]
    ) -> None:
        """A table of nothing but numbers and names lets later ones name images by the numbers."""
        if len(table.columns) == 2:
            other = next(column for column in table.columns if column != key)
            records = [record for _, record in table.records(Span()) if isinstance(record, dict)]
            with suppress(Rejected):
                alias = {
                    text_of(record.get(other)): path
                    for record in records
                    for path in find(text_of(record.get(key)), None)
                }
                self.aliases += [alias] if 2 * len(alias) > len(records) else []

    def _give(self, path: str, entries: list[Row], join: Join) -> None:
        row = self.rows[path][0]
        stated = {entry.split for entry in entries if entry.split}
        for split in sorted(stated or ({join.split} if join.split else ()), key=split_order):
            if row.split and (join.fills_in or (not stated and split == TRAIN)):
                continue
            other = self.listed.setdefault(path, split)
            if other != split:
                self.listed[path] = kept = max(other, split, key=split_order)
                detail = f"listed in both {other} and {split}; kept in {kept}"
                self.others.append(Problem(row.id, Fault.REPEATED, detail))
        if join.fills_in and (row.labels or row.objects or row.mask):
            return
        for entry in entries:
            if entry.objects is not None and not join.gives_boxes:
                entry.labels, entry.objects = tuple(sorted(set(entry.named))), None
        if given := [e for e in entries if e.labels or e.objects or e.columns or e.group]:
            self.labelled[path] = _combined(self.labelled.get(path), given)

    def items(self) -> Iterator[Item]:
        given = {name for rows in self.labelled.values() for row in rows for name in row.labels}
        own = {name for rows in self.rows.values() for name in rows[0].labels}
        # Labels that have nothing in common with the folders' show that those were no classes.
        replaces = bool(given) and given.isdisjoint(own)
        if replaces and own and not any(self.rows[path][0].labels for path in self.labelled):
            raise UsageError(
                f"The joined labels ({listing(sorted(given), 3)}) are not among the classes of the "
                f"other images ({listing(sorted(own), 3)}). Spell them alike."
            )
        complete = TRAIN in self.listed.values() and len(set(self.listed.values())) > 1
        left = []
        for path, rows in self.rows.items():
            entries = self.labelled.get(path)
            lacks_boxes = self.source.has_boxes and rows[0].objects is None and not entries
            if lacks_boxes or (complete and not rows[0].split and path not in self.listed):
                left.append(path)
                yield Problem(rows[0].id, Fault.NOT_LISTED, "left out: no joined table names it")
            elif error := self.bad.get(path):
                yield Rejection(rows[0].id, rows[0].row, error.reason, error.detail)
            else:
                for row in rows:
                    row.split = self.listed.get(path, row.split)
                    row.labels = () if replaces else row.labels
                    yield from (_with(row, entry) for entry in entries) if entries else [row]
        yield from self.others
        if left:
            kept = sorted(self.rows.keys() - set(left))
            self.source.doubts += left_out_images(left, kept, "is in none of the lists")
            self.source.warnings.append(
                f"Left out {count(len(left), 'image')} that no joined table names, "
                f"such as {left[0]}."
            )


def _with(row: Row, entry: Row) -> Row:
    return replace(
        row,
        labels=entry.labels or row.labels,
        objects=entry.objects or row.objects,
        group=entry.group or row.group,
        columns={**row.columns, **entry.columns},
    )


def _combined(earlier: list[Row] | None, later: list[Row]) -> list[Row]:
    """Returns what two tables say of one image. Labels that disagree conflict later."""
    if not earlier:
        return later
    if any(row.labels for row in earlier) and any(row.labels for row in later):
        columns = {**earlier[0].columns, **later[0].columns}
        by_labels = {row.labels: replace(row, columns=columns) for row in earlier + later}
        return list(by_labels.values())
    return [_with(one, other) for one in earlier for other in later]


def with_joins(source: OpenedSource, joins: Sequence[Join], root: Location) -> None:
    """Joins the tables, in their order, to the images below `root`."""
    if not source.has_images:
        raise UsageError("--join needs images. Leave out --join or --no-image.")

    def change(items: list[Item]) -> list[Item]:
        joiner = _Joiner(source, root.path.rstrip("/") + "/")
        joiner.hold(items)
        for join in joins:
            joiner.add(join)
        return list(joiner.items())

    source.amend(change)
    source.detected["joined"] = listing((join.file.name for join in joins), 4)
    source.read |= {join.file.path for join in joins}
    for join in joins:
        source.heeded |= TABLE_OPTIONS | join.claim.heeded
        if join.gives_boxes:
            source.has_boxes = source.row_for_each_box = True
            source.classes = join.claim.classes
