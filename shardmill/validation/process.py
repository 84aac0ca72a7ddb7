"""Having a shard validated in TensorFlow's process, so that the caller never imports it."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass, field

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Advance
from shardmill.model.summaries import Summary
from shardmill.processes.pool import Pool, ProcessDied
from shardmill.records.features import ENCODED, MASK
from shardmill.records.planned import RecordSpec
from shardmill.storage import Location
from shardmill.validation import calls
from shardmill.validation.expectations import Expectations, ShardValidation
from shardmill.versions.ledger import Ledger
from shardmill.versions.metadata import ShardInfo, StoredImage
from shardmill.versions.work_folder import Receipt

VALIDATING = "Validating"
_SECONDS_OF_SILENCE = 30


@dataclass
class Written(Summary):
    """Some complete shards. `ledger` has the rejections that belong to none."""

    receipts: list[Receipt] = field(default_factory=list)
    validations: list[ShardValidation] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)


def expectations_of(spec: RecordSpec, compression: str) -> Expectations:
    stored, image = None, spec.image
    if ENCODED in spec.schema:
        fixed = image.target if image.fit in ("crop", "pad", "stretch") else None
        width, height = fixed or (None, None)
        ignore = image.mask_ignore if MASK in spec.schema else None
        stored = StoredImage(str(image.encoding), image.channels, height, width, ignore)
    return Expectations(spec.schema, stored, spec.class_count, compression, spec.keypoints)


def get_ready(pool: Pool, expected: Expectations) -> Future[None]:
    """Starts what the first shard would otherwise have to wait for."""
    return pool.submit(calls.trace, expected, patience=_SECONDS_OF_SILENCE)


def start_validation(
    pool: Pool, file: Location, receipt: Receipt, expected: Expectations, advance: Advance
) -> Future[ShardValidation]:
    # Not the receipt itself, whose module would have that process import Arrow.
    sizes = {"longest": receipt.longest, "most_pixels": receipt.most_pixels}
    arguments = file, receipt.shard, expected, receipt.validated, sizes
    return pool.submit(calls.validate, *arguments, patience=_SECONDS_OF_SILENCE, advance=advance)


def await_validation(future: Future[ShardValidation], shard: ShardInfo) -> ShardValidation:
    try:
        return future.result()
    except ProcessDied as died:
        raise EnvironmentFailure(
            f"TensorFlow's process ended while it read {shard.name} ({died}). Memory may have run "
            "out: run the same command again, with fewer --workers if it recurs."
        ) from None
