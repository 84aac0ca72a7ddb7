"""Signs that a folder is more than the classes or plain images that it is being read as."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from shardmill.model.splits import TEST
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.folders.layout import Layout
from shardmill.sources.paths.names import row_id, suffix_of

_MARK = re.compile(r"[_.-]mask$", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"masks?/", re.IGNORECASE)
_MOST_SUSPECTS = 100


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def _is_like_a_mask(path: str) -> bool:
    # Photographs of people who wear masks are JPEGs, and class masks are not.
    if "mask" not in path.lower() or suffix_of(path) in ("jpg", "jpeg"):
        return False
    return bool(_MARK.search(_stem(path)) or _MASK_FOLDER.search(path))


@dataclass
class Suspects:
    """The first images that are named like masks, by the name of the image each would belong to."""

    by_stem: dict[str, str] = field(default_factory=dict)

    def see(self, paths: Iterable[str]) -> None:
        for path in map(row_id, filter(_is_like_a_mask, paths)):
            if len(self.by_stem) < _MOST_SUSPECTS:
                self.by_stem.setdefault(_MARK.sub("", _stem(path)), path)

    def mask_of(self, path: str) -> str | None:
        return None if _is_like_a_mask(path) else self.by_stem.get(_stem(path))

    def warning(self, image: str, layout: Layout) -> str:
        return (
            f"{self.mask_of(image)} is stored as an image, but looks like the mask of {image}. "
            "Name the folder of the masks with --masks, or confirm with "
            f"--source-format {layout.format}."
        )


def unread_annotations(files: list[str], layout: Layout, options: SourceOptions) -> Iterator[str]:
    """Warns of files that were passed over, and may hold what the images were read without."""
    confirm = f"confirm with --source-format {layout.format}"
    xml = next((file for file in files if suffix_of(file) == "xml"), None)
    bare = any(b.classes is None and b.split != TEST for b in layout.branches.values())
    files = [f for f in files if not layout.place(f[: f.rfind("/") + 1])[1]]
    unnamed = [f for f in files if not any(f in text for text in layout.warnings)]
    if xml and not options.task:
        yield f"{xml} is not read. Pass --task detect if it has boxes, or {confirm}."
    elif unnamed and (bare or not layout.is_labelled):
        yield (
            f"Some images are read without labels, and {listing(unnamed, 3)} may have them. "
            f"Give the manifest as the source, export the annotations as COCO, or {confirm}."
        )
