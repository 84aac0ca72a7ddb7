"""What a decoder process does with some rows: read their images, and prepare them."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardmill.imaging.prepare import content_hash, prepare_image
from shardmill.imaging.prepared import PreparedImage
from shardmill.options import ImageOptions
from shardmill.records.planned import PlannedRow
from shardmill.rejections import Rejected, Rejection
from shardmill.workers.fetch import Content, read_ahead

# A small file may become a large record, so a decoder hands back its rows once they are this much.
MOST_REPLY_BYTES = 16 << 20


@dataclass(slots=True)
class Decoded:
    """A prepared image, and the content hash of its source mask if it has one."""

    image: PreparedImage
    mask_hash: bytes = b""
    reused: bool = False


def decode_images(rows: Sequence[PlannedRow], options: ImageOptions) -> list[Decoded | Rejection]:
    """Returns the outcomes of the first rows: at least one, and all unless they are large."""
    outcomes: list[Decoded | Rejection] = []
    size = 0
    for outcome in decode_each(rows, options):
        outcomes.append(outcome)
        size += len(outcome.image.encoded) if isinstance(outcome, Decoded) else 0
        if size > MOST_REPLY_BYTES:
            break
    return outcomes


def decode_each(rows: Sequence[PlannedRow], options: ImageOptions) -> Iterator[Decoded | Rejection]:
    """Yields each row's outcome. An image that takes too long ends the process."""
    for row, read in zip(rows, read_ahead(rows, options), strict=True):
        try:
            yield _prepare(*read(), options)
        except Rejected as why:
            yield Rejection(row.id, row.row, why.reason, why.detail)


def _prepare(image: Content, mask: Content | None, options: ImageOptions) -> Decoded:
    # With no handler the alarm ends the process, which nothing else can do to a stuck C library.
    signal.setitimer(signal.ITIMER_REAL, options.decode_timeout)
    try:
        prepared = prepare_image(image, options, mask)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Decoded(prepared, b"" if mask is None else content_hash(mask))
