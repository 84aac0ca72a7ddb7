"""What leaves a reading of a source in doubt, and the other readings that would settle it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.splits import TEST
from shardmill.model.text import count
from shardmill.sources.paths.names import is_aside, split_in


@dataclass(frozen=True)
class Choice:
    """One way to read a source: with further `options`, or with another SOURCE.

    `meaning` follows "To read". `before` has the shell commands that are to be run first.
    """

    meaning: str
    options: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    before: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Doubt:
    """Why a reading does not account for its source. `cause` is whole sentences.

    The reading itself is offered after the `choices`, unless `confirm` names other options for it.
    A doubt that `is_about_cells` is settled by its own choices, and not by naming the format.
    """

    cause: str
    choices: Sequence[Choice] = ()
    confirm: Choice | None = None
    is_about_cells: bool = False


class Unsettled(UsageError):
    """The source has no reading at all until the user has made one of the `choices`."""

    def __init__(self, cause: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(cause)
        self.choices = tuple(choices)


def are_many(left_out: int, kept: int, fewest: int = 2) -> bool:
    """Whether so many images are more than the few strays that any dataset has."""
    return left_out >= fewest and 2 * left_out >= kept


def left_out_images(
    left: Iterable[str], kept: Sequence[str], why: str, fewest: int = 2
) -> list[Doubt]:
    """Doubts a reading that leaves out many images, or all of a split that ought to have labels."""

    def split_of(path: str) -> str | None:
        return split_in(path.rpartition("/")[0])

    left = [path for path in left if not is_aside(path)]
    lost = set(map(split_of, left)) - set(map(split_of, kept)) - {None, TEST} if left else set()
    if not (lost or are_many(len(left), len(kept), fewest)):
        return []
    example = next((path for path in left if split_of(path) in lost), left[0])
    cause = f"{count(len(left), 'image')} such as {example} would be left out: each {why}."
    return [Doubt(cause, [Choice("the images without boxes or masks", {"task": "classify"})])]
