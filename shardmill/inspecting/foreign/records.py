"""Other people's TFRecords: understanding them from a sample, and reading them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardmill.inspecting.foreign.files import (
    Paths,
    RecordFile,
    as_locations,
    find_files,
    open_records,
)
from shardmill.inspecting.foreign.image import Looks, find_image, likely_pixels
from shardmill.inspecting.foreign.schema import (
    SeenFeatures,
    TypedFeatures,
    find_clash,
    find_classes,
    infer_schema,
)
from shardmill.inspecting.pixels import Features, parse_shape
from shardmill.inspecting.record import Record, RecordFormat
from shardmill.model.errors import DataError, EnvironmentFailure
from shardmill.model.findings import Finding
from shardmill.records.example import LARGEST_FOREIGN_RECORD, parse_foreign_example
from shardmill.records.features import Feature, Schema
from shardmill.records.framing import OVERHEAD, DamagedRecord, read_records

# The sample comes from the starts of files that are spread over the whole set.
_SAMPLE_FILES = 16
_SAMPLE_RECORDS = 1024
_SAMPLE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Scanned:
    """One sound record: its number and offset in its file, and its features."""

    file: RecordFile
    number: int
    offset: int
    size: int
    features: TypedFeatures


class ForeignRecords:
    """TFRecord files, and what a sample of their records shows.

    Attributes:
        path: What was asked for.
        files: In order of name, each with its own compression and split.
        schema: Every feature. A standard `name` maps to the `key` found; the rest are columns.
        image: How the image is stored. None if no feature is known to be one.
        shape: The height, width and channels of the sampled images, each None where they differ.
        file_format: Of sampled images that are files: `jpeg`, `png`, `jpeg, png` and so on.
        unshaped: Where `image` is None, the feature that looks like pixels without a shape.
        format: With the names of class ids, as far as the sample and files beside it give them.
        clash: A warning, if the sample gives one class id two names.
        counts: The records in each file, if the sample was all of them; else empty.
        damage: What could not be read while sampling.
    """

    def __init__(self, path: Paths, shape: str | Sequence[int] | None) -> None:
        sides = None if shape is None else parse_shape(shape)
        self.path, self.files = ", ".join(map(str, as_locations(path))), tuple(find_files(path))
        seen, sample = self._take_sample()
        self._dtypes = seen.dtypes()
        self.image = find_image(self._dtypes, sample, sides)
        self.schema = schema = infer_schema(seen, sample, self.image)
        looks = Looks(self.image)
        for features in sample:
            looks.add(features)
        self.shape, self.file_format = looks.shape, looks.formats
        self.unshaped = None if self.image else likely_pixels(self._dtypes, sample)
        self.clash = find_clash(schema, sample)
        classes = find_classes(schema, sample, self.files[0].location.parent)
        self.format = RecordFormat(schema, self.image, *classes)

    def _take_sample(self) -> tuple[SeenFeatures, list[Features]]:
        files, seen, sample, counts = self.files, SeenFeatures(), list[Features](), {}
        self.damage: list[Finding] = []
        step = math.ceil(len(files) / _SAMPLE_FILES)
        shares = len(files[::step])
        # Where the spread files are empty, the next of each stretch is tried.
        for file in (file for start in range(step) if not sample for file in files[start::step]):
            taken = size = 0
            for item in _scan(file):
                if isinstance(item, Finding):
                    self.damage.append(item)
                    continue
                if taken * shares >= _SAMPLE_RECORDS or size * shares >= _SAMPLE_BYTES:
                    break
                seen.add(item.features)
                sample.append({key: values for key, (_, values) in item.features.items()})
                taken, size = taken + 1, size + item.size
            else:
                counts[file] = taken
        self.counts = counts if len(counts) == len(files) and not self.damage else {}
        return seen, sample

    def widen(self, seen: SeenFeatures) -> None:
        """Adds to the schema of the sample what only the other records show."""
        known, dtypes = {feature.key: feature for feature in self.schema}, seen.dtypes()
        features = []
        for key, dtype in dtypes.items():
            feature = known.pop(key, None) or Feature(key, key, dtype, "scalar", is_column=True)
            arity = "list" if feature.arity == "list" else seen.arity(key)
            features.append(replace(feature, arity=arity))
        self.schema = Schema((*features, *known.values()))
        self.format = replace(self.format, schema=self.schema)
        self._dtypes = dtypes | self._dtypes

    @property
    def compression(self) -> str:
        """`none`, `gzip` or `zlib`; `mixed` where the files differ."""
        kinds = {file.compression for file in self.files}
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def no_image(self) -> str:
        """Says why `image` is None, and what to do."""
        if self.unshaped is None:
            return f"No feature of the records at {self.path} holds an image."
        return (
            f"The feature {self.unshaped!r} holds no image file, and the records state no shape "
            "that fits it. If it holds pixels, give their height, width and channels, as in "
            "--shape 28,28,1, or shape=(28, 28, 1) in Python."
        )

    def scan(self) -> Iterator[Scanned | Finding]:
        """Streams every record, and a finding for each that cannot be read."""
        for file in self.files:
            yield from _scan(file)

    def record(self, scanned: Scanned) -> Record:
        """Returns a scanned record, without any feature that is not of the schema's type."""
        strays = self.mistyped(scanned)
        features = {key: list(v) for key, (_, v) in scanned.features.items() if key not in strays}
        place = f"{scanned.file.name}, record {scanned.number}"
        return Record(features, scanned.file.split, place, self.format)

    def mistyped(self, scanned: Scanned) -> dict[str, str]:
        """Returns a message for each feature whose type is not that of the other records."""
        return {
            key: f"the feature {key!r} is {dtype}, and {self._dtypes[key]} in other records"
            for key, (dtype, values) in scanned.features.items()
            if values and self._dtypes.get(key, dtype) != dtype
        }


def _scan(file: RecordFile) -> Iterator[Scanned | Finding]:
    """Ends at the first damage, after which the places of records are unknown."""
    number = 0
    try:
        with open_records(file.location, file.compression) as opened:
            for offset, serialized in read_records(opened, LARGEST_FOREIGN_RECORD):
                try:
                    features = parse_foreign_example(serialized)
                except ValueError as error:
                    raise DamagedRecord(offset, str(error)) from None
                yield Scanned(file, number, offset, len(serialized) + OVERHEAD, features)
                number += 1
    except DamagedRecord as damage:
        yield Finding(file.name, number, damage.offset, damage.cause)
    except OSError as error:
        raise EnvironmentFailure(f"Cannot read {file.location}: {error}. Try again.") from None


def infer_records(path: Paths, *, shape: str | Sequence[int] | None = None) -> ForeignRecords:
    """Understands a TFRecord file, a folder, a glob, or a list of these, from a sample of records.

    `shape` is the (height, width, channels) of raw pixels that do not state their own. Raises
    `UsageError` where there are no TFRecord files, and `DataError` where no record is sound.
    """
    records = ForeignRecords(path, shape)
    if records.damage and not records.schema.features:
        raise DataError(f"No record can be read at {records.path}. {records.damage[0]}.")
    return records
