"""What a decoder process does with some rows: read their images, and prepare them."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from shardmill.imaging.prepare import Accepted, Preparation, accept, content_hash
from shardmill.imaging.prepared import PreparedImage
from shardmill.imaging.stack import may_start_a_stack, prepare_stack
from shardmill.model.rejections import Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.writing.fetch import Contents, read_ahead

# A small file may become a large record, so a decoder hands back its rows once they are this much.
_MOST_REPLY_BYTES = 16 << 20
_GROUP_SAMPLES = 1 << 18
_AT_ONCE = 96  # small images, whose pixels then stay in the processor's cache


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
    size, preparation = 0, Preparation(options)
    for group in _groups(rows, options, preparation):
        outcomes += group
        size += sum([len(one.image.encoded) for one in group if isinstance(one, Decoded)])
        if size > _MOST_REPLY_BYTES:
            break
    preparation.finish()
    return outcomes


def _groups(
    rows: Sequence[Row], options: ImageOptions, preparation: Preparation
) -> Iterator[list[Decoded | Rejection]]:
    left = iter(rows)
    for at_hand in read_ahead(rows, options):
        for start in range(0, len(at_hand), _AT_ONCE):
            read = at_hand[start : start + _AT_ONCE]
            unread = zip(list(islice(left, len(read))), read, strict=True)
            if stack := _decode_stack(read, options):
                yield stack
            else:
                yield from iter(partial(_decode_group, unread, options, preparation), [])


def _decode_stack(
    read: list[Contents | Rejected], options: ImageOptions
) -> list[Decoded | Rejection]:
    """Takes all of them, or none."""
    images = [None if isinstance(one, Rejected) or one[1] is not None else one[0] for one in read]
    if not may_start_a_stack(images[0], options):
        return []
    with Alarm(options.decode_timeout):
        return list(map(Decoded, prepare_stack(images, options) or ()))


def _decode_group(
    unread: Iterator[tuple[Row, Contents | Rejected]],
    options: ImageOptions,
    preparation: Preparation,
) -> list[Decoded | Rejection]:
    """Takes the next rows: a photo alone, and small images together."""
    group: list[bytes | Rejection] = []  # the hash of each accepted one's mask
    accepted, samples = list[Accepted](), 0
    with Alarm(options.decode_timeout):
        for row, read in unread:
            if isinstance(read, Rejected):
                group.append(Rejection(row.id, row.row, read.reason, read.detail))
                continue
            image, mask = read
            try:
                accepted.append(source := accept(image, options, mask))
            except Rejected as why:
                group.append(Rejection(row.id, row.row, why.reason, why.detail))
                continue
            group.append(b"" if mask is None else content_hash(mask))
            width, height = source.picture.geometry.size
            if (samples := samples + source.picture.pixels.size + width * height) >= _GROUP_SAMPLES:
                break
        images = iter(preparation.add(accepted))
    return [one if isinstance(one, Rejection) else Decoded(next(images), one) for one in group]


@dataclass(slots=True)
class Alarm:
    """With no handler it ends the process, which nothing else can do to a stuck C library."""

    seconds: float

    def __enter__(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self.seconds)

    def __exit__(self, *failure: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
