"""Writing a version's shards: once, or again by reuse where they must hold something else."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import count as numbers

from shardmill.health.duplicates import Copies, Scope, find_copies
from shardmill.model.errors import EnvironmentFailure
from shardmill.model.splits import split_order
from shardmill.model.text import count
from shardmill.pipelines import gates
from shardmill.pipelines.context import Context
from shardmill.planning.plan import make_plan
from shardmill.planning.reuse import EarlierWork
from shardmill.storage import Lease, Location
from shardmill.storage.sorted_runs import SortedRun
from shardmill.validation.process import VALIDATING, Written, get_ready
from shardmill.versions import layout
from shardmill.versions.work_folder import WorkFolder
from shardmill.writing.job import WriteJob
from shardmill.writing.shard import WRITING

# Below this, finishing takes seconds and gives the user the whole list of rejections.
_WORTH_STOPPING_EARLY = 2000
_SMALL_IMAGE = 10_000  # bytes


@dataclass(frozen=True)
class Finished:
    """The last pass, whose shards are complete and have been read back.

    `decoded` has the keys of the rows that any pass decoded, where `--dedupe` may drop some.
    """

    context: Context
    work: WorkFolder
    written: Written
    copies: Copies
    decoded: list[SortedRun]


def write_version(context: Context, lease: Lease) -> Finished:
    """Writes and validates every shard. No pass decodes an image again."""
    options, workers, decoded = context.options, context.workers, list[SortedRun]()
    by_runner, validate = options.shards.sharding == "runner", options.gates.dedupe == "off"
    if context.stepped:
        context.result.decoded += context.stepped.calls.examples.total()
        decoded += context.stepped.calls.keys
    if workers.in_driver:
        _ready_processes(context)
    for number in numbers():
        scratch = workers.scratch / f"pass-{number}"
        job, written = _write(context, scratch, by_runner=by_runner, validate=validate)
        context.result.decoded += sum(receipt.decoded for receipt in written.receipts)
        decoded += [run for receipt in written.receipts for run in receipt.decoded_keys]
        context.output.discard_work(lease, but=job.work)
        left_to_runner = by_runner and not options.shards.shard_mb
        measured = context if left_to_runner else _with_real_sizes(context, written)
        resized = measured.shard_counts != context.shard_counts
        if validate and not resized:  # the search can use TensorFlow's memory
            workers.pools.end_validator()
        copies = _find_copies(context, job, written)
        left_out = sum(receipt.copies_sum for receipt in written.receipts) % 2**64
        if left_out != copies.drops_sum:
            context.reporter.say(f"Rewriting without {count(copies.dropped, 'duplicate')}")
        elif resized:
            context.reporter.say("Rewriting, in as many shards as the records' real size asks for")
        else:
            break
        context, by_runner, validate = _replanned(context, job, copies), False, True
    if not validate:
        from shardmill.pipelines.graphs import validate_written

        graph, records = (
            partial(validate_written, job),
            sum(r.shard.records for r in written.receipts),
        )
        again = workers.run(VALIDATING, graph, written.receipts, records, Written)
        written.validations = again.validations
        workers.pools.end_validator()
    return Finished(context, job.work, written, copies, decoded)


def _ready_processes(context: Context) -> None:
    pools, plan = context.workers.pools, context.plan
    # Decoding many photos needs the memory of what planning has imported, and takes long anyway.
    source_bytes = sum(size.file_bytes + size.array_bytes for size in plan.sizes.values())
    to_decode = source_bytes * plan.fresh / max(plan.planned, 1)
    pools.free_general(must_end=to_decode > _SMALL_IMAGE * plan.planned)
    # A small build ends only after TensorFlow's import, so decoders must not slow that down.
    pools.leave_core_to(get_ready(pools.validator(), context.expectations))
    pools.warm_up_general()


def _write(
    context: Context, scratch: Location, *, by_runner: bool, validate: bool
) -> tuple[WriteJob, Written]:
    plan, workers, counts = context.plan, context.workers, context.shard_counts
    work = WorkFolder.start(context.output.private, context.format)
    early = plan.fresh > _WORTH_STOPPING_EARLY or not plan.planned
    budget = gates.check_plan(context, work) if early else None
    if context.stepped:
        context.stepped.keep_in(work.version_folder, workers)
    if not by_runner:
        context.earlier.unpack_shared(max(counts.values()), workers, scratch / "unpacked")
    job = WriteJob(
        work=work,
        scratch=scratch,
        spec=context.spec,
        format=context.format,
        earlier={} if by_runner else context.earlier.shards,
        reject_budget=budget,
        notes_decoded=context.options.gates.dedupe != "off",
    )
    shards = list(plan.shards(counts, context.format.compression))
    if len(shards) < workers.machines:
        context.reporter.say(
            f"With {count(len(shards), 'shard')}, not all {workers.machines} workers have work. "
            "--shards or --shard-mb makes more."
        )

    workers.runner.import_beam()
    from shardmill.pipelines import graphs

    graph = partial(graphs.write_planned, job, validate)
    if by_runner:
        fixed = context.options.shards.shards or context.options.shards.shard_mb
        wanted = {split: number if fixed else 0 for split, number in counts.items()}
        graph = partial(graphs.write_by_runner, job, validate, plan.sizes, wanted)
    written = workers.run(WRITING, graph, shards, plan.planned, Written, writes=True)
    written.receipts.sort(key=lambda r: (split_order(r.shard.split), r.shard.name))
    rows = written.ledger.rejected + sum(receipt.rows for receipt in written.receipts)
    if rows != plan.planned or not (by_runner or len(written.receipts) == len(shards)):
        raise EnvironmentFailure(
            f"The runner finished, but its receipts in {work.folder} account for {rows:,} of "
            f"{count(plan.planned, 'row')}. Check that every worker sees the same OUTPUT, and run "
            "the same command again."
        )
    return job, written


def _with_real_sizes(context: Context, written: Written) -> Context:
    sizes = {k: replace(size, stored=0, stored_bytes=0) for k, size in context.plan.sizes.items()}
    for receipt in written.receipts:
        sizes[receipt.shard.split].stored += receipt.shard.records
        sizes[receipt.shard.split].stored_bytes += receipt.record_bytes
    return replace(context, plan=replace(context.plan, sizes=sizes))


def _find_copies(context: Context, job: WriteJob, written: Written) -> Copies:
    work, options = job.work, context.options
    files = [(work.index_file(r.shard.name), r.shard.records) for r in written.receipts]
    files += [(work.dropped_file(r.shard.name), r.copies) for r in written.receipts if r.copies]
    folder, target = job.scratch / "copies", work.version_folder / layout.DUPLICATES
    dedupe, seed = options.gates.dedupe, options.splits.seed
    rows: Counter[str] = Counter()
    for receipt in written.receipts:
        rows[receipt.shard.split] += receipt.shard.records + receipt.copies
    similar = Scope.of(options.gates.similar, rows) if context.format.image_key else None
    if len(rows) == 1 and not similar and (dedupe == "similar" or options.gates.fail_on_similar):
        context.reporter.warn("With one split, similar images are sought only with --similar all.")
    copies = find_copies(files, dedupe, seed, context.workers, folder, target, similar)
    if not copies.is_settled:
        context.reporter.warn(
            "--dedupe similar still found more in its last search, so some similar images may "
            "be stored. If they are frames of one video, keep it in one split with --group-by."
        )
    return copies


def _replanned(context: Context, job: WriteJob, copies: Copies) -> Context:
    """Plans the same rows again, joined with the shards that this build has just written."""
    earlier, workers = EarlierWork(), context.workers
    earlier.add_work(job.work, context.format)
    earlier.sort(context.options.splits.seed, workers, job.scratch / "index")
    folder = job.scratch / "planned"
    plan = make_plan(
        context.survey, context.decided, earlier, workers, folder, copies.drops, context.excluded
    )
    return replace(context, earlier=earlier, plan=plan)
