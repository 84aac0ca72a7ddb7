"""WebDataset: tar files in which the neighbouring members of one name are a row.

The tars are one table, of which each is a stretch that a worker reads through. None is indexed.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Extent
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource
from shardmill.sources.encoding import decode
from shardmill.sources.paths.files import read_each, spread
from shardmill.sources.paths.fingerprints import in_place
from shardmill.sources.paths.names import IMAGE_SUFFIXES, is_junk, row_id, split_in, suffix_of
from shardmill.sources.tables.files import ManifestFile
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.manifest import manifest_source
from shardmill.sources.tables.table import Cells, Numbered, Table, columns_of
from shardmill.storage import Location
from shardmill.storage.archives.index import unpacked_name
from shardmill.storage.archives.tars import TarStream

WEBDATASET = "webdataset"
_IMAGE, _PATH = "image file", "image path"  # under names that no field is likely to have
_TEXTS = {"cls": "label", "txt": "caption", "caption": "caption"}
_MASKS = frozenset({"mask", "seg", "segmentation"})
_SAMPLE_TARS, _SAMPLE_ROWS, _SAMPLE_BYTES = 8, 1000, 32 << 20
_MOST_BYTES = 1 << 30  # of a member, which is read into memory
_NUMBERS = re.compile(r"(\s*-?[\d.]+){5,}\s*")


class _Tar(NamedTuple):
    """`path` is that below the source, and `rows` an estimate."""

    location: Location
    path: str
    split: str | None
    rows: int = 1


@dataclass
class _TarSample:
    """The members of one key, each under what follows the first dot of its name."""

    key: str
    members: dict[str, bytes | Extent | None] = field(default_factory=dict)
    repeats: bool = False
    size: int = 0


def _is_picture(ending: str) -> bool:
    return suffix_of(f".{ending}") in IMAGE_SUFFIXES


def _key_of(name: str) -> tuple[str, str]:
    folder, slash, last = name.rpartition("/")
    stem, _, ending = last.partition(".")
    return folder + slash + stem, ending


def _samples(file: Location) -> Iterator[_TarSample]:
    with file.open() as stream:
        tar = TarStream(file, stream)
        named = ((unpacked_name(header.name), header) for header in tar if not header.isdir())
        members = (
            (*_key_of(name), header)
            for name, header in named
            if not any(map(is_junk, name.split("/"))) and "." in name.rpartition("/")[2]
        )
        for key, own in groupby(members, lambda member: member[0]):
            sample = _TarSample(key)
            for _, ending, header in own:
                content: bytes | Extent | None = None
                is_used = _is_picture(ending) or ending.lower() in (*_TEXTS, "json")
                if is_used and header.isreg() and header.size <= _MOST_BYTES:
                    content = b"".join(tar.chunks(header))
                    if _is_picture(ending) and tar.is_plain and not header.issparse():
                        content = in_place(content, file, header.offset_data)
                sample.repeats |= ending in sample.members
                sample.members[ending], sample.size = content, sample.size + 768 + header.size
            yield sample


def _cells(tar: _Tar, sample: _TarSample, encoding: str | None) -> Cells | Rejected:
    members, name = sample.members, row_id(f"{tar.path}/{sample.key}")
    pictures = [ending for ending in members if _is_picture(ending)]
    masks = [ending for ending in pictures if ending.lower().rpartition(".")[0] in _MASKS]
    images = [ending for ending in pictures if ending not in masks]
    images = [ending for ending in images if "." not in ending] or images
    if len(images) != 1 or len(masks) > 1 or sample.repeats:
        has = "a member twice" if sample.repeats else listing([f".{ending}" for ending in members])
        return Rejected(Reason.BAD_ROW, f"{name} needs one image, and has {has}")
    cells: Cells = {}
    by_kind = {ending.lower(): content for ending, content in members.items()}
    try:
        for ending in ("json", *_TEXTS):
            if isinstance(content := by_kind.get(ending), bytes):
                text = decode(content, f"{name}.{ending}", encoding).strip()
                cells |= {_TEXTS[ending]: text} if ending in _TEXTS else _fields(text)
    except (ValueError, RecursionError) as error:
        return Rejected(Reason.BAD_ANNOTATION, f"{name}.{ending}: {error}")
    for column, ending in ((_IMAGE, images[0]), *(("mask", mask) for mask in masks)):
        unread = Rejected(Reason.UNREADABLE, f"{name}.{ending} is a link, or has over 1 GB")
        held = unread if members[ending] is None else members[ending]
        cells[column] = {"bytes": held, "path": f"{name}.{ending}"}
    split = {"split": tar.split} if tar.split else {}
    return split | cells | {_PATH: f"{name}.{images[0]}"}


def _fields(text: str) -> dict[str, Any]:
    value = json.loads(text)
    return value if isinstance(value, dict) else {"json": value}


def _records(tars: list[_Tar], encoding: str | None, span: Span) -> Iterator[Numbered]:
    """A row's number is its place in its own tar, so that no tar has to be counted first."""
    left = span.length or float("inf")
    for tar in tars[span.start :]:
        try:
            for number, sample in enumerate(_samples(tar.location), 1):
                yield number, _cells(tar, sample, encoding)
        except OSError as error:
            raise _unreadable(tar, error) from None
        if (left := left - tar.rows) <= 0:
            return


def _unreadable(tar: _Tar, error: OSError) -> UsageError:
    return UsageError(f"Cannot read {tar.location}: {error.strerror or error}. Make it readable.")


class Shards:
    """Some tars below a folder, and a sample from the starts of a few."""

    def __init__(self, root: Location, paths: list[str]) -> None:
        self._root = root
        self._tars = [_Tar(root / path, path, _split_of(path)) for path in paths]
        tried = list(spread(self._tars, _SAMPLE_TARS))
        # A split whose tars have other members must show in the sample.
        tried += {tar.split: tar for tar in self._tars if tar not in tried}.values()
        self._sample = list(chain.from_iterable(self._start(tar, len(tried)) for tar in tried))

    @staticmethod
    def _start(tar: _Tar, shares: int) -> Iterator[tuple[_Tar, _TarSample]]:
        size = 0
        try:
            for sample in islice(_samples(tar.location), _SAMPLE_ROWS // shares + 1):
                yield tar, sample
                if (size := size + sample.size) * shares > _SAMPLE_BYTES:
                    return
        except OSError as error:
            raise _unreadable(tar, error) from None

    @property
    def are_annotated(self) -> bool:
        """Whether in some tar most images have a label, a caption, fields or a mask beside them."""
        samples, annotated = Counter[_Tar](), Counter[_Tar]()
        for tar, sample in self._sample:
            cells = _cells(tar, sample, None)
            samples[tar] += 1
            if isinstance(cells, dict) and cells.keys() - {_IMAGE, _PATH, "split"}:
                is_boxes = _NUMBERS.fullmatch(str(cells.get("caption"))[:200]) or "shapes" in cells
                annotated[tar] += not is_boxes
        return any(2 * number > samples[tar] for tar, number in annotated.items())

    def open(self, options: SourceOptions, *, guess_label: bool) -> OpenedSource:
        cells = [_cells(tar, sample, options.text_encoding) for tar, sample in self._sample]
        good = [own for own in cells if isinstance(own, dict)]
        each = sum(sample.size for _, sample in self._sample) // max(len(self._sample), 1) + 1
        infos = read_each(lambda tar: tar.location.info(), self._tars, self._root)
        tars = [
            tar._replace(rows=1 + (info.size if info else 0) // each)
            for tar, info in zip(self._tars, infos, strict=True)
        ]
        endings = {ending.lower() for _, sample in self._sample for ending in sample.members}
        table = Table(
            WEBDATASET,
            f"{self._root} (its tar files)",
            columns_of(good),
            partial(_records, tars, options.text_encoding),
            good,
            typed=True,
            open_ended="json" in endings,
            hidden=frozenset({_PATH}),
            row_groups=tuple(tar.rows for tar in tars),
        )
        own = replace(
            options, source_format=None, path_column=_IMAGE, id_column=options.id_column or _PATH
        )
        guess = guess_label and endings.isdisjoint(_TEXTS) and "mask" not in table.columns
        source = manifest_source([ManifestFile(table)], own, None, guess_label=guess)
        source.detected["parts"] = f"{len(tars):,}"
        source.then(lambda _: _forget_own_columns(source))
        _forget_own_columns(source)
        used = {suffix for row in good for suffix in _endings_in(row)} | {*_TEXTS, "json"}
        if unused := sorted(f".{ending}" for ending in endings - used):
            source.warnings.append(f"Members that end in {listing(unused)} are not read.")
        return source


def _endings_in(cells: Cells) -> Iterator[str]:
    for column in (_IMAGE, "mask"):
        if isinstance(cell := cells.get(column), dict) and "bytes" in cell:
            yield _key_of(cell["path"])[1].lower()


def _forget_own_columns(source: OpenedSource) -> None:
    for role in [role for role, column in source.detected.items() if column in (_IMAGE, _PATH)]:
        del source.detected[role]


def _split_of(path: str) -> str | None:
    folder, _, name = path.rpartition("/")
    return split_in(name) or split_in(folder)
