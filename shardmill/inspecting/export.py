"""Records written back to files, with a manifest that builds again."""

from __future__ import annotations

import base64
import io
import json
import posixpath
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from PIL import ExifTags, Image

from shardmill.inspecting.pixels import open_file
from shardmill.inspecting.record import Record, RecordFormat, as_written
from shardmill.inspecting.safe_csv import MANIFEST, MARK, writing_csv
from shardmill.model.errors import DataError, UsageError
from shardmill.model.labels import LabelMap
from shardmill.records import features as keys
from shardmill.records.features import Feature
from shardmill.storage import Location
from shardmill.versions.layout import LABELS

FORMATS = ("jpeg", "png")

_QUALITY = 95
_MAX_CLASS_ID = 100_000
_MOST_SKIPPED = 100
_SUFFIX = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?|avif|heic)$", re.I)
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?", re.I)
# Names of columns that a build would give a meaning.
_RESERVED = ("path", "filepath", "imagepath", "label", "labels", "mask", "maskpath")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_BOX_DETAILS = {
    keys.AREA: "area",
    keys.IS_CROWD: "is_crowd",
    keys.DIFFICULT: "difficult",
    keys.TRUNCATED: "truncated",
}


@dataclass
class Export:
    """What an export wrote.

    Attributes:
        manifest: The path of the manifest.
        records: How many records it lists.
        skipped: How many were left out, because an image, a mask or boxes could not be read.
        problems: The first of those, each with its cause.
        command: A command that builds the export again.
    """

    manifest: str
    records: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)
    command: str = ""


def check_export_folder(folder: Location) -> None:
    """Raises `UsageError` unless the folder is new or empty, so that nothing can be overwritten."""
    if folder.is_file() or next(folder.children(), None) is not None:
        raise UsageError(f"{folder} is not empty. Give --export a new or empty folder.")


def export_records(
    records: Iterable[Record],
    format: RecordFormat,
    folder: Location,
    *,
    image_format: str | None = None,
    unique_ids: bool = False,
) -> Export:
    """Writes each record's image and mask into an empty folder, and the manifest last.

    An image file keeps its bytes and raw pixels become JPEG, unless `image_format` says otherwise.
    """
    export = Export(str(folder / MANIFEST))
    writer = _Writer(format, folder, image_format)
    with (folder / MANIFEST).writing() as path, writing_csv(path, writer.header) as add_row:
        for record in records:
            try:
                for row in writer.write(record):
                    add_row([row.get(name) for name in writer.header])
                export.records += 1
            except DataError as error:
                export.skipped += 1
                export.problems += [str(error)] * (export.skipped <= _MOST_SKIPPED)
        options = writer.finish()
    options += ["--id-column", "id"] * unique_ids
    export.command = shlex.join(["shardmill", "build", export.manifest, "OUTPUT", *options])
    return export


class _Writer:
    """Writes the files of one record after another, and gives their rows of the manifest."""

    def __init__(self, format: RecordFormat, folder: Location, image_format: str | None) -> None:
        self._format, self._folder, self._image_format = format, folder, image_format
        schema = self._schema = format.schema
        self._has_boxes = keys.XMIN in schema and format.image is not None
        self._has_label = keys.LABEL in schema or keys.LABEL_TEXT in schema
        self._multi_label = any(
            schema[name].arity == "list" for name in (keys.LABEL, keys.LABEL_TEXT) if name in schema
        )
        self._classes = dict(format.box_classes if self._has_boxes else format.classes)
        self._has_fractions = False  # class names that a build would take for a regression
        self._taken: Counter[str] = Counter()
        # Beside boxes, `label` is the class of the box.
        self._label = "image_label" if self._has_boxes else "label"
        self.header = ["path"] * bool(format.image) + [self._label] * self._has_label + ["split"]
        self.header += ["id"] * (keys.ID in schema) + ["mask"] * (keys.MASK in schema)
        if self._has_boxes:
            self.header += ["label", *_CORNERS]
            self.header += [column for name, column in _BOX_DETAILS.items() if name in schema]
        self._columns: dict[Feature, str] = {}
        for column in schema.columns:
            if format.image and column.key == format.image.shape_key:
                continue  # the image file has its size
            name = column.name
            while _folded(name) in {*map(_folded, [*self.header, MARK]), *_RESERVED}:
                name = f"column_{name}"
            self._columns[column] = name
            self.header.append(name)

    def write(self, record: Record) -> list[dict[str, Any]]:
        """Raises `DataError`, before any file is written, if a part of the record is unreadable."""
        cells = record.columns
        row = {name: _cell(cells[column.name]) for column, name in self._columns.items()}
        row["split"] = record.split
        if keys.ID in self._schema:
            row["id"] = record.id
        if self._has_label:
            row[self._label] = self._label_cell(record)
        if self._format.image is None:
            return [row]
        picture, boxes, mask = record.image, record.boxes, record.mask
        data, suffix = self._image_file(record, picture)
        stem = self._new_stem(record)
        row["path"] = f"images/{stem}.{suffix}"
        (self._folder / row["path"]).create(data)
        if mask is not None:
            row["mask"] = f"masks/{stem}.png"
            (self._folder / row["mask"]).create(_encoded(Image.fromarray(mask), "png"))
        self._classes.update(zip(record.box_labels, (box.label for box in boxes), strict=False))
        return [
            row
            | {"label": box.label or "object", "area": _cell(box.area)}
            | {flag: int(getattr(box, flag)) for flag in ("is_crowd", "difficult", "truncated")}
            | {
                corner: f"{getattr(box, corner) * side:.7g}"
                for corner, side in zip(_CORNERS, picture.size * 2, strict=True)
            }
            for box in boxes
        ] or [row]

    def finish(self) -> list[str]:
        """Writes the class names where ids depend on them. Returns the options for a build."""
        # Named, because ids and other columns may hold the names of images too.
        options = ["--path-column", "path"] if self._format.image else ["--no-image"]
        # Beside boxes the image's label stays a column: --label-column would give it to each box.
        options += ["--multi-label"] * (self._multi_label and not self._has_boxes)
        if self._columns and not (self._has_boxes or self._has_label):
            options += ["--label-column", "none"]
        if self._schema.label_kind == "float":
            options += ["--column-type", f"{self._label}=float"]
        elif self._has_fractions:
            options += ["--column-type", f"{self._label}=bytes"]
        for column, name in self._columns.items():
            if column.arity != "list" and column.dtype != "int64":
                options += ["--column-type", f"{name}={column.dtype}"]
        if names := self._class_names():
            (self._folder / LABELS).create("".join(f"{name}\n" for name in names).encode())
            options += ["--labels", str(self._folder / LABELS)]
        return options

    def _class_names(self) -> tuple[str, ...]:
        ids = {name: number for number, name in self._classes.items() if number >= 0}
        if (
            len(ids) < sum(number >= 0 for number in self._classes)
            or max(ids.values(), default=0) >= _MAX_CLASS_ID
            or not all(name and name.isprintable() for name in ids)
        ):
            return ()
        label_map = LabelMap.from_ids(ids, detection=self._has_boxes)
        return label_map.names if label_map.ids else ()

    def _label_cell(self, record: Record) -> Any:
        label, names = record.label, record.labels
        if self._schema.label_kind == "float":
            return _cell(label)
        if not self._has_boxes and label is not None:
            ids = label if isinstance(label, list) else [int(label)]
            self._classes.update(zip(ids, names, strict=False))
        self._has_fractions |= any(_FRACTION.fullmatch(name) for name in names)
        as_list = self._multi_label or len(names) > 1 or "".join(names).startswith("[")
        return _cell(names) if as_list else "".join(names)

    def _image_file(self, record: Record, picture: Image.Image) -> tuple[bytes, str]:
        stored, wanted = record.image_file, self._image_format
        if stored is not None:
            header = open_file(stored)
            kind = "jpeg" if header.format == "MPO" else str(header.format).lower()
            # A build would turn the picture upright, which TensorFlow does not, and leave its
            # annotations behind.
            annotated = self._has_boxes or keys.MASK in self._schema
            turned = annotated and header.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if wanted in (None, kind) and not turned:
                return stored, "jpg" if kind == "jpeg" else kind
            wanted = wanted or "png"
        wanted = wanted or ("png" if picture.mode == "RGBA" else "jpeg")
        return _encoded(picture, wanted), "jpg" if wanted == "jpeg" else "png"

    def _new_stem(self, record: Record) -> str:
        """Returns SPLIT/CLASS/NAME, of which no part can lead elsewhere and no other record has."""
        stored = posixpath.basename((record.filename or record.id).replace("\\", "/"))
        name = "" if record.id == record.place else _safe(_SUFFIX.sub("", stored))
        parts = [record.split, *(record.labels if len(record.labels) == 1 else ())]
        # Without dots, a folder cannot have the name of a file.
        folders = [_safe(part.replace(".", "_")) or "_" for part in parts if part]
        stem = first = "/".join([*folders, name or f"{len(self._taken):06d}"])
        while self._taken[stem.casefold()]:  # some file systems ignore case
            self._taken[first.casefold()] += 1
            stem = f"{first}-{self._taken[first.casefold()]}"
        self._taken[stem.casefold()] = 1
        return stem


def _safe(name: str) -> str:
    """Returns one part of a path that every file system takes, and that is not hidden."""
    plain = re.sub(r"[^\w .+()-]", "_", unicodedata.normalize("NFC", name))
    return plain.encode()[:120].decode(errors="ignore").strip(". ")


def _folded(name: str) -> str:
    return re.sub(r"[\s_./-]+", "", name.casefold())


def _encoded(picture: Image.Image, format: str) -> bytes:
    file = io.BytesIO()
    if format == "jpeg":
        opaque = picture.convert("RGB") if picture.mode == "RGBA" else picture
        opaque.save(file, "JPEG", quality=_QUALITY, subsampling=0)
    else:
        picture.save(file, "PNG")
    return file.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps([_cell(item) for item in value], ensure_ascii=False)
    if isinstance(value, float):
        return as_written(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
