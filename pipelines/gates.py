"""The checks that keep a bad night from being published. Each says how to accept the change."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import islice

from shardmill.model.errors import DataError
from shardmill.model.rejections import Reason, explain
from shardmill.model.text import count, listing
from shardmill.options import GateOptions
from shardmill.pipelines.context import Context
from shardmill.versions import layout
from shardmill.versions.diff import NEWLY_REJECTED, Changes, class_totals, drift
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version
from shardmill.versions.work_folder import WorkFolder

_DEFAULT_REJECTS = 10
_DEFAULT_REJECT_SHARE = 0.05
_LEAKS_NAMED = 10


def allowed_rejects(options: GateOptions, rows: int, rejections: Mapping[str, int]) -> int:
    """A share is of the rows that were chosen, or a small sample could never exceed it."""
    rows -= rejections.get(Reason.EXCLUDED, 0)
    if options.max_rejects is not None:
        return options.max_rejects.of(rows)
    return max(_DEFAULT_REJECTS, math.floor(rows * _DEFAULT_REJECT_SHARE))


def check_plan(context: Context, work: WorkFolder) -> int:
    """Refuses a build that planning alone has doomed. Returns the rejections left to it."""
    plan = context.plan
    ledger = plan.ledger
    metadata = Metadata(
        context.spec.schema,
        rows=plan.rows,
        written=plan.planned,
        rejected=ledger.rejected,
        rejections=dict(ledger.rejections),
    )
    allowed = allowed_rejects(context.options.gates, plan.rows, ledger.rejections)
    budget = allowed - sum(metadata.faults.values())
    if budget < 0 or not plan.planned:
        ledger.write(work.version_folder, context.workers)
        _refuse(list(_rejects(context, Version(work.version_folder, metadata))))
    return budget


def check_version(context: Context, staged: Version, changes: Changes | DataError | None) -> None:
    """Raises one `DataError` that names every gate which the staged version fails."""
    failures = [*_rejects(context, staged), *_leaks(context, staged)]
    if context.previous is not None and staged.metadata.written:
        options, old = context.options.gates, context.previous
        failures += [*_shrink(options, old, staged), *_new_rejects(options, old, staged, changes)]
        failures += [*_drift(options, old, staged), *_relabelled(options, old, changes)]
    _refuse(failures)


def check_unchanged(context: Context, version: Version) -> None:
    """Holds the last version to today's gates, which may be stricter than those that it passed."""
    _refuse([*_rejects(context, version), *_leaks(context, version)])


def _refuse(failures: list[str]) -> None:
    if failures:
        raise DataError("\n".join([*failures, "Nothing was published."]))


def _percent_up(part: float) -> str:
    return f"{min(100, math.ceil(part * 100))}%"


def _rejects(context: Context, version: Version) -> Iterator[str]:
    metadata = version.metadata
    faults = metadata.faults
    faulty = sum(faults.values())
    allowed = allowed_rejects(context.options.gates, metadata.rows, metadata.rejections)
    if metadata.written and faulty <= allowed:
        return
    named = faults if metadata.written else metadata.rejections
    lines = (line for line in version.lines(layout.REJECTS) if line["reason"] in named)
    reasons = f"{explain(lines)}\nThey are listed in {version.folder / layout.REJECTS}"
    if not metadata.written:
        yield f"Every row was rejected ({metadata.rows:,}):\n{reasons}"
    else:
        yield (
            f"{faulty:,} of {count(metadata.rows, 'row')} were rejected, and --max-rejects allows "
            f"{allowed:,}:\n{reasons}\nTo build without them, pass --max-rejects {faulty}."
        )


def _leaks(context: Context, version: Version) -> Iterator[str]:
    options, counts = context.options.gates, version.metadata.duplicates
    similar = counts.get("similar_leaks", 0) if options.fail_on_similar else 0
    leaks = counts.get("leaks", 0) if options.fail_on_leak or options.fail_on_similar else 0
    if not leaks + similar:
        return
    flag = "--fail-on-similar" if options.fail_on_similar else "--fail-on-leak"
    pairs = _leaked_pairs(version, similar=options.fail_on_similar)
    examples = "".join(f"\n  {pair}" for pair in islice(pairs, _LEAKS_NAMED))
    if not version.staged:
        examples += f"\nThey are listed in {version.folder / layout.DUPLICATES}"
    elif leaks + similar > _LEAKS_NAMED:
        examples += f"\nA build without {flag} lists them all in {layout.DUPLICATES}."
    kinds = {"a copy": leaks, "a similar one": similar}
    found = " and ".join(f"{count(n, 'image')} with {kind}" for kind, n in kinds.items() if n)
    yield (
        f"{flag}: {found} in another split:{examples}\nPass --dedupe "
        f"{'similar' if similar else 'near'} to keep one of each, or drop {flag} to accept them."
    )


def _leaked_pairs(version: Version, *, similar: bool) -> Iterator[str]:
    """Names each stored image that leaks, beside the copy that is most worth keeping."""
    named = set()  # identical files within a near group have a line of their own too
    for group in version.lines(layout.DUPLICATES):
        dropped, is_similar = set(group["dropped"]), group["kind"] == "similar"
        if is_similar and (not similar or group["ids"][0] in dropped):
            continue
        copies = zip(group["ids"], group["splits"], strict=True)
        stored = [(row_id, split) for row_id, split in copies if row_id not in dropped]
        for row_id, split in stored[1:]:
            kept, kept_in = stored[0]
            if split != kept_in and row_id not in named:
                named.add(row_id)
                relation = "similar to" if is_similar else "a copy of"
                yield f"{row_id!r} in {split} is {relation} {kept!r} in {kept_in}"


def _shrink(options: GateOptions, old: Version, new: Version) -> Iterator[str]:
    had, has = old.metadata.written, new.metadata.written
    if had - has > options.max_shrink.of(had):
        yield (
            f"This version has {count(has, 'record')} and {old.folder.name} has {had:,}: "
            f"{1 - has / had:.1%} fewer, where --max-shrink allows {options.max_shrink}. "
            "Is part of the source missing? "
            f"To accept the change, pass --max-shrink {_percent_up(1 - has / had)}."
        )


def _new_rejects(
    options: GateOptions, old: Version, new: Version, changes: Changes | DataError | None
) -> Iterator[str]:
    if options.max_new_rejects is None or not new.metadata.rejected or changes is None:
        return
    if isinstance(changes, DataError):
        # Which rows were good is not known, so every rejected one may have been.
        faulty = sum(new.metadata.faults.values())
        if faulty > options.max_new_rejects.of(old.metadata.written):
            yield (
                f"{count(faulty, 'row')} would be rejected, where --max-new-rejects allows "
                f"{options.max_new_rejects}, and {old.folder.name} is too damaged to tell which "
                f"are new. To accept them, pass --max-new-rejects {faulty}."
            )
        return
    rows = changes.counts[NEWLY_REJECTED]
    if rows > options.max_new_rejects.of(old.metadata.written):
        yield (
            f"{count(rows, 'row')} of {old.folder.name} would now be rejected "
            f"({listing(changes.ids[NEWLY_REJECTED], 3, rows)}), where --max-new-rejects allows "
            f"{options.max_new_rejects}. The reasons are in {new.folder / layout.REJECTS}\n"
            f"To accept the change, pass --max-new-rejects {rows}."
        )


def _relabelled(
    options: GateOptions, old: Version, changes: Changes | DataError | None
) -> Iterator[str]:
    limit, name, had = options.max_relabelled, old.folder.name, old.metadata.written
    if limit is None or changes is None or limit.of(had) >= had:
        return
    if isinstance(changes, DataError):
        yield (
            f"{name} is too damaged for --max-relabelled to compare with. Restore it, or accept "
            "this version's labels with --max-relabelled 100%."
        )
    elif (rows := changes.with_other_labels) > limit.of(had):
        kinds = []
        if same_id := changes.counts["relabelled"]:
            kinds.append(listing(changes.ids["relabelled"], 3, same_id))
        if rows > same_id:
            kinds.append(f"{count(rows - same_id, 'image')} under another id, or in another folder")
        yield (
            f"{count(rows, 'row')} of {name} would have other labels, boxes, masks or columns "
            f"({'; '.join(kinds)}), where --max-relabelled allows {limit}. "
            f"To accept the change, pass --max-relabelled {rows}."
        )


def _drift(options: GateOptions, old: Version, new: Version) -> Iterator[str]:
    moved = drift(old.metadata, new.metadata)
    if options.max_drift is None or moved <= options.max_drift.amount / 100:
        return
    before, after = class_totals(old.metadata), class_totals(new.metadata)
    shares = {
        name: (before[name] / max(before.total(), 1), after[name] / max(after.total(), 1))
        for name in sorted(before | after)
    }
    most = max(shares, key=lambda name: abs(shares[name][0] - shares[name][1]))
    yield (
        f"The class balance has shifted by {moved:.1%} since {old.folder.name}, where --max-drift "
        f"allows {options.max_drift}: {most!r} went from {shares[most][0]:.1%} to "
        f"{shares[most][1]:.1%}. To accept the change, pass --max-drift {_percent_up(moved)}."
    )
