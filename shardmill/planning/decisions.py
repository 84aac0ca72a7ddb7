"""What depends on all rows, settled from their survey: the classes, the columns and the splits."""

from __future__ import annotations

from dataclasses import dataclass

from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.model.progress import Reporter
from shardmill.model.text import count, did_you_mean, listing
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.classes import Classes, choose_classes, label_kind
from shardmill.planning.label_file import given_labels
from shardmill.planning.read import Survey
from shardmill.planning.splitter import (
    GROUPS_NAMED,
    Splitter,
    find_straddling_groups,
    make_splitter,
)
from shardmill.processes.workers import Workers
from shardmill.records.features import LabelKind, make_schema
from shardmill.records.planned import RecordSpec
from shardmill.sources.base import OpenedSource
from shardmill.sources.tables.columns import ColumnTypes
from shardmill.storage import Location
from shardmill.versions.version import Version

_MOST_SUGGESTIONS = 100


@dataclass(frozen=True)
class Decisions:
    """All that planning a range must know of the source as a whole.

    Attributes:
        suggestions: What to add to the rejection of each label that is no class.
        image: The image options, with this source's defaults.
    """

    options: BuildOptions
    kind: LabelKind
    classes: Classes
    suggestions: dict[str, str]
    labelled_splits: set[str]
    columns: ColumnTypes
    splitter: Splitter
    image: ImageOptions
    has_images: bool
    has_boxes: bool
    has_masks: bool
    has_instances: bool
    keypoints: Keypoints | None
    row_for_each_box: bool
    purged: Location | None = None  # the file of the hashes of ids that were purged

    def spec(self, varying_columns: set[str]) -> RecordSpec:
        schema = make_schema(
            image=self.has_images,
            label=self.kind,
            boxes=self.has_boxes,
            masks=self.has_masks,
            instances=self.has_instances,
            keypoints=self.keypoints is not None,
            columns={k: kind for k, kind in self.columns.types.items() if k not in varying_columns},
        )
        renamed = schema.renamed(self.options.shards.rename)
        return RecordSpec(renamed, self.image, len(self.classes.label_map.names), self.keypoints)


def decide(
    source: OpenedSource,
    survey: Survey,
    options: BuildOptions,
    previous: Version | None,
    workers: Workers,
    folder: Location,
    reporter: Reporter,
) -> Decisions:
    """Class ids and stratified splits carry on from the `previous` version."""
    last = previous.metadata if previous else None
    given = given_labels(options.splits.labels, options.source.text_encoding)
    if given is not None and source.label_type is None:
        source.label_type = "class"
    kind = label_kind(source, survey.labels, multi_label=options.source.multi_label, previous=last)
    names = survey.labels.names | survey.labels.fractions
    if kind == "float":
        if options.splits.stratify:
            raise UsageError(
                "--stratify needs classes, and the labels are a regression target. Drop it, or "
                "pass --column-type COLUMN=bytes if every value is a class."
            )
        names, last = set(), None
    classes = choose_classes(names, source, given, last, reporter)
    ids = classes.label_map.ids
    unknown = sorted(names - ids.keys())[:_MOST_SUGGESTIONS]
    annotated = source.has_boxes or source.has_masks
    return Decisions(
        options=options,
        kind=kind,
        classes=classes,
        suggestions={label: did_you_mean(label, ids) for label in unknown},
        labelled_splits=survey.labelled_splits,
        columns=ColumnTypes(survey.columns, options.source),
        splitter=make_splitter(survey, options, previous, workers, folder / "splits"),
        image=options.image.resolved(annotated=annotated, arrays=source.arrays),
        has_images=source.has_images,
        has_boxes=source.has_boxes,
        has_masks=source.has_masks,
        has_instances=source.has_instances,
        keypoints=source.keypoints,
        row_for_each_box=source.row_for_each_box,
    )


def report_decisions(
    source: OpenedSource,
    survey: Survey,
    decided: Decisions,
    varying_columns: set[str],
    workers: Workers,
    folder: Location,
    reporter: Reporter,
) -> None:
    say, warn, options = reporter.say, reporter.warn, decided.options
    if decided.kind == "float":
        say("Label: a regression target (float)")
    elif ids := decided.classes.label_map.ids:
        say(f"Classes ({len(ids):,}): {listing(ids, 12)}")
    if points := decided.keypoints:
        say(f"Keypoints ({len(points.names):,}): {listing(points.names, 12)}")
        if points.mirrored is None:
            say("Nothing says which points trade places in a flip. --swap-points would.")
    if columns := decided.spec(varying_columns).schema.columns:
        say(f"Other columns: {listing((f'{c.key} ({c.dtype})' for c in columns), 12)}")
    renamed = dict(options.shards.rename).values()
    for column in columns:
        if column.key != column.name and column.key not in renamed:
            taker = "a standard feature" if column.name.startswith("image/") else "load"
            say(f"The column {column.name!r} is stored as {column.key!r}: {taker} has its name.")
    for note in [*source.notes, *decided.columns.notes]:
        say(note)
    for warning in [*source.warnings, *decided.columns.warnings]:
        warn(warning)
    if varying := varying_columns & decided.columns.types.keys():
        warn(f"Not stored, as the rows of one image disagree on it: {listing(sorted(varying))}.")
    if (groups := find_straddling_groups(survey, options, workers, folder / "groups")).count:
        warn(
            f"The source itself puts {count(groups.count, 'group')} in several splits: "
            f"{listing(groups.names, GROUPS_NAMED, groups.count)}. --group-by only divides its "
            "train split."
        )
    if options.splits.split and not survey.has_train:
        warn("--split divides the source's train split, and this source has none.")
    if options.source.group_by and not options.splits.split:
        warn("Without --split, --group-by only decides the folds of `load`.")
