"""The options of splits, shards, gates and the run itself, and all groups put together."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_type_hints

from shardmill.model.errors import UsageError
from shardmill.model.splits import canonical_split
from shardmill.model.text import did_you_mean
from shardmill.options.choice import ChoiceOptions
from shardmill.options.declare import (
    Declaration,
    OptionGroup,
    one_of,
    option,
    pairs,
    path,
    positive,
    switch,
    whole,
)
from shardmill.options.image import ImageOptions
from shardmill.options.limit import Limit
from shardmill.options.source import SourceOptions
from shardmill.options.step import StepOptions
from shardmill.options.transform import TransformOptions


def _shares(value: Any) -> tuple[tuple[str, float], ...]:
    shares = {}
    for name, share in pairs(value):
        if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-\d+)?%?", share):
            raise ValueError("give each split a share, as in train=0.8,validation=0.1,test=0.1")
        split = canonical_split(name)
        if split is None or split in shares:
            raise ValueError(f"{name!r} does not name a split of its own")
        shares[split] = float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=1e-6):
        raise ValueError(f"the shares add up to {total:g}; make them add up to 1")
    return tuple((name, share) for name, share in shares.items() if share > 0)


def labels_source(value: Any) -> str | tuple[str, ...]:
    """A file of class names or, from Python and job files, the names themselves."""
    if isinstance(value, Mapping | Set):
        raise ValueError("give a list of the names, in the order of their ids")
    return path(value) if isinstance(value, str | os.PathLike) else tuple(map(str, value))


def _share(value: Any) -> Limit:
    limit = Limit.parse(value)
    if limit.amount and not limit.percent:
        raise ValueError("give a share such as 5%")
    return limit


@dataclass(frozen=True)
class SplitOptions(OptionGroup):
    title = "labels and splits"

    labels: str | tuple[str, ...] | None = option(
        None, "a file with a class on each line, in id order", labels_source, "FILE"
    )
    split: tuple[tuple[str, float], ...] | None = option(
        None,
        "such as train=0.8,validation=0.1,test=0.1; divides the source's train split",
        _shares,
        "NAME=SHARE,...",
    )
    stratify: bool = option(False, "hold the shares within each class", switch)
    seed: int = option(0, "changes the splits and the order (default: 0)", whole(0, 2**63 - 1), "N")

    def check(self) -> None:
        if self.stratify and not self.split:
            raise UsageError("--stratify needs --split, such as --split train=0.8,test=0.2.")


@dataclass(frozen=True)
class ShardOptions(OptionGroup):
    title = "shards"

    compression: str = option("none", "(default: none)", one_of("none", "gzip"), "none|gzip")
    shards: int | None = option(None, "shards for each split", whole(1, 99_999), "N")
    shard_mb: float | None = option(None, "the size to aim for (default: 128)", positive(), "N")
    sharding: str = option(
        "planned",
        "who assigns records to shards (default: planned)",
        one_of("planned", "runner"),
        "planned|runner",
    )
    rename: tuple[tuple[str, str], ...] = option(
        (), "store a feature under another key", pairs, "OLD=NEW", repeatable=True
    )
    dali_index: bool = option(False, "write offset files for DALI and PyTorch's tfrecord", switch)

    def check(self) -> None:
        if self.shards and self.shard_mb:
            raise UsageError("Give either --shards or --shard-mb, not both.")
        if self.dali_index and self.compression != "none":
            raise UsageError("--dali-index needs uncompressed shards. Drop --compression gzip.")


@dataclass(frozen=True)
class GateOptions(OptionGroup):
    title = "checks before publishing"

    max_rejects: Limit | None = option(
        None, "(default: the larger of 10 rows and 5%)", Limit.parse, "N|N%"
    )
    max_shrink: Limit = option(
        Limit(20, percent=True),
        "records that a version may have fewer than the last (default: 20%)",
        Limit.parse,
        "N|N%",
    )
    max_new_rejects: Limit | None = option(
        None, "rejected rows that were good in the last version", Limit.parse, "N|N%"
    )
    max_relabelled: Limit | None = option(
        None, "rows whose labels differ from the last version's", Limit.parse, "N|N%"
    )
    max_drift: Limit | None = option(
        None, "the share of labels that may shift between classes", _share, "N%"
    )
    dedupe: str = option(
        "off",
        "keep one of each group of copies",
        one_of("off", "exact", "near", "similar"),
        "off|exact|near|similar",
    )
    fail_on_leak: bool = option(False, "refuse exact and near copies in several splits", switch)
    similar: str = option(
        "leaks",
        "find cropped, mirrored and recoloured copies: between splits (default), or within too",
        one_of("leaks", "all", "off"),
        "leaks|all|off",
    )
    fail_on_similar: bool = option(
        False, "like --fail-on-leak, and refuse similar ones too", switch
    )

    def check(self) -> None:
        if self.similar == "off" and (self.fail_on_similar or self.dedupe == "similar"):
            asked = "--fail-on-similar" if self.fail_on_similar else "--dedupe similar"
            raise UsageError(f"{asked} needs the search that --similar off turns off. Drop one.")


@dataclass(frozen=True)
class RunOptions(OptionGroup):
    title = "running"

    workers: int | None = option(None, "decoders (default: every usable core)", whole(1, 4096), "N")
    checksum: bool = option(False, "see changes by content, not by size and time", switch)
    full: bool = option(False, "decode everything again; keep class ids and splits", switch)
    keep: int | None = option(None, "versions to keep (default: all)", whole(1), "N")
    dry_run: bool = option(False, "estimate the build from a sample, and write nothing", switch)
    quiet: bool = option(False, "print nothing but warnings and errors", switch)


@dataclass(frozen=True)
class BuildOptions:
    """Every option of a build, by group."""

    image: ImageOptions = field(default_factory=ImageOptions)
    splits: SplitOptions = field(default_factory=SplitOptions)
    source: SourceOptions = field(default_factory=SourceOptions)
    choice: ChoiceOptions = field(default_factory=ChoiceOptions)
    step: StepOptions = field(default_factory=StepOptions)
    shards: ShardOptions = field(default_factory=ShardOptions)
    gates: GateOptions = field(default_factory=GateOptions)
    transform: TransformOptions = field(default_factory=TransformOptions)
    run: RunOptions = field(default_factory=RunOptions)

    @classmethod
    @cache
    def groups(cls) -> dict[str, type[OptionGroup]]:
        return get_type_hints(cls)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {k: v for group in cls.groups().values() for k, v in group.declarations().items()}

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> BuildOptions:
        """Takes options by their own names, as `shardmill.build` does."""
        known = cls.declarations()
        for name in values:
            if name not in known:
                raise UsageError(f"There is no option {name!r}.{did_you_mean(name, known)}")
        groups: dict[str, Any] = {
            name: group(**{k: v for k, v in values.items() if k in group.declarations()})
            for name, group in cls.groups().items()
        }
        return cls(**groups)

    def to_flat(self) -> dict[str, Any]:
        """Returns the options that shape a version, as JSON values that `from_flat` takes."""
        groups = [getattr(self, name) for name in self.groups() if name != "run"]
        return {
            f.name: _plain(getattr(group, f.name))
            for group in groups
            for f in dataclasses.fields(group)
        }


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return dict(value) if value and isinstance(value[0], tuple) else list(value)
    return str(value) if isinstance(value, Limit) else value
