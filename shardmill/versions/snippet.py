"""The line of Python that loads a dataset, for the summary and the report."""

from __future__ import annotations

import json

from shardmill.model.splits import TRAIN, split_order
from shardmill.versions.metadata import Metadata


def load_call(metadata: Metadata, output: str) -> str:
    """Returns a call of `load` that works: images of mixed sizes need a size to be batched."""
    image = metadata.image
    size = ", size=224" if image and not (image.height and image.width) else ""
    return f'shardmill.load({literal(output)}, "{first_split(metadata)}", batch_size=32{size})'


def first_split(metadata: Metadata) -> str:
    return min(metadata.splits, key=split_order, default=TRAIN)


def literal(text: str) -> str:
    """Returns `text` as Python source that is safe to print."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
