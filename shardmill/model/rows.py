"""One example, from the source to its record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from shardmill.model.annotations import Objects

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Extent:
    """An image file that lies within a larger `file`, such as a shard of records."""

    file: str
    start: int
    size: int
    sha256: bytes


class StoredFile(bytes):
    """The image of a row that `keeps_bytes`."""


# A path or URL, the place or bytes of an image file, or uint8 pixels (height x width [x channels]).
ImageRef: TypeAlias = "str | Extent | bytes | NDArray[np.uint8]"


@dataclass(slots=True)
class Row:
    """One row of a source. Not frozen, only because millions are made and that costs time.

    Attributes:
        id: The id column, else the path as the source gives it (with `/`, in NFC), else a hash of
            the content. It decides the row's split, shard and order.
        row: The row's place in the source, from 1, for messages: a manifest's line number.
        image: What to decode, with any path absolute. None with `--no-image`.
        filename: What `image/filename` stores. It does not depend on where the source lies.
        labels: Class names, or the text of one regression target. Empty for no label.
        split: The source's own split, in its canonical spelling.
        group: The value of the `--group-by` column.
        columns: The other cells, untyped: `ColumnTypes` decides from the whole column.
        objects: The boxes, in a detection source.
        mask: The class mask, like `image`.
        source_id: The source's own numeric image id, as COCO has.
        fingerprint: `FileInfo.fingerprint` of the image, where listing it gave that for free.
        keeps_repeats: Whether rows of this id are all kept, and numbered in the order of `row`.
        keeps_bytes: Whether a PNG that needs no change is stored as it is, as a JPEG always is.
        size: Bytes of the image and mask. Reading fills in this, `fingerprint` and `missing`.
        missing: Says which of its files is not there.
        class_ids: Those of what is `named`. Planning fills in this and `annotation_hash`, settles
            `split` and `labels`, and turns `columns` into the values that the record stores.
        annotation_hash: Of the labels, boxes and columns.
    """

    id: str
    row: int
    image: ImageRef | None = None
    filename: str = ""
    labels: tuple[str, ...] = ()
    split: str | None = None
    group: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    objects: Objects | None = None
    mask: ImageRef | None = None
    source_id: int | None = None
    fingerprint: str | None = None
    keeps_repeats: bool = False
    keeps_bytes: bool = False
    size: int = 0
    missing: str | None = None
    class_ids: tuple[int, ...] = ()
    annotation_hash: bytes = b""

    @property
    def named(self) -> Sequence[str]:
        """The class of each box, or else the image's own."""
        return [box.label for box in self.objects.boxes] if self.objects else self.labels

    @property
    def is_remote(self) -> bool:
        """Whether its image lies in an object store."""
        file = self.image.file if isinstance(self.image, Extent) else self.image
        return isinstance(file, str) and file[:1] != "/"
