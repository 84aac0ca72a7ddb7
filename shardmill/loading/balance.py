"""Epochs in which every class has equally many records."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from shardmill.loading.files import index_numbers
from shardmill.loading.source import StoredSplit
from shardmill.model.errors import UsageError


def class_labels(source: StoredSplit, purpose: str) -> NDArray[np.int64]:
    """Returns each record's class id, or -1, from the index alone."""
    if source.version is None:
        raise UsageError(
            f"{purpose} needs a dataset's index, and {source.name} has none. Write the records "
            "out with `shardmill inspect --export`, and build a dataset from that."
        )
    if source.metadata.features.label_kind != "class" or source.metadata.task == "detect":
        raise UsageError(
            f"{purpose} needs one class for each record, which {source.name} does not have. "
            "Weigh the classes in the loss instead."
        )
    files = (file for file in source.files if file.records)
    labels = [index_numbers(file, "label")[0][np.asarray(file.numbers)] for file in files]
    return np.concatenate([np.empty(0, np.int64), *labels])


class Balancer:
    """Draws epochs that are as long as the labelled records are many.

    Within a class, no record comes twice before every other has come once.
    """

    def __init__(self, source: StoredSplit) -> None:
        labels = class_labels(source, "balance=True")
        positions = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        if not len(positions):
            raise UsageError(f"No record of {source.name} has a label. Drop balance=True.")
        self._classes = np.split(positions, np.flatnonzero(np.diff(labels[positions])) + 1)
        self.length = len(positions)

    def draw(self, seed: int, *, shuffle: bool) -> NDArray[np.int64]:
        """Returns the positions of one epoch."""
        random = np.random.default_rng(seed)
        each, spare = divmod(self.length, len(self._classes))
        shares = each + (random.permutation(len(self._classes)) < spare)
        drawn = [
            np.resize(random.permutation(members), share)
            for members, share in zip(self._classes, shares, strict=True)
        ]
        positions = random.permutation(np.concatenate(drawn))
        return positions if shuffle else np.sort(positions)
