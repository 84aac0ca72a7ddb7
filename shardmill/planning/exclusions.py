"""The rows that were left out on request: counts by cause, and the ids that `--exclude` names."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.model.rejections import PURGE, Reason
from shardmill.model.summaries import Summary
from shardmill.model.text import count
from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from shardmill.processes.shuffle import rows_in
from shardmill.sources.encoding import decode
from shardmill.storage import Location, locate
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range, write_run
from shardmill.versions.ledger import Ledger, most_common
from shardmill.versions.sorted_index import with_keys

_JSON = re.compile(r'[{\[]\s*(["{]|$)')
NAMED = "--exclude names it"


@dataclass
class ChoiceCounts(Summary):
    """What the options that choose rows left out.

    Attributes:
        rows: By the name of the option.
        labels: Boxes or labels of images that stay, by the name of the option.
        emptied: The images that stay, and have none left.
    """

    rows: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    emptied: int = 0

    def by_cause(self, ledger: Ledger) -> dict[str, int]:
        """Accounts for a ledger's excluded rows. Those that no option left out were purged."""
        others = ledger.rejections[Reason.EXCLUDED] - self.rows.total()
        return most_common(self.rows + Counter({PURGE: others}))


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


def report_left_out(
    counts: ChoiceCounts, excluded: list[SortedRun], ledger: Ledger, reporter: Reporter
) -> None:
    """Tells what the counts of rejections do not, and warns of ids that no row has."""
    for option, labels in most_common(counts.labels).items():
        reporter.say(
            f"{flag(option)} leaves out {count(labels, 'box or label', 'boxes or labels')}."
        )
    if counts.emptied:
        reporter.say(
            f"That leaves none on {count(counts.emptied, 'image')}. To leave such negatives out, "
            "pass --where 'len(label) > 0'."
        )
    named = rows_in(excluded)
    if (unknown := named - counts.rows["exclude"]) > 0:
        met = {row.id for row in ledger.rejected_rows() if row.detail == NAMED}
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
