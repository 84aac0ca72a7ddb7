"""What one part of a stage reports. Summaries are small, and merge in any order."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

T = TypeVar("T")


@dataclass
class Summary:
    """A dataclass whose fields all have defaults, and merge as `merged` says.

    It reaches the driver as JSON, so its fields are plain values, `Location`s or dataclasses.
    """

    def merge(self, other: Self) -> None:
        """Takes in `other`. A subclass overrides this for a field that does not add up."""
        for field in fields(self):
            setattr(self, field.name, merged(getattr(self, field.name), getattr(other, field.name)))

    def metrics(self) -> dict[str, int]:
        """Returns what it adds to Beam's counters."""
        return {}


def merged(one: T, other: T) -> T:
    """Adds numbers and counters, joins lists and sets, and merges dicts by key. `one` is used up.

    A list comes out in no fixed order.
    """
    into: Any = one
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, Summary):
        into.merge(other)
    elif isinstance(one, Counter):
        into.update(other)
    elif isinstance(other, dict):
        into.update({key: merged(into.get(key), value) for key, value in other.items()})
    elif isinstance(one, bool | set):
        into |= other
    elif isinstance(one, int | float | list):
        into += other
    else:
        raise TypeError(f"a {type(one).__name__} does not merge")
    result: T = into
    return result
