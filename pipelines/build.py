"""A build from start to finish. Beam is imported only once there is something to write."""

from __future__ import annotations

import glob
import os
from contextlib import ExitStack, closing

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.model.results import BuildResult
from shardmill.options import BuildOptions
from shardmill.pipelines import gates
from shardmill.pipelines.assemble import assemble, finish
from shardmill.pipelines.context import Context
from shardmill.pipelines.estimate import estimate
from shardmill.pipelines.passes import write_version
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.unchanged import is_unchanged
from shardmill.planning.plan import make_plan
from shardmill.planning.reuse import Stock
from shardmill.processes.crew import new_crew
from shardmill.sources import open_source
from shardmill.storage import Lease
from shardmill.storage.secrets import without_secrets
from shardmill.versions.output import Output
from shardmill.versions.publish import publish, settle
from shardmill.versions.tidy import tidy
from shardmill.versions.version import Version


def run_build(
    source: object,
    output: Output,
    options: BuildOptions,
    runner: Runner,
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
    opened = open_source(source, options.source, exclude=output.folder)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    described = {"format": opened.format, "path": without_secrets(name)}
    reporter.say(f"Source: {described['path']} ({opened.format})")
    for what, value in opened.detected.items():
        reporter.say(f"  {what}: {value}")

    with ExitStack() as stack:
        lease = None if options.run.dry_run else stack.enter_context(output.locked())
        crew = stack.enter_context(new_crew(options.run.workers))
        if lease is not None:
            settle(output, lease)
        previous = output.last_version()
        if lease is not None and previous is None and runner.is_embedded:
            crew.checker.warm_up()
        plan = stack.enter_context(closing(make_plan(opened, options, previous, reporter)))
        result.rows, result.rejected = plan.rows, plan.ledger.rejected
        result.rejections = dict(plan.ledger.rejections)
        context = Context(
            options=options,
            source=described,
            task=opened.task,
            plan=plan,
            output=output,
            previous=previous,
            preprocessing=preprocessing,
            runner=runner,
            crew=crew,
            reporter=reporter,
            result=result,
        )
        stock = stack.enter_context(closing(_earlier_work(context)))
        if lease is None:
            result.estimate = estimate(context, stock)
            result.status = "dry-run"
        else:
            _build(context, stock, lease)


def _build(context: Context, stock: Stock, lease: Lease) -> None:
    result, previous = context.result, context.previous
    if previous is not None and is_unchanged(context, stock):
        _count(result, previous)
        gates.check_unchanged(context, previous)
        version, result.status = previous, "unchanged"
        result.reused = previous.metadata.written if previous.metadata.image else 0
    else:
        if context.runner.is_embedded:
            context.crew.checker.warm_up()
        if context.preprocessing:
            from shardmill.pipelines.tf_transform import check_preprocessing

            check_preprocessing(context.options.transform, context.planned_metadata)
        written = write_version(context, stock, lease)
        staged = assemble(context, written)
        _count(result, staged)
        result.changes = staged.metadata.changes
        gates.check_version(context, staged)
        version = publish(finish(context, staged), context.output, lease)
        result.status, result.published = "ok", True
    result.path, result.version = str(version.folder), version.folder.name
    tidy(context.output, lease, context.options.run.keep, context.reporter)


def _preprocessing_fingerprint(options: BuildOptions) -> str:
    if not options.transform.wanted:
        return ""
    from shardmill.pipelines.tf_transform import fingerprint

    return fingerprint(options.transform)


def _earlier_work(context: Context) -> Stock:
    """Returns what can be reused. With `--full`, that is only an interrupted `--full` build."""
    options = context.options
    stock = Stock(context.origin.pixel_recipe, options.splits.seed, context.reporter)
    if context.previous is not None and not options.run.full:
        stock.add_version(context.previous)
    for attempt in context.output.attempts():
        stock.add_attempt(attempt, only_full=options.run.full)
    return stock


def _count(result: BuildResult, version: Version) -> None:
    metadata = version.metadata
    result.rows, result.written, result.rejected = (
        metadata.rows,
        metadata.written,
        metadata.rejected,
    )
    result.splits, result.rejections = metadata.splits, metadata.rejections
    result.duplicates = metadata.duplicates
