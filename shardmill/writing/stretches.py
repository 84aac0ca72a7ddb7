"""Earlier records that go into a new shard as they lie, without passing between processes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from shardmill.records.framing import OVERHEAD
from shardmill.writing.batches import EarlierEntry
from shardmill.writing.earlier import EarlierShard

_FEWEST_RECORDS = 8  # fewer are passed on sooner than they are read again
_LARGEST_PAGE = 1 << 21  # the system's cache lets go of whole pages only


class Sink(NamedTuple):
    """An open TFRecord file. It frames what is given to `append`, but not what is to `copy`."""

    append: Callable[[Iterable[bytes]], object]
    copy: Callable[[bytes], object]


class Stretch(NamedTuple):
    """Sound records that lie side by side in an earlier shard, and go `after` so many others."""

    after: int
    file: int
    start: int
    stop: int


def in_stretches(
    records: Iterable[tuple[bytes, EarlierEntry | None]],
) -> tuple[list[bytes], list[Stretch]]:
    """Takes records, each with the place from which it can be copied, if there is one.

    Returns those that are to be written one by one, and the stretches that stand for the others.
    """
    runs: list[tuple[list[bytes], EarlierEntry | None]] = []
    follows = None
    for record, place in records:
        if place is None or (place.file, place.offset) != follows:
            runs.append(([], place))
        runs[-1][0].append(record)
        follows = None if place is None else (place.file, place.end)
    single, stretches = list[bytes](), list[Stretch]()
    for run, first in runs:
        if first is None or len(run) < _FEWEST_RECORDS:
            single += run
        else:
            stop = first.offset + sum(map(len, run)) + OVERHEAD * len(run)
            stretches.append(Stretch(len(single), first.file, first.offset, stop))
    return single, stretches


def write_records(
    sink: Sink, shards: Mapping[int, EarlierShard], single: list[bytes], stretches: list[Stretch]
) -> None:
    written = 0
    for after, number, start, stop in stretches:
        sink.append(single[written:after])
        file, written = shards[number].records, after
        sink.copy(file.read_range(start, stop - start))
        # The copy takes the memory that these had in the cache, and not that of other files.
        file.uncache(max(start - _LARGEST_PAGE, 0), stop)
    sink.append(single[written:])
