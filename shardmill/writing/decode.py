"""What a decoder process does with some rows: read their images, and prepare them."""

from __future__ import annotations

import math
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardmill.imaging.measures import Lines, add_measures, take_lines
from shardmill.imaging.prepare import Accepted, accept, content_hash, prepare_images
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.model.rejections import Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.writing.fetch import read_ahead

# A small file may become a large record, so a decoder hands back its rows once they are this much.
_MOST_REPLY_BYTES = 16 << 20
_GROUP_PIXELS = 1 << 16


@dataclass(slots=True)
class Decoded:
    """A prepared image, and the content hash of its source mask if it has one."""

    image: PreparedImage
    mask_hash: bytes = b""
    reused: bool = False


def decode_images(rows: Sequence[Row], options: ImageOptions) -> list[Decoded | Rejection]:
    """Returns the outcomes of the first rows: at least one, and all unless they are large.

    An image that takes too long ends the process.
    """
    outcomes: list[Decoded | Rejection] = []
    size, lines = 0, list[tuple[ImageFacts, Lines]]()
    for group in _groups(rows, options):
        with Alarm(options.decode_timeout):
            accepted = [item[0] for item in group if not isinstance(item, Rejection)]
            prepared = prepare_images(accepted, options)
        lines += [
            (image.facts, take_lines(source.picture.pixels))
            for image, source in zip(prepared, accepted, strict=True)
        ]
        images = iter(prepared)
        outcomes += [i if isinstance(i, Rejection) else Decoded(next(images), i[1]) for i in group]
        size += sum([len(image.encoded) for image in prepared])
        if size > _MOST_REPLY_BYTES:
            break
        del accepted, group  # or two large pictures would be in memory at once
    add_measures(lines)
    return outcomes


def _groups(
    rows: Sequence[Row], options: ImageOptions
) -> Iterator[list[tuple[Accepted, bytes] | Rejection]]:
    """Yields each row's decoded source with its mask's hash: a photo alone, small ones together."""
    group: list[tuple[Accepted, bytes] | Rejection] = []
    pixels, alarm = 0, Alarm(options.decode_timeout)
    for row, read in zip(rows, read_ahead(rows, options), strict=True):
        if isinstance(read, Rejected):
            group.append(Rejection(row.id, row.row, read.reason, read.detail))
            continue
        image, mask = read
        try:
            with alarm:
                source = accept(image, options, mask)
        except Rejected as why:
            group.append(Rejection(row.id, row.row, why.reason, why.detail))
            continue
        group.append((source, b"" if mask is None else content_hash(mask)))
        pixels += max(source.picture.pixels.size // 3, math.prod(source.picture.geometry.size))
        del source
        if pixels >= _GROUP_PIXELS:
            yield group
            group, pixels = [], 0
    if group:
        yield group


@dataclass(slots=True)
class Alarm:
    """With no handler it ends the process, which nothing else can do to a stuck C library."""

    seconds: float

    def __enter__(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self.seconds)

    def __exit__(self, *failure: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
