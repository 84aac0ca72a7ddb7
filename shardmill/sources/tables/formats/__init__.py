"""The kinds of manifest file. A new kind is one file here, and one line in `FORMATS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import is_image_name, suffix_of
from shardmill.sources.tables.formats.arrays import read_npz
from shardmill.sources.tables.formats.delimited import read_delimited
from shardmill.sources.tables.formats.jsonl import read_json
from shardmill.sources.tables.formats.parquet import read_parquet
from shardmill.sources.tables.formats.path_list import read_list
from shardmill.sources.tables.lines import first_bytes
from shardmill.sources.tables.table import Table
from shardmill.storage import Location


@dataclass(frozen=True)
class Format:
    """A reader, with the extensions and the first bytes of its files."""

    read: Callable[[Location, SourceOptions], Table]
    suffixes: tuple[str, ...] = ()
    starts: tuple[bytes, ...] = ()


FORMATS = {
    "csv": Format(read_delimited, ("csv",)),
    "tsv": Format(read_delimited, ("tsv", "tab")),
    "vertex": Format(read_delimited),
    "list": Format(read_list),
    "jsonl": Format(read_json, ("jsonl", "ndjson", "json"), (b'{"', b"[{", b"\xef\xbb\xbf{")),
    "parquet": Format(read_parquet, ("parquet", "pq"), (b"PAR1",)),
    "npz": Format(read_npz, ("npz", "npy"), (b"\x93NUMPY",)),
}

_BY_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
_REMEDIES = {
    **dict.fromkeys(("xlsx", "xls", "xlsm", "ods", "numbers"), "Save the sheet as CSV."),
    **dict.fromkeys(("zip", "tar", "tgz", "7z", "rar", "bz2", "xz", "zst"), "Unpack it first."),
    **dict.fromkeys(("tfrecord", "tfrecords"), "To look into it, use `shardmill inspect`."),
}


def _suffix(name: str) -> str:
    return suffix_of(name.lower().removesuffix(".gz"))


def format_named(name: str) -> str | None:
    """Returns the format that a file's extension stands for."""
    return _BY_SUFFIX.get(_suffix(name))


def read_table(file: Location, options: SourceOptions) -> Table:
    """Opens a manifest as `--source-format` says, else as its first bytes or its name do."""
    if options.source_format in FORMATS:
        return FORMATS[options.source_format].read(file, options)
    if is_image_name(file.name):
        raise UsageError(f"{file} is one image. Give its folder, or a manifest of images.")
    if remedy := _REMEDIES.get(_suffix(file.name)):
        raise UsageError(f"{file} is no manifest that can be read. {remedy}")
    start = first_bytes(file)
    by_content = (key for key, kind in FORMATS.items() if start.startswith(kind.starts))
    name = next(by_content, None) or format_named(file.name)
    if name is None:
        return read_delimited(file, options, may_be_list=True)
    return FORMATS[name].read(file, options)
