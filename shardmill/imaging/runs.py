"""A mask as runs of pixels, which becomes an array once the size of its image is known.

It travels as text: a first line with the direction, then a line for each class with its id and
pairs of a first pixel, counted from 1, and a length. No image library is imported.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

_START = b"runs along "


def runs_mask(along: str, class_id: int, runs: Sequence[int]) -> bytes:
    """`along` is `columns` or `rows`."""
    line = " ".join(map(str, (class_id, *runs))) if runs else ""
    return _START + f"{along}\n{line}".strip().encode()


def is_runs(mask: object) -> bool:
    return isinstance(mask, bytes) and mask.startswith(_START)


def joined_runs(masks: Iterable[bytes]) -> bytes:
    """Returns one mask with the runs of all, whatever their order."""
    lines = [mask.split(b"\n") for mask in masks]
    return b"\n".join([lines[0][0], *sorted({line for own in lines for line in own[1:]})])


def along_rows(mask: bytes) -> bool:
    return mask.startswith(_START + b"rows")


def runs_in(mask: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields each run's class id, start and stop, from 0. The highest id comes last, and wins."""
    for class_id, *runs in sorted(list(map(int, line.split())) for line in mask.split(b"\n")[1:]):
        for first, length in zip(runs[::2], runs[1::2], strict=True):
            yield class_id, first - 1, first - 1 + length
