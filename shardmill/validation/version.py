"""Validating a published version: its files against `dataset.json`, and its records."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from shardmill.model.errors import DataError
from shardmill.model.findings import Finding, ValidationResult
from shardmill.model.progress import Reporter
from shardmill.processes.pools import validator
from shardmill.storage import Location
from shardmill.validation.expectations import Expectations
from shardmill.validation.process import VALIDATING, await_validation, start_validation
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.version import Version
from shardmill.versions.work_folder import Receipt
from shardmill.writing.earlier import file_sha256

_COLUMNS = ["offset", "length", "width", "height"]


def validate_version(version: Version, reporter: Reporter) -> ValidationResult:
    """Reads every byte of every shard, and returns all that is wrong."""
    metadata = version.metadata
    expected = Expectations.of(metadata)
    present = {child.name for child in version.folder.children()}
    strays = sorted(filter(layout.looks_like_shard, present - {s.name for s in metadata.shards}))
    stray = (
        f"it is no shard of this version, but a glob would read it; {layout.METADATA} lists them"
    )
    findings = [Finding(name, None, None, stray) for name in strays]
    records = 0
    with validator() as pool, reporter.progress(metadata.written, always=True) as progress:
        for shard in metadata.shards:
            file = version.shard_file(shard.name)
            if not file.is_file():
                findings.append(Finding(shard.name, None, None, "the shard is missing"))
                continue
            receipt, of_files = _read_index(version, shard)
            advance = partial(progress, VALIDATING)
            future = start_validation(pool, file, receipt, expected, advance)
            of_files = [*_shard_faults(file, shard), *of_files]
            validation = await_validation(future, shard)
            findings += validation.findings + of_files
            records += validation.records
    return ValidationResult(str(version.folder), len(metadata.shards), records, findings)


def _shard_faults(file: Location, shard: ShardInfo) -> Iterator[Finding]:
    info = file.info()
    if info is not None and info.size != shard.bytes:
        message = f"it has {info.size:,} bytes, and {shard.bytes:,} were written"
        yield Finding(shard.name, None, None, message)
    elif file_sha256(file) != shard.sha256:
        yield Finding(shard.name, None, None, f"its SHA-256 is not the one in {layout.METADATA}")


def _read_index(version: Version, shard: ShardInfo) -> tuple[Receipt, list[Finding]]:
    """Returns what the index says of the largest record and image, and what is wrong with it."""
    receipt, fault = Receipt(shard), ""
    try:
        index = read_table(version.index_file(shard)).select(_COLUMNS)
        end, has_gaps = 0, False
        for offset, length, width, height in zip(*index.to_pydict().values(), strict=True):
            end, has_gaps = offset + length, has_gaps or offset != end
            receipt.longest = max(receipt.longest, length)
            receipt.most_pixels = max(receipt.most_pixels, (width or 0) * (height or 0))
        if len(index) != shard.records:
            fault = f"it lists {len(index):,} of {shard.records:,} records"
        elif has_gaps or (version.metadata.compression == "none" and end != shard.bytes):
            fault = "its offsets are not those of the shard's records"
    except DataError:
        fault = "the index file is missing or damaged"
    return receipt, [Finding(layout.index_name(shard.name), None, None, fault)] if fault else []
