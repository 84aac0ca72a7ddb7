"""The options that choose which of a source's rows are built."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shardmill.model.condition import Condition
from shardmill.model.rejections import PURGE
from shardmill.options.declare import OptionGroup, flag, option, pairs, path, paths, text, whole
from shardmill.options.limit import Limit

# A comma ends a pair only after its =, so that an old name may hold one.
_PAIR = re.compile(r"([^=]*)=([^,]*)(?:,|$)|([^=]+)")


def by_cause(cause: str) -> str:
    """Says what left some rows out: a purge, or the option of this name."""
    return "by a purge" if cause == PURGE else f"by {flag(cause)}"


def label_name(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value).strip())


def names_a_file(value: Any) -> bool:
    """Whether the value of `--map-labels` is a path, and not the pairs themselves."""
    is_text = isinstance(value, str)
    return isinstance(value, os.PathLike) or (
        is_text and ("=" not in value or "://" in value or os.path.isfile(value))
    )


def label_mapping(value: Any) -> str | tuple[tuple[str, str], ...]:
    """A file; or `A=B,C=D`, a list of such texts or of pairs, or a mapping."""
    items = list(value.items()) if isinstance(value, Mapping) else value
    items = items if isinstance(items, list | tuple) else [items]
    if any(map(names_a_file, items)):
        if len(items) > 1:
            raise ValueError("give one file, or pairs as OLD=NEW")
        return path(items[0])
    found: list[Any] = []
    for item in items:
        found += [pair[:2] for pair in _PAIR.findall(item)] if isinstance(item, str) else [item]
    if any(side is None for pair in found for side in pair):
        raise ValueError("give each a new name, and leave labels out with --drop-labels")
    return pairs([tuple(map(label_name, pair)) for pair in found])


def _labels(value: Any) -> tuple[str, ...]:
    """Commas stay until the source's labels are known, as one of those may hold a comma."""
    if isinstance(value, Mapping | bool):
        raise ValueError("give names, as in cat,dog")
    items = [value] if isinstance(value, str | int | float) else value
    names = tuple(sorted(set(map(label_name, items))))
    if not all(name.strip(", ") for name in names):
        raise ValueError("give names, as in cat,dog")
    return names


def _kept_labels(value: Any) -> tuple[str, ...]:
    if not (names := _labels(value)):
        raise ValueError("give at least one name")
    return names


def _condition(value: Any) -> str:
    texts = [text(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if not texts:
        raise ValueError("give a condition")
    return texts[0] if len(texts) == 1 else " and ".join(f"({item})" for item in texts)


def _sample(value: Any) -> Limit:
    with suppress(ValueError):
        share = Limit.parse(f"{value:.10%}" if isinstance(value, float) else value)
        if share.percent and share.amount:
            return share
    raise ValueError("give a share above 0 and up to 100%, such as 10% or 0.1")


@dataclass(frozen=True)
class ChoiceOptions(OptionGroup):
    title = "choosing rows"

    map_labels: str | tuple[tuple[str, str], ...] = option(
        (), "rename or fold classes, first", label_mapping, "OLD=NEW,...|FILE", repeatable=True
    )
    drop_labels: tuple[str, ...] = option(
        (), "leave out these classes' rows or boxes", _labels, "A,B", repeatable=True
    )
    keep_labels: tuple[str, ...] | None = option(
        None, "leave out all other classes", _kept_labels, "A,B", repeatable=True
    )
    where: str | None = option(
        None,
        "keep the rows that pass, as in \"age >= 18 and site != 'B'\"",
        _condition,
        "CONDITION",
        repeatable=True,
    )
    exclude: tuple[str, ...] = option(
        (),
        "leave out these ids: one on each line, or a quality.jsonl",
        paths,
        "FILE",
        repeatable=True,
    )
    sample: Limit | None = option(None, "keep this share of the rows or groups", _sample, "N%")
    max_per_class: int | None = option(None, "keep at most so many of each class", whole(1), "N")

    @property
    def goes_by_groups(self) -> bool:
        return bool(self.sample or self.max_per_class)

    def check(self) -> None:
        if self.where is not None:
            Condition(self.where)
