"""A build, as its stages in order. Beam is imported only once a stage needs it."""

from __future__ import annotations

import glob
from contextlib import ExitStack
from dataclasses import replace

from shardmill.imaging.recipe import pixel_recipe
from shardmill.model.errors import NotShared, UsageError
from shardmill.model.progress import Reporter
from shardmill.model.results import BuildResult
from shardmill.options import BuildOptions, ImageOptions
from shardmill.pipelines import gates
from shardmill.pipelines.context import Context
from shardmill.pipelines.estimate import estimate
from shardmill.pipelines.locked import start_work
from shardmill.pipelines.purge import finish_purge
from shardmill.pipelines.reading import describe, open_for, paths_read
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.unchanged import is_unchanged
from shardmill.pipelines.workers import BeamWorkers
from shardmill.planning.decisions import decide, report_decisions
from shardmill.planning.exclusions import read_exclusions, report_left_out
from shardmill.planning.plan import make_plan
from shardmill.planning.read import Survey, read_source
from shardmill.planning.reuse import EarlierWork
from shardmill.processes.pools import PoolsKey
from shardmill.processes.shuffle import PART_ROWS
from shardmill.sources import OpenedSource
from shardmill.storage import Lease, Location, locate
from shardmill.versions.ledger import most_common
from shardmill.versions.output import Output
from shardmill.versions.past import recall
from shardmill.versions.publish import publish
from shardmill.versions.purging.later_builds import share_purged, without_purged
from shardmill.versions.tidy import tidy
from shardmill.versions.version import Version
from shardmill.versions.work_folder import WorkFolder


def run_build(
    source: object,
    output: Output,
    options: BuildOptions,
    runner: Runner,
    key: PoolsKey,
    reporter: Reporter,
    result: BuildResult,
) -> None:
    """Builds, filling in `result` as it goes, so that a failure leaves what was counted."""
    output.check()
    if options.shards.sharding == "runner" and glob.has_magic(output.folder.path):
        raise UsageError(
            f"With --sharding runner, Beam takes the *, ? or [ in {output.folder} for a pattern. "
            "Give an OUTPUT without them, or leave out --sharding runner."
        )
    runner.check(options, source, output.folder, reporter)
    preprocessing = _preprocessing_fingerprint(options)
    if options.step.step:
        from shardmill.pipelines.step import StepStages, find_step

        step = find_step(options)
    opened = open_for(source, output, options)
    reporter.say(f"Source: {describe(source, opened)['path']} ({opened.format})")
    for what, value in opened.detected.items():
        reporter.say(f"  {what}: {value}")

    with ExitStack() as stack:
        lease, workers = start_work(
            output, runner, key, reporter, stack, dry_run=options.run.dry_run
        )
        scratch = workers.scratch
        if lease is not None:
            finish_purge(output, lease, workers)
        past = recall(output, lease, reporter)
        previous = past.previous
        if workers.in_driver:
            _start_processes(workers, previous, writes=lease is not None)

        excluded = read_exclusions(options, scratch / "excluded")
        opened, survey = _read(source, opened, output, options, workers)
        purged = share_purged(output, scratch)
        survey.ledger = without_purged(survey.ledger, purged, workers, scratch / "unpurged")
        described = describe(source, opened)
        if options.step.step:
            stepped = StepStages(options, past, excluded, purged, workers).apply(
                step, opened, survey, stack
            )
            opened, survey, decided = stepped.source, stepped.survey, stepped.decided
        else:
            stepped, basis = None, past.for_deciding()
            decided = decide(
                opened, survey, options, basis, workers, scratch, reporter, excluded, past.given
            )
            decided = replace(decided, purged=purged)
        works = output.work_folders() + (stepped.unlisted if stepped else [])
        earlier = _earlier_work(works, previous, decided.image, options, workers)
        plan = make_plan(survey, decided, earlier, workers, scratch / "planned", None, excluded)
        if stepped:
            plan.unpublished += stepped.unpublished
            plan.choices.merge(stepped.choices)
        report_left_out(plan.choices, excluded, plan.ledger, reporter)
        report_decisions(opened, survey, decided, plan.varying_columns, workers, scratch, reporter)
        for index in earlier.damaged:
            reporter.warn(f"{index} is missing or damaged, so its images are not reused.")
        result.rows, result.rejected = plan.rows, plan.ledger.rejected
        result.rejections = most_common(plan.ledger.rejections)
        result.excluded = plan.choices.by_cause(plan.ledger)
        context = Context(
            options=options,
            source=described,
            task=opened.task,
            survey=survey,
            decided=decided,
            earlier=earlier,
            excluded=excluded,
            plan=plan,
            output=output,
            previous=previous,
            preprocessing=preprocessing,
            workers=workers,
            reporter=reporter,
            result=result,
            stepped=stepped,
        )
        if lease is None:
            result.estimate = estimate(context)
            if stepped:
                from shardmill.pipelines.step_estimate import add_other_rows

                add_other_rows(result.estimate, context, stepped)
            result.status = "dry-run"
        else:
            _build(context, lease)


def _start_processes(workers: BeamWorkers, previous: Version | None, *, writes: bool) -> None:
    """Starts those that will be needed, as far as the last version tells."""
    if previous is None:
        if writes:
            workers.pools.validator().warm_up()
        return
    workers.spares_beam = previous.metadata.rows < PART_ROWS
    if previous.metadata.rows >= workers.fewest_rows:
        workers.pools.general().warm_up()


def _build(context: Context, lease: Lease) -> None:
    result, previous = context.result, context.previous
    if previous is not None and is_unchanged(context):
        _count(result, previous)
        gates.check_unchanged(context, previous)
        version, result.status = previous, "unchanged"
        result.reused = previous.metadata.written if previous.metadata.image else 0
    else:
        from shardmill.pipelines.assemble import assemble, finish
        from shardmill.pipelines.write import write_version

        if context.preprocessing:
            from shardmill.pipelines.tf_transform import check_preprocessing

            check_preprocessing(context.options.transform, context.planned_metadata)
        finished = write_version(context, lease)
        staged, changes = assemble(finished)
        _count(result, staged)
        result.changes = staged.metadata.changes
        gates.check_version(context, staged, changes)
        version = publish(finish(context, staged), context.output, lease, context.workers)
        result.status, result.published = "ok", True
    result.path, result.version = str(version.folder), version.folder.name
    tidy(context.output, lease, context.options.run.keep, context.reporter)


def _read(
    source: object,
    opened: OpenedSource,
    output: Output,
    options: BuildOptions,
    workers: BeamWorkers,
) -> tuple[OpenedSource, Survey]:
    """Reads the source on the runner or, if its workers do not see the same files, here."""
    folder = workers.scratch / "source"
    if workers.runner.is_embedded or not (given := paths_read(source, options)):
        return opened, read_source(opened, options, workers, folder)
    workers.paths = {name: _existing(locate(path)) for name, path in given.items()}
    try:
        survey = read_source(opened, options, workers, folder)
        if not any(locate(path).is_file() for path in survey.missing):
            return opened, survey
    except NotShared:
        pass
    finally:
        workers.paths = {}
    workers.reporter.say("The workers do not see all of the source, so this machine reads it.")
    opened, here = open_for(source, output, options), Runner([])
    return opened, read_source(opened, options, replace(workers, runner=here), folder / "again")


def _existing(path: Location) -> Location:
    """Returns the path, or the folder in which its pattern begins."""
    while not (path.is_file() or path.is_dir() or path.parent == path):
        path = path.parent
    return path


def _preprocessing_fingerprint(options: BuildOptions) -> str:
    if not options.transform.wanted:
        return ""
    from shardmill.pipelines.tf_transform import fingerprint

    return fingerprint(options.transform)


def _earlier_work(
    works: list[WorkFolder],
    previous: Version | None,
    image: ImageOptions,
    options: BuildOptions,
    workers: BeamWorkers,
) -> EarlierWork:
    """Returns what can be reused. With `--full`, that is only an interrupted `--full` build."""
    earlier, full = EarlierWork(), options.run.full
    if previous is not None and not full:
        if previous.metadata.has_pixels_of(image):
            earlier.add_version(previous)
        else:
            workers.reporter.say(
                f"Image options or libraries differ from those of {previous.metadata.version}, or "
                "Shardmill's own pixels do, so every image is decoded again."
            )
    for work in works:
        if (
            (format := work.format())
            and format.pixel_recipe == pixel_recipe(image)
            and (format.full or not full)
        ):
            earlier.add_work(work, format)
    earlier.sort(options.splits.seed, workers, workers.scratch / "index")
    return earlier


def _count(result: BuildResult, version: Version) -> None:
    metadata = version.metadata
    result.rows, result.written, result.rejected = (
        metadata.rows,
        metadata.written,
        metadata.rejected,
    )
    result.splits, result.rejections = metadata.splits, metadata.rejections
    result.excluded = metadata.excluded
    result.duplicates, result.quality = metadata.duplicates, metadata.quality
