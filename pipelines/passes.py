"""Writing a version's shards: once, or again by reuse where `--dedupe` changes what they hold."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.text import count
from shardmill.pipelines import gates
from shardmill.pipelines.context import Context
from shardmill.planning.reuse import Match, Stock
from shardmill.planning.schedule import Drops, make_schedule
from shardmill.storage import Lease
from shardmill.versions.attempt import Attempt
from shardmill.versions.tasks import Job, ShardPlan

if TYPE_CHECKING:
    from shardmill.health.duplicates import Duplicates

# Below this, finishing takes seconds and gives the user the whole list of rejections.
_WORTH_STOPPING_EARLY = 2000
_SECONDS_BETWEEN_POLLS = 5


@dataclass(frozen=True)
class Written:
    """The attempt whose shards are complete and have been read back."""

    attempt: Attempt
    names: list[str]
    duplicates: Duplicates


@dataclass(frozen=True)
class _Pass:
    job: Job
    names: list[str]
    validated: bool


def write_version(context: Context, stock: Stock, lease: Lease) -> Written:
    """Writes and validates every shard, and stops the crew. No pass decodes an image again."""
    from shardmill.health.duplicates import find_duplicates

    dedupe, result = context.options.gates.dedupe, context.result
    context.output.prune_attempts(lease)
    fresh: set[str] = set()  # decoded by this build; kept only where one may then be dropped

    def dropped_before(match: Match) -> bool:
        return dedupe != "off" and match.known is not None and match.known.donor is None

    def noted(matches: Iterator[Match], drops: Drops) -> Iterator[Match]:
        for match in matches:
            if dedupe != "off" and not (match.known and (match.known.donor or drops(match))):
                fresh.add(match.row.id)
            yield match

    matches = noted(
        stock.match(context.plan, checksum=context.options.run.checksum), dropped_before
    )
    by_runner = context.options.shards.sharding == "runner"
    done = _write(context, matches, dropped_before, by_runner=by_runner, validate=dedupe == "off")
    if done.validated:  # no pass follows, and the search can use TensorFlow's memory
        context.crew.stop()
    while True:
        attempt = done.job.attempt
        context.output.discard_attempts(lease, but=attempt)
        files, dropped, records = [], set[str](), 0
        for receipt in attempt.receipts():
            result.decoded += receipt.decoded
            records += receipt.shard.records
            dropped |= receipt.dropped.keys()
            files.append(attempt.index_file(receipt.shard.name))
            files += [attempt.dropped_file(receipt.shard.name)] if receipt.dropped else []
        duplicates = find_duplicates(files, dedupe)
        if duplicates.drops.keys() == dropped:
            break
        context.reporter.say(f"Rewriting without {count(len(duplicates.drops), 'duplicate')}")

        def is_copy(match: Match, ids: dict[str, str] = duplicates.drops) -> bool:
            return match.row.id in ids

        seed = context.options.splits.seed
        with closing(Stock(context.origin.pixel_recipe, seed, context.reporter)) as first_pass:
            first_pass.add_attempt(attempt)
            matches = noted(first_pass.match_all(context.plan), is_copy)
            done = _write(context, matches, is_copy, by_runner=False, validate=True)
    if not done.validated:
        _validate(context, done)
    context.crew.stop()
    if context.planned_metadata.image is not None:
        result.reused = max(0, records - result.decoded + len(fresh & dropped))
    return Written(attempt, done.names, duplicates)


def _write(
    context: Context, matches: Iterator[Match], drops: Drops, *, by_runner: bool, validate: bool
) -> _Pass:
    plan, origin = context.plan, context.origin
    attempt = Attempt.start(context.output.private, origin)
    schedule = make_schedule(
        plan, matches, (lambda match: False) if by_runner else drops, attempt, origin.compression
    )
    early = schedule.fresh > _WORTH_STOPPING_EARLY or not plan.planned
    job = Job(
        attempt=attempt,
        spec=plan.spec,
        origin=origin,
        workers=context.options.run.workers,
        reject_budget=gates.check_plan(context, attempt) if early else None,
        crew=context.crew.name,
    )

    from shardmill.pipelines import ingest

    if by_runner:
        return _Pass(job, _write_by_runner(context, job, schedule.shards), validated=False)
    expected = context.expectations if validate else None
    graph = partial(ingest.write_planned, job=job, shards=schedule.shards, expected=expected)
    _run(context, graph, attempt, len(schedule.shards))
    for shard in schedule.shards:
        receipt = attempt.receipt(shard.name)
        if receipt is None or receipt.rows != shard.rows:
            raise EnvironmentFailure(
                f"The runner finished, but {shard.name} is not complete in {attempt.folder}. "
                "Check that every worker sees the same OUTPUT, and run the same command again."
            )
    return _Pass(job, [shard.name for shard in schedule.shards], validated=validate)


def _write_by_runner(context: Context, job: Job, shards: list[ShardPlan]) -> list[str]:
    from shardmill.pipelines.ingest import write_by_runner
    from shardmill.writing.adopt import adopt_shards

    plan, wanted = context.plan, context.options.shards
    fixed = wanted.shards or wanted.shard_mb
    counts = {split: number if fixed else 0 for split, number in plan.shard_counts.items()}
    graph = partial(write_by_runner, job=job, shards=shards, sizes=plan.sizes, shard_counts=counts)
    _run(context, graph, job.attempt, len(shards))
    return adopt_shards(job)


def _validate(context: Context, done: _Pass) -> None:
    from shardmill.pipelines.ingest import validate_written

    context.reporter.say("Validating")
    graph = partial(validate_written, job=done.job, names=done.names, expected=context.expectations)
    context.runner.run(graph, context.crew, len(done.names))


def _run(context: Context, graph: Callable[[Any], object], attempt: Attempt, parts: int) -> None:
    with context.reporter.progress("Writing", context.plan.planned) as advance:
        if context.runner.is_embedded:
            context.crew.advance = advance
            context.runner.run(graph, context.crew, parts)
        else:
            with _watching(attempt, advance):
                context.runner.run(graph, context.crew, parts)


@contextmanager
def _watching(attempt: Attempt, advance: Callable[[int], None]) -> Iterator[None]:
    """Reports the progress of remote workers from the receipts that they leave."""
    over, seen = threading.Event(), set[str]()

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_POLLS):
            with suppress(OSError, EnvironmentFailure):  # the workers will report it
                for receipt in attempt.receipts(but=seen):
                    seen.add(receipt.shard.name)
                    advance(receipt.rows)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
