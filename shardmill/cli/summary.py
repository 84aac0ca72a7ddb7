"""The few lines that end a build."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from shardmill.model.results import BuildResult
from shardmill.model.text import byte_size, count
from shardmill.options.choice import by_cause
from shardmill.versions import layout

if TYPE_CHECKING:
    from shardmill.versions.metadata import Metadata


def summary(result: BuildResult, output: str) -> str:
    if result.estimate is not None:
        return "\n".join(_estimate(result, result.estimate))
    if not result.published:
        return f"Nothing has changed since {result.version} ({count(result.written, 'record')})."
    from shardmill.versions.snippet import load_call
    from shardmill.versions.version import open_version

    metadata = open_version(str(result.path)).metadata
    folder = f"{output.rstrip('/')}/{result.version}"
    return "\n".join(
        [
            f"Published {folder} in {_duration(result.seconds)}",
            *(f"  {title:<11}{text}" for title, text in _facts(result, metadata, folder)),
            "Load it with:",
            f"  import shardmill; batches = {load_call(metadata, output)}",
        ]
    )


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def _causes(excluded: Mapping[str, int]) -> str:
    return _tally({by_cause(cause): rows for cause, rows in excluded.items()})


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


def _reading(source: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield "read as", source.get("format", "")
    yield from (("", line) for line in source.get("reading", "").splitlines())


def _facts(result: BuildResult, metadata: Metadata, folder: str) -> Iterator[tuple[str, str]]:
    size = byte_size(sum(shard.bytes for shard in metadata.shards))
    yield from _reading(metadata.source)
    yield "records", f"{result.written:,} ({_tally(result.splits)})"
    yield "shards", f"{len(metadata.shards):,}, {size}, all read back"
    if result.reused:
        yield "images", f"{result.decoded:,} decoded, {result.reused:,} reused"
    if result.changes:
        changed = _tally({k: n for k, n in result.changes.items() if isinstance(n, int)})
        yield "changes", f"{changed or 'none to the rows'} since {result.changes['since']}"
    if result.rejected:
        yield "rejected", f"{_tally(result.rejections)}: see {folder}/{layout.REJECTS}"
    if result.excluded:
        yield "excluded", _causes(result.excluded)
    if metadata.annotation_problems:
        yield "problems", f"{_tally(metadata.annotation_problems)}: see {folder}/{layout.PROBLEMS}"
    yield from _health(metadata, folder)
    yield "report", f"{folder}/{layout.REPORT}"


def _health(metadata: Metadata, folder: str) -> Iterator[tuple[str, str]]:
    copies, where = metadata.duplicates, f"see {folder}/{layout.DUPLICATES}"
    similar = copies.get("similar", 0)
    if groups := copies.get("groups", 0) - similar:
        leaks = count(copies["leaks"], "image leaks", "images leak")
        yield "duplicates", f"{count(groups, 'group')}, {leaks} between splits: {where}"
    if similar:
        leaks = count(copies["similar_leaks"], "image leaks", "images leak")
        yield "similar", f"{count(similar, 'group')}, {leaks} between splits: {where}"
    if metadata.quality.get("images"):
        issues = _tally(metadata.quality | {"images": 0})
        yield "quality", f"{issues}: see {folder}/{layout.QUALITY}"


def _estimate(result: BuildResult, estimate: Mapping[str, Any]) -> Iterator[str]:
    yield f"Dry run, from a sample of {count(estimate['sampled'], 'row')}. Nothing was written."
    yield from (f"  {title:<11}{text}" for title, text in _reading(estimate["source"]))
    yield f"  rows       {result.rows:,} ({_tally(result.splits)})"
    yield f"  images     {estimate['to_decode']:,} to decode, {estimate['to_reuse']:,} to reuse"
    shards = count(estimate["shards"], "shard")
    yield f"  size       about {byte_size(estimate['bytes'])} in {shards}"
    yield f"  to rewrite about {byte_size(estimate['bytes_to_rewrite'])}"
    yield f"  time       about {_duration(estimate['seconds'])} on this machine"
    reasons = f" ({_tally(estimate['rejections'])})" if estimate["rejected"] else ""
    allowed = f"--max-rejects allows {estimate['allowed_rejects']:,}"
    yield f"  rejected   about {estimate['rejected']:,}{reasons}; {allowed}"
    if result.excluded:
        yield f"  excluded   {_causes(result.excluded)}"
