"""Deciding everything about one row that needs no pixels."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

from shardmill.model.annotations import Fault, Objects, Problem
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Row
from shardmill.model.text import listing
from shardmill.planning.classes import is_number
from shardmill.planning.decisions import Decisions


def plan_row(
    row: Row, decided: Decisions, split_of: Callable[[Row], str], note: Callable[[Problem], None]
) -> None:
    """Fills in the row, or raises `Rejected`."""
    ids = decided.classes.label_map.ids
    if decided.classes.aliases:
        _rename(row, decided.classes.aliases)
    row.labels = _labels(row, decided)
    if row.objects is not None:
        for box in row.objects.boxes:
            if box.label not in ids:
                detail = f"a box of {box.label!r} was dropped: it is not among the classes"
                note(Problem(row.id, Fault.UNKNOWN_CLASS, detail))
        row.objects = replace(
            row.objects, boxes=tuple(b for b in row.objects.boxes if b.label in ids)
        )
    if decided.has_masks and row.mask is None:
        raise Rejected(Reason.BAD_MASK, "the image has no mask")
    if decided.has_images and row.image is None:
        raise Rejected(Reason.BAD_ROW, "the row has no image")
    if row.missing:
        raise Rejected(Reason.MISSING, row.missing)
    if row.columns:
        row.columns = decided.columns.convert(row.columns)
    if row.objects is not None or row.columns:
        row.annotation_hash = _annotation_hash(row.labels, row.objects, row.columns)
    else:
        row.annotation_hash = _hash_of_labels(row.labels)
    if decided.kind != "float":
        row.class_ids = tuple([ids[name] for name in row.named])
    row.split, row.group, row.fingerprint = split_of(row), None, _with_names(row)


def _annotation_hash(
    labels: tuple[str, ...],
    objects: Objects | None = None,
    columns: Mapping[str, object] | None = None,
) -> bytes:
    """It is frozen: after a change, every row would count as relabelled."""
    boxes, cells = objects and objects.frozen_text(), sorted((columns or {}).items())
    return hashlib.blake2b(
        f"({sorted(labels)!r}, {boxes}, {cells!r})".encode(), digest_size=8
    ).digest()


_hash_of_labels = lru_cache(maxsize=1 << 15)(_annotation_hash)


def _labels(row: Row, decided: Decisions) -> tuple[str, ...]:
    if decided.kind == "none":
        return ()
    if decided.kind != "multi":
        if not row.labels and (row.split or "") in decided.labelled_splits:
            raise Rejected(Reason.NO_LABEL, "the row has no label, and others like it have")
        if len(row.labels) > 1:
            raise Rejected(Reason.LABEL_CONFLICT, f"it has the labels {listing(row.labels)}")
    if decided.kind == "float":
        if row.labels and not (is_number(row.labels[0]) and abs(float(row.labels[0])) < 3.4e38):
            raise Rejected(Reason.BAD_ROW, f"the target {row.labels[0]!r} is no float32 number")
        return row.labels
    ids = decided.classes.label_map.ids
    for label in row.labels:
        if label not in ids:
            near = decided.suggestions.get(label, "")
            raise Rejected(Reason.UNKNOWN_LABEL, f"{label!r} is not among the classes.{near}")
    if len(row.labels) < 2:
        return row.labels
    return tuple(sorted(set(row.labels), key=ids.__getitem__))


def _with_names(row: Row) -> str | None:
    """Adds to the fingerprint, as an id may come to mean another file of the same size and time."""
    names = [row.filename] if isinstance(row.image, str) and row.filename != row.id else []
    if isinstance(row.mask, str):
        names += row.mask.rsplit("/", 2)[-2:]
    return (
        f"{row.fingerprint} {zlib.crc32(ascii(names).encode()):08x}" if names else row.fingerprint
    )


def _rename(row: Row, names: dict[str, str]) -> None:
    if row.objects is None:
        row.labels = tuple(names[label] for label in row.labels)
    else:
        boxes = tuple(replace(box, label=names[box.label]) for box in row.objects.boxes)
        row.objects = replace(row.objects, boxes=boxes)
