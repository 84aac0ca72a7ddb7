"""Opening any table as a source: what its columns mean, and where its images are."""

from __future__ import annotations

from contextlib import suppress

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import did_you_mean
from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.sources.base import OpenedSource, Remarks, SourcePart
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.paths.resolve import Resolver, image_root
from shardmill.sources.tables import pixels
from shardmill.sources.tables.boxes.claims import claim_columns, unread_boxes
from shardmill.sources.tables.cells import path_of
from shardmill.sources.tables.files import ManifestFile, joined
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.parts import manifest_parts
from shardmill.sources.tables.reader import Excerpt, RowReader
from shardmill.sources.tables.roles import Roles
from shardmill.sources.tables.table import TABLE_OPTIONS, Claim
from shardmill.storage import Location


def manifest_source(
    files: list[ManifestFile],
    options: SourceOptions,
    exclude: Location | None,
    *,
    guess_label: bool = True,
) -> OpenedSource:
    """Returns the source of a table. With `guess_label`, a column of any name may be the label."""
    return _Manifest(files, options, exclude, guess_label).source


class _Manifest:
    def __init__(
        self,
        files: list[ManifestFile],
        options: SourceOptions,
        exclude: Location | None,
        guess_label: bool,
    ) -> None:
        self._files, self._options, self._exclude = files, options, exclude
        table = joined(files)
        if not table.sample:
            records = (record for file in files for _, record in file.table.records(Span()))
            first = next((record for record in records if isinstance(record, Rejected)), None)
            cause = f" that can be read: {first.detail}" if first else ""
            raise UsageError(f"{table.name} has no rows{cause}. Give one row for each example.")
        self._root = image_root(options.image_root)
        self._resolvers: dict[tuple[object, ...], Resolver] = {}
        claim = None if options.no_image else claim_columns(table, options)
        self._claim = claim = claim or Claim()
        self._roles = roles = Roles(table, options, claim)
        roles.detect(self._exists, guess_label=guess_label)
        self._reader = RowReader(roles, list(map(self._whole, files)))
        images = table.values(roles.path) if roles.path else []
        self.source = OpenedSource(
            table.format,
            self._cut,
            self._finish,
            table.detected | ({"parts": f"{len(files):,}"} if len(files) > 1 else {}),
            has_images=not options.no_image,
            has_boxes=claim.fill is not None,
            has_masks=bool(claim.mask_column or claim.mask),
            arrays=any(map(pixels.is_array, images)),
            row_for_each_box=claim.row_for_each_box,
            classes=claim.classes,
            has_splits=bool(roles.split or any(file.split for file in files)),
            read={file.table.location.path for file in files if file.table.location},
            heeded={*TABLE_OPTIONS, *claim.heeded},
            notes=table.notes,
        )
        # In an open-ended table, a record after the sample may bring the split.
        if not (roles.split or table.open_ended):
            self.source.heeded.remove("split_names")
        if self.source.arrays and all(map(pixels.is_grey, images)):
            self.source.notes.append(
                "The arrays are grey: they are stored as three equal channels, or as one with "
                "--channels 1."
            )
        self._describe()
        self.source.detected |= claim.detected
        self.source.warnings += claim.warnings
        is_told = options.task or options.label_column or options.columns or options.no_image
        if not (is_told or claim.fill or claim.mask) and (column := unread_boxes(table)):
            cause = f"Column {column!r} of {table.name} seems to have boxes, in no known form."
            stored = Choice("the images without labels", {"label_column": "none"})
            plain = Choice("it as any other column", {"task": "classify"})
            doubt = Doubt(
                cause, [], stored if column in roles.labels or roles.one_hot else plain, True
            )
            self.source.doubts.append(doubt)
        if roles.confidence and not options.multi_label:
            cause = (
                f"Rows of {table.name} whose {roles.confidence} is 0 say that their label is "
                "absent, so an image has any number of labels."
            )
            several = Choice("it so", {"multi_label": True})
            self.source.doubts.append(Doubt(cause, [], several, is_about_cells=True))
        if roles.path and not any(map(pixels.is_embedded, images)):
            self._describe_images(roles.path)

    def _describe(self) -> None:
        """Says what is known by now. A record after the sample may bring a label or a split."""
        roles, source, labels = self._roles, self.source, self._reader.labels
        for file in self._files:
            source.detected |= file.table.text.detected if file.table.text else {}
        shown = {"path column": roles.path, "split column": roles.split, "id column": roles.id}
        source.detected |= {role: column for role, column in shown.items() if column}
        source.has_labels = bool(labels) or source.has_boxes or source.has_masks
        if labels:
            source.label_type, source.classes = labels.label_type, source.classes or labels.classes
            source.detected |= labels.detected

    def _resolver(self, file: ManifestFile, column: str) -> Resolver:
        """Files in one folder and of one split share where their paths start."""
        key = (file.folder, file.split, column)
        if key not in self._resolvers:
            alike = [p.table for p in self._files if (p.folder, p.split) == key[:2]]
            paths = []
            for cell in (cell for table in alike for cell in table.values(column)):
                with suppress(Rejected):
                    paths.append("" if pixels.is_embedded(cell) else path_of(cell))
            is_mask = column == self._claim.mask_column
            self._resolvers[key] = Resolver(
                paths, file.table.location, self._root, self._exclude, masks=is_mask
            )
        return self._resolvers[key]

    def _whole(self, file: ManifestFile) -> Excerpt:
        columns = self._roles.path, self._claim.mask_column
        images, masks = (self._resolver(file, column) if column else None for column in columns)
        return Excerpt(file, images, masks)

    def _exists(self, column: str, cell: str | None) -> bool:
        file = next((p for p in self._files if p.table.values(column)), self._files[0])
        resolver = self._resolver(file, column)
        return resolver.found if cell is None else resolver.exists(cell)

    def _describe_images(self, column: str) -> None:
        for file in self._files:
            if file.table.sample and column not in file.table.columns:
                raise UsageError(
                    f"{file.table.name} has no column {column!r}, as the other parts have. "
                    "Give only the parts of one table."
                )
        filled = [file for file in self._files if file.table.values(column)]
        resolvers = {self._resolver(file, column): file for file in filled}
        if places := list(dict.fromkeys(r.described for r in resolvers if r.described)):
            self.source.detected["images in"] = "; ".join(places[:3])
        lost = next((file for resolver, file in resolvers.items() if not resolver.found), None)
        if lost:
            cell = str(lost.table.values(column)[0]).strip()
            if cell.startswith(("http://", "https://")):
                raise UsageError(
                    f"{lost.table.name} has web addresses in column {column!r}, and Shardmill "
                    "downloads nothing. Download the images, and name their folder with "
                    "--image-root; or choose another --path-column."
                )
            self.source.warnings.append(
                f"None of the first images of {lost.table.name} was found, such as {cell!r}. "
                "Name the folder that their paths start from with --image-root."
            )

    def _cut(self, workers: Workers, _: Location) -> list[SourcePart]:
        parts = manifest_parts(self._reader, workers)
        self._describe()
        return parts

    def _finish(self, remarks: Remarks, *_: object) -> list[SourcePart]:
        roles, source, labels = self._roles, self.source, self._reader.labels
        roles.check_splits(remarks.splits)
        for name, option in roles.awaited.items():
            if name not in roles.table.columns:
                raise roles.table.no_such_column(option, name)
        if roles.doubt and not labels:
            raise roles.doubt
        self._describe()
        if remarks.has_withheld_labels:
            source.notes.append("Every test row has the label -1, which is read as no label.")
        for split in sorted(remarks.splits - {"", *STANDARD_SPLITS}):
            near = did_you_mean(split, remarks.splits & set(STANDARD_SPLITS))
            if near and not split[-1].isdigit():
                source.warnings.append(f"Some rows are in a split of their own, {split!r}.{near}")
        if labels:
            labels.tell(remarks, source)
        return []
