"""Matching planned rows with the images that earlier builds have decoded already."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

from shardmill.imaging.prepare import content_hash
from shardmill.imaging.recipe import check_limits
from shardmill.model.errors import DataError
from shardmill.model.hashes import order_key
from shardmill.model.progress import Reporter
from shardmill.model.rejections import Rejected
from shardmill.options import ImageOptions
from shardmill.planning.plan import Plan
from shardmill.records.planned import PlannedRow
from shardmill.storage import Location
from shardmill.storage.spool import Spool
from shardmill.versions import layout
from shardmill.versions.attempt import Attempt, Origin
from shardmill.versions.entry import FLAT_NAMES, Entry
from shardmill.versions.index import read_flat
from shardmill.versions.tasks import Donor
from shardmill.versions.version import Version
from shardmill.writing.fetch import read_row

_CHECKSUMS_AT_ONCE = 16
_ID = FLAT_NAMES.index("id")


@dataclass(slots=True)
class Known:
    """An earlier entry. `donor` is the shard with its image; None for a dropped copy."""

    entry: Entry
    donor: Donor | None
    published: bool


@dataclass(slots=True)
class Match:
    """A planned row, and what is known of its image as it is now."""

    key: bytes
    row: PlannedRow
    known: Known | None


class Stock:
    """The entries of the last version and of unpublished attempts that made the same pixels."""

    def __init__(self, recipe: str, seed: int, reporter: Reporter) -> None:
        self._recipe, self._seed, self._reporter = recipe, seed, reporter
        self._spool = Spool()
        self._sources: list[tuple[Donor | None, bool]] = []

    def add_version(self, version: Version) -> None:
        metadata = version.metadata
        if metadata.pixel_recipe != self._recipe:
            self._reporter.say(
                f"Image options or libraries differ from those of {metadata.version}, so every "
                "image is decoded again."
            )
            return
        origin = Origin.of(metadata.features, metadata.pixel_recipe, metadata.compression)
        for shard in metadata.shards:
            donor = Donor(version.shard_file(shard.name), shard, origin, published=True)
            self._add(version.index_file(shard), donor, published=True)
        if metadata.duplicates.get("dropped"):
            self._add(version.folder / layout.DROPPED, None, published=True)

    def add_attempt(self, attempt: Attempt, *, only_full: bool = False) -> None:
        origin = attempt.origin()
        if origin is None or origin.pixel_recipe != self._recipe or (only_full and not origin.full):
            return
        for receipt in attempt.receipts():
            name = receipt.shard.name
            file = attempt.shard_file(name)
            if not file.is_file():  # the build ended as it was giving shards their names
                file = attempt.version_folder / name
            if file.is_file():
                donor = Donor(file, receipt.shard, origin, published=False)
                self._add(attempt.index_file(name), donor, published=False)
            if receipt.dropped:
                self._add(attempt.dropped_file(name), None, published=False)

    def _add(self, index: Location, donor: Donor | None, *, published: bool) -> None:
        number = len(self._sources)
        self._sources.append((donor, published))
        try:
            for flat in read_flat(index):
                self._spool.add(order_key(flat[_ID], self._seed), marshal.dumps((number, flat)))
        except DataError:
            if published:
                self._reporter.warn(f"{index} is missing or damaged, so its images are not reused.")

    def match(self, plan: Plan, *, checksum: bool) -> Iterator[Match]:
        """Yields each planned row in order. Of several entries that fit, the first added wins."""
        candidates = self._candidates(plan)
        options = plan.spec.image
        if not checksum:
            for key, row, known in candidates:
                same = known and [k for k in known if k.entry.fingerprint == row.fingerprint]
                yield Match(key, row, _first_allowed(same, row, options) if same else None)
            return

        def by_content(candidate: tuple[bytes, PlannedRow, list[Known]]) -> Match:
            key, row, known = candidate
            now = _content(row, options) if known else None
            same = (k for k in known if _stored_content(k.entry) == now)
            return Match(key, row, _first_allowed(same, row, options))

        with ThreadPoolExecutor(_CHECKSUMS_AT_ONCE) as threads:
            while some := list(islice(candidates, 4 * _CHECKSUMS_AT_ONCE)):
                yield from threads.map(by_content, some)

    def match_all(self, plan: Plan) -> Iterator[Match]:
        """Like `match`, for a stock that this very plan has just written, so all of it fits."""
        for key, row, known in self._candidates(plan):
            yield Match(key, row, known[0] if known else None)

    def _candidates(self, plan: Plan) -> Iterator[tuple[bytes, PlannedRow, list[Known]]]:
        groups = groupby(self._spool, itemgetter(0))
        group = next(groups, None)
        for key, row in plan:
            while group is not None and group[0] < key:
                group = next(groups, None)
            known = []
            for _, value in group[1] if group is not None and group[0] == key else ():
                number, flat = marshal.loads(value)
                known.append(Known(Entry.from_flat(flat), *self._sources[number]))
            yield key, row, known

    def close(self) -> None:
        self._spool.close()


def _first_allowed(known: Iterable[Known], row: PlannedRow, options: ImageOptions) -> Known | None:
    """Returns None also where today's limits might reject the image: a decoder will say."""
    best = min(known, key=lambda k: k.donor is None, default=None)
    if best is None or (isinstance(row.image, str) and row.size > options.max_file_mb * 1e6):
        return None
    try:
        if best.entry.facts is not None:
            check_limits(best.entry.facts, options)
    except Rejected:
        return None
    return best


def _content(row: PlannedRow, options: ImageOptions) -> tuple[bytes, bytes] | None:
    if row.image is None:
        return b"", b""
    try:
        image, mask = read_row(row, options)
    except Rejected:
        return None
    return content_hash(image), b"" if mask is None else content_hash(mask)


def _stored_content(entry: Entry) -> tuple[bytes, bytes]:
    return entry.facts.content_hash if entry.facts else b"", entry.mask_hash
