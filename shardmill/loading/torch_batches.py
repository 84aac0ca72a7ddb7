"""Lets PyTorch's default collation batch elements whose lists differ in length."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardmill.loading.elements import Element, pad_to_longest


class PaddableElement(dict[str, Any]):
    """An element whose type tells `default_collate` to pad. Any other `collate_fn` sees a dict."""


def for_default_collate(elements: Sequence[Any]) -> list[Any]:
    """Returns what a `DataLoader` is handed. Without PyTorch in the process, nothing changes."""
    if "torch" not in sys.modules or not all(type(element) is dict for element in elements):
        return list(elements)
    # The table that the manual of `default_collate` gives for types of one's own.
    collation = importlib.import_module("torch.utils.data._utils.collate")
    collation.default_collate_fn_map[PaddableElement] = _collate
    return [PaddableElement(element) for element in elements]


def _collate(elements: Sequence[Element], *, collate_fn_map: Any = None) -> Element:
    default_collate = importlib.import_module("torch.utils.data").default_collate
    padded, batch = pad_to_longest(elements), {}
    for key, first in padded[0].items():
        values = [element[key] for element in padded]
        is_text = isinstance(first, np.ndarray) and first.dtype == object  # which no tensor holds
        batch[key] = [texts.tolist() for texts in values] if is_text else default_collate(values)
    return batch
