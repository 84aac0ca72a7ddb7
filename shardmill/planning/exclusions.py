"""The ids that `--exclude` names, as sorted runs that each range of rows can meet."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.model.rejections import Reason
from shardmill.model.text import count
from shardmill.options import BuildOptions
from shardmill.processes.shuffle import rows_in
from shardmill.sources.encoding import decode
from shardmill.storage import Location, locate
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range, write_run
from shardmill.versions.ledger import Ledger
from shardmill.versions.sorted_index import with_keys

_JSON = re.compile(r'[{\[]\s*(["{]|$)')


def read_exclusions(options: BuildOptions, folder: Location) -> list[SortedRun]:
    """Returns runs with an `id` column, in which each id stands once."""
    ids = {
        id
        for path in options.choice.exclude
        for id in ids_in_file(locate(path), options.source.text_encoding, "--exclude")
    }
    if not ids:
        return []
    table = pa.table({"id": pa.array(sorted(ids), pa.large_string())})
    return write_run(folder / "ids", with_keys(table, options.splits.seed))


def ids_in(runs: Sequence[SortedRun], keys: KeyRange) -> set[str]:
    table = read_range(runs, keys)
    return set() if table is None else set(table["id"].to_pylist())


def warn_of_unknown_ids(excluded: list[SortedRun], ledger: Ledger, reporter: Reporter) -> None:
    named = rows_in(excluded)
    if (unknown := named - ledger.rejections[Reason.EXCLUDED]) > 0:
        met = {row.id for row in ledger.rejected_rows() if row.reason is Reason.EXCLUDED}
        reporter.warn(
            f"--exclude names {count(named, 'id')}, and no row has {unknown:,} of them, such as "
            f"{min(ids_in(excluded, KeyRange()) - met)!r}. Spell each as the index or "
            "quality.jsonl does."
        )


def ids_in_file(file: Location, encoding: str | None, option: str) -> Iterator[str]:
    """Yields the id on each line, or in each JSON object, of the file that `option` names."""
    try:
        text = decode(file.read_bytes(), f"{option} {file}", encoding)
    except OSError as error:
        raise UsageError(
            f"{option} {file}: {error.strerror or error}. Give a file with an id on each line."
        ) from None
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if _JSON.match(line):
            yield _id_in(line, f"{option} {file}, line {number:,}")
        elif line:
            yield line


def _id_in(line: str, place: str) -> str:
    try:
        id: str = json.loads(line)["id"]
        id.encode()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UsageError(
            f'{place} is no JSON object with an "id" that is text. Give lines as quality.jsonl '
            "has them, or an id on each line."
        ) from None
    return id
