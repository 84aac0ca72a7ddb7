"""The line of Python that loads a dataset, for the summary and the report."""

from __future__ import annotations

import json

from shardmill.dataset.metadata import Metadata
from shardmill.splits import TRAIN


def load_call(metadata: Metadata, output: str) -> str:
    """Returns a call of `load` that works: images of mixed sizes need a size to be batched."""
    split = next(iter(metadata.splits), TRAIN)
    image = metadata.image
    size = ", size=224" if image and not (image.height and image.width) else ""
    path = json.dumps(output, ensure_ascii=False) if output.isprintable() else repr(output)
    return f'shardmill.load({path}, "{split}", batch_size=32{size})'
