"""Other people's TFRecords: understanding them from a sample, and reading them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shardmill.inspecting.foreign.files import (
    Paths,
    RecordFile,
    as_locations,
    find_files,
    open_records,
)
from shardmill.inspecting.foreign.image import Looks, SeenShape, find_image, likely_pixels
from shardmill.inspecting.foreign.schema import (
    Survey,
    TypedFeatures,
    find_box_classes,
    find_clash,
    find_classes,
    infer_schema,
)
from shardmill.inspecting.pixels import Features, ImageStorage, parse_shape
from shardmill.inspecting.record import Record, RecordFormat
from shardmill.model.errors import DataError, EnvironmentFailure
from shardmill.model.findings import Finding
from shardmill.records.example import parse_typed_example
from shardmill.records.features import Schema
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


@dataclass(frozen=True)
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
        classes: The names of class ids, as far as the sample and files beside it give them.
        box_classes: The same for the ids of boxes.
        clash: A warning, if the sample gives one class id two names.
        counts: The records in each file, if the sample was all of them; else None.
        damage: What could not be read while sampling.
    """

    path: str
    files: tuple[RecordFile, ...]
    schema: Schema
    image: ImageStorage | None = None
    shape: SeenShape = (None, None, None)
    file_format: str = ""
    unshaped: str | None = None
    classes: dict[int, str] = field(default_factory=dict)
    box_classes: dict[int, str] = field(default_factory=dict)
    clash: str | None = None
    counts: tuple[int, ...] | None = None
    damage: tuple[Finding, ...] = ()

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

    @cached_property
    def _dtypes(self) -> dict[str, str]:
        return {feature.key: feature.dtype for feature in self.schema}

    @cached_property
    def format(self) -> RecordFormat:
        return RecordFormat(self.schema, self.image, self.classes, self.box_classes)


def _scan(file: RecordFile) -> Iterator[Scanned | Finding]:
    """Ends at the first damage, after which the places of records are unknown."""
    number = 0
    try:
        with open_records(file.location, file.compression) as opened:
            for offset, serialized in read_records(opened):
                try:
                    features = parse_typed_example(serialized)
                except ValueError:
                    raise DamagedRecord(offset, "the record is not a tf.train.Example") from None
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
    records = sample_records(path, shape)
    if records.damage and not records.schema.features:
        raise DataError(f"No record can be read at {records.path}. {records.damage[0]}.")
    return records


def sample_records(path: Paths, shape: str | Sequence[int] | None) -> ForeignRecords:
    """Like `infer_records`, but returns even where no record is sound."""
    sides = None if shape is None else parse_shape(shape)
    files = find_files(path)
    survey, sample, damage, counts = Survey(), list[Features](), [], {}
    step = math.ceil(len(files) / _SAMPLE_FILES)
    shares = len(files[::step])
    # Where the spread files are empty, the next of each stretch is tried.
    for file in (file for start in range(step) if not sample for file in files[start::step]):
        taken = size = 0
        for item in _scan(file):
            if isinstance(item, Finding):
                damage.append(item)
                continue
            if taken * shares >= _SAMPLE_RECORDS or size * shares >= _SAMPLE_BYTES:
                break
            survey.add(item.features)
            sample.append({key: values for key, (_, values) in item.features.items()})
            taken, size = taken + 1, size + item.size
        else:
            counts[file] = taken
    complete = len(counts) == len(files) and not damage
    image = find_image(survey.dtypes(), sample, sides)
    schema = infer_schema(survey, sample, image)
    looks = Looks(image)
    for features in sample:
        looks.add(features)
    return ForeignRecords(
        path=", ".join(map(str, as_locations(path))),
        files=tuple(files),
        schema=schema,
        image=image,
        shape=looks.shape,
        file_format=looks.formats,
        unshaped=None if image else likely_pixels(survey.dtypes(), sample),
        classes=find_classes(schema, sample, files[0].location.parent),
        box_classes=find_box_classes(schema, sample, files[0].location.parent),
        clash=find_clash(schema, sample),
        counts=tuple(counts[file] for file in files) if complete else None,
        damage=tuple(damage),
    )
