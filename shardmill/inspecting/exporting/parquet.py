"""Parquet files that Hugging Face `datasets` opens with their splits, images and classes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.inspecting.exporting.cells import CellMaker, ExportColumn
from shardmill.records.example import parse_example

CARD = "README.md"

# A reader fetches a row group to reach one of its rows.
_GROUP_IMAGES = 100
_GROUP_ROWS = 10_000
_GROUP_BYTES = 32_000_000

_TYPES = {
    "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
    "class": pa.int64(),
    "box": pa.list_(pa.float32()),
    "text": pa.string(),
    "binary": pa.binary(),
    "int64": pa.int64(),
    "float": pa.float32(),
}
_DTYPES = {"class": "int64", "text": "string", "float": "float32", "box": "float32"}


def items(records: Iterable[bytes], cells: CellMaker, name: str) -> Iterator[dict[str, Any]]:
    pictures = [column.name for column in cells.columns if column.kind == "image"]
    for record in records:
        row = cells(parse_example(record))
        yield row | {key: {"bytes": row[key], "path": None} for key in pictures}


def write(path: str, rows: Iterable[dict[str, Any]], cells: CellMaker) -> None:
    columns = cells.columns
    features = {column.name: _feature(column, cells.metadata.classes) for column in columns}
    schema = pa.schema(
        {c.name: pa.list_(_TYPES[c.kind]) if c.is_list else _TYPES[c.kind] for c in columns},
        {"huggingface": json.dumps({"info": {"features": features}})},
    )
    pictures = [column.name for column in columns if column.kind == "image"]
    # Image files do not compress, and their least and greatest would only swell the footer.
    plain = [c.name for c in columns if not c.is_list and c.kind not in ("image", "binary")]
    with (
        open(path, "wb") as sink,
        pq.ParquetWriter(
            sink,
            schema,
            compression="none" if pictures else "snappy",
            use_dictionary=plain,
            write_statistics=plain,
            write_page_checksum=True,
        ) as writer,
    ):
        for group in _groups(rows, pictures):
            writer.write_table(pa.Table.from_pylist(group, schema))


def read(path: str) -> Iterator[dict[str, Any]]:
    with open(path, "rb") as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        for group in range(parquet.num_row_groups):
            yield from parquet.read_row_group(group, use_threads=False).to_pylist()


def card(files: Mapping[str, Sequence[str]], digest: str) -> dict[str, bytes]:
    """Returns the dataset card, from which `datasets` learns the files of each split.

    Its cache goes by the card and the folder's name, so without the digest it would answer with
    an earlier export's rows.
    """
    lines = ["---", "configs:", "- config_name: default", f'  description: "content {digest}"']
    lines += ["  data_files:"]
    for split in files:
        # To `datasets` that name means every split.
        lines += [f'  - split: "{"all_" if split == "all" else split}"']
        lines += [f'    path: "{split}-*.parquet"']
    lines += ["---", "", "Exported by Shardmill. `export.json` has the classes and the counts.", ""]
    return {CARD: "\n".join(lines).encode()}


def _groups(rows: Iterable[dict[str, Any]], pictures: list[str]) -> Iterator[list[dict[str, Any]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(len(row[key]["bytes"]) for key in pictures)
        if size >= _GROUP_BYTES or len(group) == (_GROUP_IMAGES if pictures else _GROUP_ROWS):
            yield group
            group, size = [], 0
    if group:
        yield group


def _feature(column: ExportColumn, classes: Sequence[str]) -> dict[str, Any]:
    """Returns the column's type as `datasets` writes it. Old and new releases know `Sequence`."""
    feature: dict[str, Any] = {"_type": "Value", "dtype": _DTYPES.get(column.kind, column.kind)}
    if column.kind == "image":
        feature = {"_type": "Image"}
    elif column.kind == "class" and classes:
        feature = {"_type": "ClassLabel", "names": list(classes)}
    for _ in range((column.kind == "box") + column.is_list):
        feature = {"_type": "Sequence", "feature": feature}
    return feature
