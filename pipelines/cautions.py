"""Warnings about a staged version: what is valid, but may not be what the user meant."""

from __future__ import annotations

from itertools import islice

import numpy as np

from shardmill.model.errors import DataError
from shardmill.model.splits import TRAIN, split_order
from shardmill.model.text import count, listing
from shardmill.pipelines.context import Context
from shardmill.planning.group_shares import missing_classes
from shardmill.versions.diff import Changes
from shardmill.versions.version import Version

_MASKS_LOOKED_AT = 100
_MANY_RELABELLED = 0.2


def warn_of_surprises(context: Context, staged: Version) -> None:
    _warn_of_splits(context, staged)
    _warn_of_features(context)
    _warn_of_white_masks(context, staged)


def warn_of_new_labels(context: Context, changes: Changes | DataError | None) -> None:
    old, limit = context.previous, context.options.gates.max_relabelled
    if old is None or limit is not None or not isinstance(changes, Changes):
        return
    rows, had = changes.with_other_labels, old.metadata.written
    if rows > max(1, had * _MANY_RELABELLED):
        context.reporter.warn(
            f"{rows:,} of the {count(had, 'row')} of {old.folder.name} are relabelled: they have "
            "other labels, boxes, masks or columns. If that is a mistake, `shardmill rollback` "
            "undoes it. --max-relabelled refuses such a version."
        )


def _warn_of_splits(context: Context, staged: Version) -> None:
    metadata, warn = staged.metadata, context.reporter.warn
    wanted = {*context.plan.sizes, *dict(context.options.splits.split or ())}
    if context.previous is not None:
        wanted |= context.previous.metadata.splits.keys()
    if metadata.written and (empty := sorted(wanted - metadata.splits.keys(), key=split_order)):
        warn(f"No record is in {listing(empty)}, so the version has no such split.")
    classes = metadata.statistics.get("classes", {})
    if TRAIN in metadata.splits:
        seen = {name for counts in classes.values() for name, n in counts.items() if n}
        if absent := sorted(name for name in seen if not classes.get(TRAIN, {}).get(name)):
            divided = context.options.splits.split and not context.options.splits.stratify
            remedy = " --stratify puts every class in train." if divided else ""
            warn(f"The train split has no example of {listing(absent)}.{remedy}")
    if context.options.splits.stratify and context.decided.is_grouped:
        for warning in missing_classes(classes, context.decided.splitter.shares):
            warn(warning)


def _warn_of_features(context: Context) -> None:
    if context.previous is None:
        return
    now = {feature.key: (feature.dtype, feature.arity) for feature in context.spec.schema}
    changed = [
        f"{f.key} ({f.arity} {f.dtype}, now {' '.join(reversed(now.get(f.key, ['gone'])))})"
        for f in context.previous.metadata.features
        if now.get(f.key) != (f.dtype, f.arity)
    ]
    if changed:
        context.reporter.warn(
            f"Features have changed since {context.previous.folder.name}, which may break its "
            f"readers: {listing(changed, 4)}. --column-type fixes a column's type."
        )


def _warn_of_white_masks(context: Context, staged: Version) -> None:
    """In a black and white mask the object is 255, which is also the default ignore value."""
    ignore = staged.metadata.image and staged.metadata.image.mask_ignore
    if not ignore:
        return
    from shardmill.inspecting.dataset import Dataset

    any_ignored = False
    for record in islice(Dataset(staged), _MASKS_LOOKED_AT):
        mask = np.asarray(record.mask)
        if ((mask != 0) & (mask != ignore)).any():
            return
        any_ignored |= bool(mask.any())
    if any_ignored:
        context.reporter.warn(
            f"The first masks hold nothing but 0 and {ignore}, and {ignore} is the value of "
            "padding, which trainers ignore. If it marks the object, pass another --mask-ignore, "
            "such as 128."
        )
