"""Cheaper pickles for the dataclasses of which a build makes one for each row."""

from __future__ import annotations

import copyreg
import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

T = TypeVar("T", bound=type[Any])


def values_of(cls: type[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Returns what gives the arguments that make an instance of a dataclass again."""
    return attrgetter(*(field.name for field in dataclasses.fields(cls)))


def pickled_by_position(cls: T) -> T:
    """Makes a dataclass pickle as a call with its fields' values, without their names."""
    values = values_of(cls)
    copyreg.pickle(cls, lambda instance: (cls, values(instance)))
    return cls
