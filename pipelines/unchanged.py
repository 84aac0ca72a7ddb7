"""Deciding that a build would only make the last version again."""

from __future__ import annotations

from shardmill.model.errors import DataError
from shardmill.model.rejections import Rejection
from shardmill.pipelines.context import Context
from shardmill.planning.reuse import Stock
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.version import Version
from shardmill.writing.dispatch import decode_in_order
from shardmill.writing.salvage import is_intact


def is_unchanged(context: Context, stock: Stock) -> bool:
    """Whether plan, images and shards are as they were, and the rejections still stand."""
    previous, run = context.previous, context.options.run
    if previous is None or run.full:
        return False
    if previous.metadata.plan_digest != context.planned_metadata.plan_digest:
        return False
    try:
        rejected = previous.failed_rows()
    except DataError:
        return False
    any_again = False
    for match in stock.match(context.plan, checksum=run.checksum):
        if match.known is None or not match.known.published:
            if match.row.id not in rejected or match.row.image is None:
                return False
            any_again = True
    again = context.plan.rows_of(rejected.keys()) if any_again else ()
    for outcome in decode_in_order(again, context.plan.spec.image, context.crew):
        if not isinstance(outcome, Rejection) or outcome.reason != rejected[outcome.id]:
            return False
    for shard in previous.metadata.shards:
        if not _is_sound(previous, shard, checksum=run.checksum):
            context.reporter.warn(
                f"{previous.shard_file(shard.name)} is missing or damaged. Building anew."
            )
            return False
    return True


def _is_sound(version: Version, shard: ShardInfo, *, checksum: bool) -> bool:
    """A store guards its objects' bytes, and downloading them all each night would cost much."""
    file = version.shard_file(shard.name)
    if file.is_local or checksum:
        return is_intact(file, shard)
    info = file.info()
    return info is not None and info.size == shard.bytes
