"""The kinds of manifest file. A new kind is one file here, and one line in `FORMATS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.doubts import Unsettled
from shardmill.sources.encoding import glimpse
from shardmill.sources.paths.names import is_image_name, suffix_of
from shardmill.sources.tables.formats import createml, cvat, idx, label_studio, mapping
from shardmill.sources.tables.formats.arrays import read_npz
from shardmill.sources.tables.formats.delimited import read_delimited
from shardmill.sources.tables.formats.jsonl import read_json
from shardmill.sources.tables.formats.parquet import read_parquet
from shardmill.sources.tables.formats.path_list import read_list
from shardmill.sources.tables.formats.pixel_columns import with_pixels_as_images
from shardmill.sources.tables.formats.sheet import read_sheet
from shardmill.sources.tables.lines import first_bytes
from shardmill.sources.tables.table import Table
from shardmill.storage import Location


@dataclass(frozen=True)
class Format:
    """A reader, with the extensions and the first bytes of its files.

    `is_in` tells a tool's export, by the start of its text, from other files of that extension.
    """

    read: Callable[[Location, SourceOptions], Table]
    suffixes: tuple[str, ...] = ()
    starts: tuple[bytes, ...] = ()
    is_in: Callable[[str], bool] | None = None


FORMATS = {
    "csv": Format(read_delimited, ("csv",)),
    "tsv": Format(read_delimited, ("tsv", "tab")),
    "vertex": Format(read_delimited),
    "list": Format(read_list),
    "jsonl": Format(read_json, ("jsonl", "ndjson", "json"), (b'{"', b"[{", b"\xef\xbb\xbf{")),
    "parquet": Format(read_parquet, ("parquet", "pq"), (b"PAR1",)),
    "npz": Format(read_npz, ("npz", "npy"), (b"\x93NUMPY",)),
    "xlsx": Format(read_sheet, ("xlsx", "xlsm", "xlsb", "xls", "ods")),
    "idx": Format(idx.read, ("idx", "idx3"), idx.STARTS),
    "cvat": Format(cvat.read, ("xml",), is_in=cvat.is_in),
    "label-studio": Format(label_studio.read, is_in=label_studio.is_in),
    "createml": Format(createml.read, is_in=createml.is_in),
    "json-map": Format(mapping.read, is_in=mapping.is_in),
}

_BY_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
_REMEDIES = {
    "numbers": "Export the sheet as CSV.",
    **dict.fromkeys(("7z", "rar", "bz2", "xz", "zst"), "Unpack it first."),
}
_HEAD = 1 << 18


def _suffix(name: str) -> str:
    plain = name.lower().removesuffix(".gz")
    return "idx" if idx.NAME.search(plain) else suffix_of(plain)


def format_named(name: str) -> str | None:
    """Returns the format that a file's extension stands for."""
    return _BY_SUFFIX.get(_suffix(name))


def read_table(file: Location, options: SourceOptions, white: int | None = None) -> Table:
    """Opens a manifest as `--source-format` says, else as its first bytes or its name do.

    `white` is for a table of pixels whose own first rows do not show it.
    """
    return with_pixels_as_images(_read(file, options), options, white)


def _read(file: Location, options: SourceOptions) -> Table:
    if options.source_format in FORMATS:
        return FORMATS[options.source_format].read(file, options)
    if is_image_name(file.name):
        raise UsageError(f"{file} is one image. Give its folder, or a manifest of images.")
    if remedy := _REMEDIES.get(_suffix(file.name)):
        raise Unsettled(f"{file} is no manifest that can be read. {remedy}")
    start = first_bytes(file, _HEAD)
    by_content = (key for key, kind in FORMATS.items() if start.startswith(kind.starts))
    name = next(by_content, None) or format_named(file.name)
    if name is None and (start.startswith(b"PK\3\4") or start[257:262] == b"ustar"):
        raise UsageError(
            f"{file} is an archive. Give it as a source of its own, and not in a glob, under a "
            "name that ends in .zip or .tar."
        )
    if name is None:
        return read_delimited(file, options, may_be_list=True)
    if name in ("jsonl", "cvat"):
        head = glimpse(start)
        name = next((key for key, f in FORMATS.items() if f.is_in and f.is_in(head)), name)
    return FORMATS[name].read(file, options)
