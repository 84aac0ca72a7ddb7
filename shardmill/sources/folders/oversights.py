"""Signs that a folder is more than the classes or plain images that it is being read as."""

from __future__ import annotations

import re

from shardmill.model.splits import TEST
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.folders.layout import Layout
from shardmill.sources.paths.names import row_id, suffix_of
from shardmill.sources.paths.walk import Walker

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


class Oversights:
    """Is shown each image of a folder, and then warns of annotations that were not read as such."""

    def __init__(self, walker: Walker, layout: Layout, options: SourceOptions) -> None:
        self._walker, self._layout, self._options = walker, layout, options
        self._suspects: dict[str, str] = {}  # by the name of the image that each would belong to

    def see(self, path: str) -> None:
        if len(self._suspects) < _MOST_SUSPECTS and _is_like_a_mask(path):
            self._suspects.setdefault(_MARK.sub("", _stem(path)), path)

    def warnings(self) -> list[str]:
        """Says nothing where an option confirms how the folder is to be read."""
        options = self._options
        if options.source_format or options.label_column or options.masks:
            return []
        return [warning for warning in (self._unread(), self._masks()) if warning]

    def _unread(self) -> str | None:
        files, layout = list(self._walker.annotations.values()), self._layout
        confirm = f"confirm with --source-format {layout.format}"
        xml = next((file for file in files if suffix_of(file) == "xml"), None)
        if xml and not self._options.task:
            return f"{xml} is not read. Pass --task detect if it has boxes, or {confirm}."
        bare = any(b.classes is None and b.split != TEST for b in layout.branches.values())
        files = [f for f in files if not layout.place(f[: f.rfind("/") + 1])[1]]
        unnamed = [f for f in files if not any(f in text for text in layout.warnings)]
        if unnamed and (bare or not layout.is_labelled):
            return (
                f"Some images are read without labels, and {listing(unnamed, 3)} may have them. "
                f"Give the manifest as the source, export the annotations as COCO, or {confirm}."
            )
        return None

    def _masks(self) -> str | None:
        for path, _ in self._walker.images(ordered=False) if self._suspects else ():
            if (mask := self._suspects.get(_stem(path))) and not _is_like_a_mask(path):
                return (
                    f"{row_id(mask)} is stored as an image, but looks like the mask of "
                    f"{row_id(path)}. Name the folder of the masks with --masks, or confirm with "
                    f"--source-format {self._layout.format}."
                )
        return None
