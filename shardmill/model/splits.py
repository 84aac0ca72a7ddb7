"""The names of splits: their spellings, and the order in which they are shown."""

from __future__ import annotations

import re

TRAIN, VALIDATION, TEST = "train", "validation", "test"
DECIDING_OPTIONS = ("split", "seed", "stratify", "group_by")  # of which split a row is in

# The spellings that are recognised without being told, as in folder names.
STANDARD_SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


def canonical_split(name: str) -> str | None:
    """Returns the name under which a split is stored, or None if `name` cannot be one.

    A split's name becomes part of file names, so it holds only a to z, digits and `_`.
    """
    plain = re.sub(r"[\s.-]+", "_", name.strip().lower())
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", plain):
        return None
    return STANDARD_SPLITS.get(plain, plain)


def split_order(name: str) -> tuple[int, str]:
    """A sort key: train, validation, test, then the others by name."""
    return {TRAIN: 0, VALIDATION: 1, TEST: 2}.get(name, 3), name
