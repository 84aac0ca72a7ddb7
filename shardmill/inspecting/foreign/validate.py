"""`shardmill.validate` for records that have no `dataset.json` to be held to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from shardmill.inspecting.foreign.files import Paths, as_locations, missing_shards
from shardmill.inspecting.foreign.records import ForeignRecords, Scanned
from shardmill.model.errors import DataError
from shardmill.model.findings import Finding, ValidationResult
from shardmill.model.text import count

_MOST_FINDINGS = 100  # about the contents of records; damage to a file is always listed


def validate_records(path: Paths, *, shape: str | Sequence[int] | None = None) -> ValidationResult:
    """Reads every record and decodes every image and mask.

    The findings name each file's first damaged record, records whose image is empty or cannot be
    decoded, and the shards that a folder's numbered series lacks.
    """
    records = ForeignRecords(path, shape)
    findings: list[Finding] = []
    read = faulty = 0
    for item in records.scan():
        if isinstance(item, Finding):
            findings.append(item)
            continue
        read += 1
        if fault := _fault(records, item):
            faulty += 1
            if faulty <= _MOST_FINDINGS:
                findings.append(Finding(item.file.name, item.number, item.offset, fault))
    if faulty > _MOST_FINDINGS:
        more = count(faulty - _MOST_FINDINGS, "more record has", "more records have")
        findings.append(Finding(records.path, None, None, f"{more} faults that are not listed"))
    # A file or a glob may well be meant as a part.
    if all(location.is_dir() for location in as_locations(path)):
        for name in islice(missing_shards(records.files), _MOST_FINDINGS):
            findings.append(Finding(name, None, None, "this shard of its series is missing"))
    if not read and not findings:
        findings.append(Finding(records.path, None, None, "there is no record in any file"))
    notes = [f"No image was checked. {records.no_image}"] if records.image is None and read else []
    return ValidationResult(records.path, len(records.files), read, findings, notes)


def _fault(records: ForeignRecords, scanned: Scanned) -> str | None:
    if mistyped := records.mistyped(scanned):
        return next(iter(mistyped.values()))
    record = records.record(scanned)
    try:
        pixels, _, mask = (record.pixels if records.image else None), record.boxes, record.mask
    except DataError as error:
        return str(error).removeprefix(f"{record.place}: ").removesuffix(".")
    if pixels is not None and mask is not None and mask.shape[:2] != pixels.shape[:2]:
        return "the mask is {1}x{0}, and the image {3}x{2}".format(
            *mask.shape[:2], *pixels.shape[:2]
        )
    return None
