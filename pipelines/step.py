"""The stages of `--step`, between reading and planning.

The source's rows are planned as they are, the step is called on those that it has no outcome for,
and its examples are then a source of their own, whose images are all in earlier records.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from shardmill.imaging.recipe import pixel_recipe
from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.options.choice import ChoiceOptions
from shardmill.options.step import GivenFunction
from shardmill.pipelines.workers import BeamWorkers
from shardmill.planning.decisions import Decisions, decide, report_decisions
from shardmill.planning.exclusions import ChoiceCounts
from shardmill.planning.plan import Plan, make_plan
from shardmill.planning.read import Survey
from shardmill.planning.reuse import EarlierWork
from shardmill.processes.shuffle import narrowed, ranges_of, rows_in
from shardmill.records.features import Schema
from shardmill.sources import OpenedSource
from shardmill.sources.several import SeveralSources
from shardmill.stepping import collect
from shardmill.stepping.collect import Collected, CollectJob, collect_examples
from shardmill.stepping.job import SentJob, StepJob
from shardmill.stepping.match import Matched, MatchJob, match_rows
from shardmill.stepping.outcomes import COLUMNS, keep_outcomes, outcome_files
from shardmill.stepping.process import remake
from shardmill.stepping.run import CallJob, Calls, run_step, shard_format
from shardmill.storage import Location
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, stream_run
from shardmill.user_code.base import UserCode
from shardmill.user_code.file import UserFunction
from shardmill.user_code.packed import PackedFunction
from shardmill.versions.metadata import Metadata
from shardmill.versions.past import Past
from shardmill.versions.sorted_index import IndexFile, sort_index
from shardmill.versions.work_folder import WorkFolder

_FLAG = "--step"
_TRIAL_ROWS, _DRY_RUN_ROWS = 3, 50
# A part starts a process and loads the user's code, and is lost if the build is interrupted.
_PART_ROWS, _PART_BYTES = 5000, 256 << 20


@dataclass(frozen=True)
class Stepped:
    """A step's examples, as a `source` with its `survey` and what is `decided` of it.

    Attributes:
        calls: What this build has called the step on.
        waiting: How many rows needed a call. A dry run leaves most of them.
        unpublished: How many rows have an outcome that the last version lacks.
        unlisted: The work folder of a dry run, which does not lie in the OUTPUT.
        choices: What was left out before the step, or by it.
    """

    source: OpenedSource
    survey: Survey
    decided: Decisions
    sent: SentJob
    outcomes: list[SortedRun]
    size: int
    calls: Calls
    waiting: int
    unpublished: int
    unlisted: list[WorkFolder]
    choices: ChoiceCounts

    @property
    def remake(self) -> partial[list[Any]]:
        return partial(remake, self.sent)

    def keep_in(self, folder: Location, workers: BeamWorkers) -> None:
        """Writes every row's outcome into a version's folder."""
        keep_outcomes(self.outcomes, self.size, self.sent.load().recipe, folder, workers)


def find_step(options: BuildOptions) -> UserCode:
    """Runs none of the user's code. Raises `UsageError` if it is not there, or cannot be used."""
    if options.source.no_image:
        raise UsageError("--step is called for each image, and --no-image reads none. Drop one.")
    if options.shards.sharding == "runner":
        raise UsageError("--step needs planned shards. Drop --sharding runner.")
    if isinstance(given := options.step.step, GivenFunction):
        return PackedFunction.of(_FLAG, given.strip("<>"), given.function)
    return UserFunction.find(_FLAG, str(given))


@dataclass(frozen=True)
class StepStages:
    """What the stages of one build's step share."""

    options: BuildOptions
    past: Past
    excluded: list[SortedRun]
    purged: Location | None
    workers: BeamWorkers

    @property
    def folder(self) -> Location:
        return self.workers.scratch / "step"

    def apply(
        self, code: UserCode, source: OpenedSource, survey: Survey, stack: ExitStack
    ) -> Stepped:
        """Its examples can be made again until `stack` closes."""
        options, workers = self.options, self.workers
        if source.has_instances or source.keypoints:
            raise UsageError(
                "--step cannot move instance masks or keypoints. Pass --task detect to give it "
                "the boxes alone."
            )
        before, plan = self._plan(source, survey)
        spec, seed = before.spec(plan.varying_columns), options.splits.seed
        job = StepJob(code, spec, pixel_recipe(spec.image), plan.all_runs, seed)
        sent: SentJob = job
        if workers.are_on_this_machine:
            sent = job.save(stack.enter_context(scratch_folder()))
        matched = self._match(job)
        waiting, calls, unlisted = rows_in(matched.waiting), Calls(), []
        if waiting:
            place = self.folder if options.run.dry_run else self.past.output.private
            work = WorkFolder.start(place, shard_format(job.pixel_recipe, full=options.run.full))
            calls, unlisted = self._call(sent, matched, work), [work] * options.run.dry_run
        outcomes = narrowed(matched.outcomes + calls.outcomes, workers, self.folder / "merged")
        collected = self._collect(job, outcomes)
        plan.choices.rows["step"] = collected.left_out
        examples = collected.survey
        examples.splits = survey.splits
        examples.ledger = examples.ledger.plus(plan.ledger, calls.ledger)
        after = _as_source(source, before, collected, code)
        return Stepped(
            source=after,
            survey=examples,
            decided=self._decide(after, collected, before),
            sent=sent,
            outcomes=outcomes,
            size=matched.size + calls.size,
            calls=calls,
            waiting=waiting,
            unpublished=matched.unpublished + rows_in(calls.outcomes),
            unlisted=unlisted,
            choices=plan.choices,
        )

    def _plan(self, source: OpenedSource, survey: Survey) -> tuple[Decisions, Plan]:
        """Plans the source's rows. Class ids and features' names are left for the examples."""
        options, workers, previous = self.options, self.workers, self.past.for_deciding()
        own = replace(
            options,
            splits=replace(options.splits, labels=None),
            shards=replace(options.shards, rename=()),
        )
        if options.splits.labels is not None:
            source = replace(source, label_type=source.label_type or "class")
        if previous is not None:  # of which only the splits carry on here
            splits = Metadata(Schema(()), options=previous.metadata.options)
            previous = replace(previous, metadata=splits)
        quiet = Reporter(quiet=True)
        quiet.warnings = workers.reporter.warnings
        decided = decide(source, survey, own, previous, workers, self.folder, quiet, self.excluded)
        decided = replace(decided, purged=self.purged)
        plan = make_plan(
            survey, decided, EarlierWork(), workers, self.folder / "planned", None, self.excluded
        )
        report_decisions(source, survey, decided, plan.varying_columns, workers, self.folder, quiet)
        return decided, plan

    def _match(self, job: StepJob) -> Matched:
        """Outcomes count where their images do: see `build._earlier_work`."""
        run, previous, workers = self.options.run, self.past.previous, self.workers
        files = []
        if previous and not run.full and previous.metadata.has_pixels_of(job.spec.image):
            files = outcome_files(previous.folder, job.recipe)
            if not files and outcome_files(previous.folder):
                workers.reporter.say(
                    f"The step or a limit on images differs from that of {previous.folder.name}, "
                    "so every image is decoded again."
                )
        published, rows = len(files), rows_in(job.rows)
        for work in self.past.output.work_folders():
            if (format := work.format()) and (format.full or not run.full):
                files += outcome_files(work.version_folder, job.recipe)
        numbered = [IndexFile(n, file, rows // len(files)) for n, file in enumerate(files)]
        index = sort_index(numbered, COLUMNS, job.seed, workers, self.folder / "earlier")
        for number in sorted(n for n in index.faults if n < published):
            workers.reporter.warn(f"{files[number]} is damaged, so the step is called again.")
        match = MatchJob(
            job.rows, job.spec, index.runs, published, run.checksum, self.folder / "matched"
        )
        ranges = ranges_of(job.rows + index.runs, workers)
        return workers.map("Finding the step's rows", partial(match_rows, match), ranges, rows)

    def _call(self, sent: SentJob, matched: Matched, work: WorkFolder) -> Calls:
        """Tries the first rows on this machine, and then gives the others to the workers."""
        workers, waiting, dry_run = self.workers, matched.waiting, self.options.run.dry_run
        first = _first_keys(waiting, _DRY_RUN_ROWS if dry_run else _TRIAL_ROWS)
        rows = rows_in(waiting)
        others = max(
            min(2 * workers.count, math.ceil(rows / 8)),
            math.ceil(rows / _PART_ROWS),
            math.ceil(matched.waiting_bytes / _PART_BYTES),
            len(ranges_of(waiting, workers)),
        )
        trial, *parts = enumerate([first, *KeyRange(first.stop).cut(others)])
        call = partial(run_step, CallJob(sent, waiting, others + 1, work, self.folder / "calls"))
        calls = workers.here("Trying the step", call, [trial], None)
        if calls.rows < rows and not dry_run:
            calls.merge(workers.map("Running the step", call, parts, rows - calls.rows))
        return calls

    def _collect(self, job: StepJob, outcomes: list[SortedRun]) -> Collected:
        workers, folder = self.workers, self.folder / "examples"
        function = partial(collect_examples, CollectJob(job.rows, outcomes, self.options, folder))
        ranges = ranges_of(job.rows + outcomes, workers)
        collected = workers.map("Listing the examples", function, ranges, rows_in(outcomes))
        collected.survey.runs = narrowed(collected.survey.runs, workers, folder / "merged")
        return collected

    def _decide(self, source: OpenedSource, collected: Collected, before: Decisions) -> Decisions:
        """Rows have been chosen, split and compared with their files, so examples are not."""
        options, workers = self.options, self.workers
        multi_label = before.multi_label or collect.SEVERAL_LABELS in collected.having
        own = replace(
            options,
            source=replace(options.source, multi_label=multi_label, group_by=None),
            splits=replace(options.splits, split=None, stratify=False),
            choice=ChoiceOptions(),
            run=replace(options.run, checksum=False),
        )
        survey, last, so_far = collected.survey, self.past.for_deciding(), self.past.given
        decided = decide(
            source, survey, own, last, workers, self.folder, workers.reporter, (), so_far
        )
        splitter = replace(decided.splitter, assignments=before.splitter.assignments)
        return replace(decided, image=before.image, splitter=splitter, purged=self.purged)


def _first_keys(runs: list[SortedRun], rows: int) -> KeyRange:
    """Returns the range from 0 that holds so many rows, or all."""
    lowest = sorted(runs, key=lambda run: run.first)[:rows]
    streams = ((k for b in stream_run(r, KeyRange()) for k in b[KEY].to_pylist()) for r in lowest)
    keys = sorted(key for stream in streams for key in islice(stream, rows))
    return KeyRange(0, keys[:rows][-1] + 1)


def _as_source(
    source: OpenedSource, before: Decisions, collected: Collected, code: UserCode
) -> OpenedSource:
    """The examples decide the task. The source's class ids stay, where they cover them."""
    having = collected.having
    if collect.BOXES in having and collect.LABELS in having:
        raise code.error(
            f"returned boxes for {having[collect.BOXES][0]!r} and labels for "
            f"{having[collect.LABELS][0]!r}. A dataset holds one or the other: set the other to []."
        )
    negatives = source.has_boxes and having.keys().isdisjoint({collect.LABELS, collect.MASKS})
    after = replace(
        source,
        has_boxes=collect.BOXES in having or negatives,
        has_masks=collect.MASKS in having,
        row_for_each_box=False,
        label_type="float" if collect.TARGETS in having else "class",
    )
    if isinstance(after, SeveralSources):  # the examples are read as one
        after.members = []
    after.classes = before.own_ids
    known = after.classes.ids if after.classes else {}
    if after.task != source.task or not collected.survey.labels.names <= known.keys():
        after.classes = None
    return after
