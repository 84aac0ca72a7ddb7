"""What depends on all rows, settled from their survey: the classes, the columns and the splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardmill.model.condition import Condition
from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.model.labels import LabelMap
from shardmill.model.progress import Reporter
from shardmill.model.text import count, did_you_mean, listing
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.chooser import Chooser
from shardmill.planning.choosing import check_choice, settle_choice
from shardmill.planning.class_limit import LimitJob
from shardmill.planning.classes import Classes, choose_classes, label_kind
from shardmill.planning.label_file import given_labels
from shardmill.planning.read import Survey
from shardmill.planning.relabelling import ChosenLabels, choose_labels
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
from shardmill.sources.records.defaults import OWN
from shardmill.sources.several import members_of
from shardmill.sources.tables.columns import ColumnTypes
from shardmill.sources.tables.merged_columns import MergedColumnTypes
from shardmill.storage import Location
from shardmill.storage.sorted_runs import SortedRun
from shardmill.versions.past import Given
from shardmill.versions.version import Version

_MOST_SUGGESTIONS = 100


@dataclass(frozen=True)
class Decisions:
    """All that planning a range must know of the source as a whole.

    Attributes:
        own_ids: The source's own classes and ids, where the choice of labels leaves them whole.
        suggestions: What to add to the rejection of each label that is no class.
        image: The image options, with this source's defaults.
        purged: The file of the hashes of ids that were purged.
    """

    options: BuildOptions
    kind: LabelKind
    classes: Classes
    own_ids: LabelMap | None
    suggestions: dict[str, str]
    labelled_splits: set[str]
    columns: ColumnTypes
    chooser: Chooser
    splitter: Splitter
    image: ImageOptions
    has_images: bool
    has_boxes: bool
    has_masks: bool
    has_instances: bool
    keypoints: Keypoints | None
    row_for_each_box: bool
    multi_label: bool
    purged: Location | None = None

    @property
    def is_grouped(self) -> bool:
        return self.splitter.is_grouped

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
    excluded: Sequence[SortedRun] = (),
    so_far: Given | None = None,
) -> Decisions:
    """Class ids and stratified splits carry on from the `previous` version.

    A class that it lacks takes no id that has been given out `so_far`.
    """
    last, members = previous.metadata if previous else None, members_of(source)
    given = given_labels(options.splits.labels, options.source.text_encoding)
    if given is not None and source.label_type is None:
        source.label_type = "class"
    labels = choose_labels(source, survey, options, given, last, reporter)
    multi_label = any(own.multi_label for own in [m.options for m in members] or [options.source])
    kind = label_kind(source, labels.seen, multi_label=multi_label, previous=last)
    names = labels.seen.names | labels.seen.fractions
    if kind == "float":
        _refuse_class_options(options, labels)
        names, last = set(), None
    declared = labels.declared if labels.own_ids is None and given is None else set()
    source = replace(source, classes=labels.own_ids)
    wanted = {*names, *declared, *(labels.own_ids.ids if labels.own_ids else ())}
    if last and so_far and not wanted <= last.label_map.ids.keys():
        last = replace(last, classes=so_far.with_earlier(last.label_map).names)
    classes = choose_classes(names | declared, source, given, last, reporter)
    ids = classes.label_map.ids
    unknown = sorted(names - ids.keys())[:_MOST_SUGGESTIONS]
    columns = _column_types(source, survey, options)
    splitter = make_splitter(source, options)
    chooser = Chooser(
        options=options,
        relabelling=labels.relabelling,
        condition=Condition(options.choice.where) if options.choice.where else None,
        columns=columns,
        has_many_labels=source.has_boxes or multi_label,
        labelled_splits=survey.labelled_splits,
        aliases=classes.aliases,
        classes=names & {*ids, *classes.aliases},
    )
    check_choice(chooser, splitter, survey, None if kind == "float" else {*names, *ids}, reporter)
    job = LimitJob(chooser, splitter, survey.runs, excluded, folder / "limits")
    chooser, splitter = settle_choice(job, survey, previous, workers, folder / "splits")
    annotated = source.has_boxes or source.has_masks
    return Decisions(
        options=options,
        kind=kind,
        classes=classes,
        own_ids=labels.own_ids,
        suggestions={label: did_you_mean(label, ids) for label in unknown},
        labelled_splits=survey.labelled_splits,
        columns=columns,
        chooser=chooser,
        splitter=splitter,
        image=options.image.resolved(annotated=annotated, arrays=source.arrays),
        has_images=source.has_images,
        has_boxes=source.has_boxes,
        has_masks=source.has_masks,
        has_instances=source.has_instances,
        keypoints=source.keypoints,
        row_for_each_box=source.row_for_each_box,
        multi_label=multi_label,
    )


def _refuse_class_options(options: BuildOptions, labels: ChosenLabels) -> None:
    asked = ["--stratify"] * options.splits.stratify + labels.names_numbers
    asked += ["--max-per-class"] * bool(options.choice.max_per_class)
    if asked:
        instead = ", choose rows as in --where 'label > 0'," * (asked[0] != "--stratify") or ","
        raise UsageError(
            f"{asked[0]} needs classes, and the labels are a regression target. Drop it{instead} "
            "or pass --column-type COLUMN=bytes if every value is a class."
        )


def _column_types(source: OpenedSource, survey: Survey, options: BuildOptions) -> ColumnTypes:
    own = {m.name: (survey.of_sources[m.name].columns, m.options) for m in members_of(source)}
    return MergedColumnTypes(own) if own else ColumnTypes(survey.columns, options.source)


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
    groups = find_straddling_groups(survey, decided.splitter, workers, folder / "groups")
    if groups.count:
        warn(
            f"The source itself puts {count(groups.count, 'group')} in several splits: "
            f"{listing(groups.names, GROUPS_NAMED, groups.count)}. --group-by only divides its "
            "train split."
        )

    def is_divided(name: str) -> bool:
        return survey.of_sources[name].has_train and name not in decided.splitter.fixed

    if options.splits.split and not survey.has_train:
        warn("--split divides the source's train split, and this source has none.")
    elif options.splits.split and survey.of_sources and not any(map(is_divided, survey.of_sources)):
        warn("--split divides no source that was given a split. Give one of them none.")
    has_use = options.splits.split or options.choice.goes_by_groups
    if decided.is_grouped and not (has_use or source.format == OWN):  # which hands it on
        warn("Without --split, --group-by only decides the folds of `load`.")
