"""Validating a published version: its files against `dataset.json`, and its records."""

from __future__ import annotations

from collections.abc import Iterator

from shardmill.model.errors import DataError
from shardmill.model.findings import Finding, ValidationResult
from shardmill.model.progress import Reporter
from shardmill.processes.crew import checker
from shardmill.validation.verdict import Expectations, await_verdict, judge
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.version import Version
from shardmill.writing.salvage import file_sha256


def verify_version(version: Version, reporter: Reporter) -> ValidationResult:
    """Reads every byte of every shard, and returns all that is wrong."""
    metadata = version.metadata
    expected = Expectations(
        metadata.features, metadata.image, len(metadata.classes), metadata.compression
    )
    present = {child.name for child in version.folder.children()}
    strays = sorted(filter(layout.looks_like_shard, present - {s.name for s in metadata.shards}))
    stray = (
        f"it is no shard of this version, but a glob would read it; {layout.METADATA} lists them"
    )
    findings = [Finding(name, None, None, stray) for name in strays]
    records = 0
    with checker() as pool, reporter.progress("Validating", metadata.written) as advance:
        for shard in metadata.shards:
            file = version.shard_file(shard.name)
            if not file.is_file():
                findings.append(Finding(shard.name, None, None, "the shard is missing"))
                continue
            future = pool.submit(judge, file, shard, expected, False)
            of_files = list(_file_faults(version, shard))
            verdict = await_verdict(future, shard)
            findings += verdict.findings + of_files
            records += verdict.records
            advance(shard.records)
    return ValidationResult(str(version.folder), len(metadata.shards), records, findings)


def _file_faults(version: Version, shard: ShardInfo) -> Iterator[Finding]:
    file = version.shard_file(shard.name)
    info = file.info()
    if info is not None and info.size != shard.bytes:
        message = f"it has {info.size:,} bytes, and {shard.bytes:,} were written"
        yield Finding(shard.name, None, None, message)
    elif file_sha256(file) != shard.sha256:
        yield Finding(shard.name, None, None, f"its SHA-256 is not the one in {layout.METADATA}")
    try:
        indexed = read_table(version.index_file(shard)).num_rows
        fault = (
            "" if indexed == shard.records else f"it lists {indexed:,} of {shard.records:,} records"
        )
    except DataError:
        fault = "the index file is missing or damaged"
    if fault:
        yield Finding(layout.index_name(shard.name), None, None, fault)
