"""The small text files beside the shards."""

from __future__ import annotations

from shardmill.model.labels import LabelMap
from shardmill.storage import Location
from shardmill.versions import layout


def write_label_files(folder: Location, classes: LabelMap) -> None:
    """Writes `labels.txt`, whose line n is class n, and the Object Detection API's label map."""
    lines = ("\\n".join(name.splitlines()) + "\n" for name in classes.names)
    (folder / layout.LABELS).write_bytes("".join(lines).encode())
    items = (
        f'item {{\n  id: {number}\n  name: "{_escaped(name)}"\n}}\n'
        for name, number in classes.ids.items()
    )
    (folder / layout.LABEL_MAP).write_bytes("".join(items).encode())


def _escaped(name: str) -> str:
    return "".join(
        c if c.isprintable() and c not in '"\\' else "".join(f"\\{b:03o}" for b in c.encode())
        for c in name
    )
