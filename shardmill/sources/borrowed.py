"""Flags that name columns, where `--pattern` or `--join` and not the source itself has them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shardmill.options.declare import names
from shardmill.options.source import SourceOptions

_SINGLE = ("label_column", "split_column", "group_by")


def those_of(options: SourceOptions, has: Callable[[str], object]) -> SourceOptions:
    """Returns the options with only the flags whose columns a table `has`."""
    return _filtered(options, lambda name: bool(has(name)))


def without(options: SourceOptions, has: Callable[[str], object]) -> SourceOptions:
    """Returns the options that are left for the source itself."""
    left = _filtered(options, lambda name: not has(name))
    return replace(left, columns=None) if options.columns and not left.columns else left


def _filtered(options: SourceOptions, keeps: Callable[[str], bool]) -> SourceOptions:
    changes: dict[str, Any] = {}
    for option in _SINGLE:
        value = getattr(options, option)
        if value and not all(map(keeps, names(value))):
            changes[option] = None
    changes["columns"] = options.columns and tuple(filter(keeps, options.columns))
    changes["column_type"] = tuple(pair for pair in options.column_type if keeps(pair[0]))
    return replace(options, **changes)
