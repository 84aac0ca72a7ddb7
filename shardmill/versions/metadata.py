"""`dataset.json`: what a version holds and how it was made."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from shardmill.imaging.recipe import has_same_heif, pixel_recipe
from shardmill.model.errors import DataError, UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import ASKED_FOR
from shardmill.options import ImageOptions
from shardmill.records.features import ENCODED, MASK, Schema
from shardmill.storage import Location

FORMAT_VERSION = 1
_RARE = ("restored_from", "purged", "remade_index")  # written only where they apply


@dataclass(frozen=True)
class ShardInfo:
    """One shard. `digest` stands for the planned rows it holds, so that it can be reused whole."""

    name: str
    split: str
    records: int
    bytes: int
    sha256: str
    digest: str = ""


@dataclass(frozen=True)
class ShardFormat:
    """What a later build must know of some shards in order to take images from them."""

    pixel_recipe: str
    compression: str
    image_key: str | None
    mask_key: str | None
    full: bool = False

    @staticmethod
    def of(schema: Schema, recipe: str, compression: str, *, full: bool = False) -> ShardFormat:
        image, mask = (schema[key].key if key in schema else None for key in (ENCODED, MASK))
        return ShardFormat(recipe, compression, image, mask, full)


@dataclass(frozen=True)
class StoredImage:
    """How images are stored. A side is None where the images differ in it."""

    encoding: str
    channels: int
    height: int | None = None
    width: int | None = None
    mask_ignore: int | None = None


@dataclass(frozen=True)
class Metadata:
    """The fields of `dataset.json`, which docs/format.md describes."""

    features: Schema
    classes: tuple[str, ...] = ()
    image: StoredImage | None = None
    task: str = "classify"
    keypoints: Keypoints | None = None
    compression: str = "none"
    shards: tuple[ShardInfo, ...] = ()
    splits: dict[str, int] = field(default_factory=dict)
    rows: int = 0
    written: int = 0
    rejected: int = 0
    rejections: dict[str, int] = field(default_factory=dict)
    excluded: dict[str, int] = field(default_factory=dict)
    annotation_problems: dict[str, int] = field(default_factory=dict)
    duplicates: dict[str, int] = field(default_factory=dict)
    quality: dict[str, int] = field(default_factory=dict)
    pixel_mean: list[float] | None = None
    pixel_std: list[float] | None = None
    statistics: dict[str, Any] = field(default_factory=dict)
    changes: dict[str, Any] | None = None
    transform: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    version: str = ""
    created: str = ""
    source: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    numbered_classes: bool = False
    pixel_recipe: str = ""
    plan_digest: str = ""
    restored_from: str | None = None
    purged: dict[str, Any] | None = None
    remade_index: bool = False

    @property
    def label_map(self) -> LabelMap:
        return LabelMap(self.classes, detection=self.task == "detect")

    @property
    def faults(self) -> dict[str, int]:
        """The `rejections` that count against `--max-rejects`: all that were not asked for."""
        return {reason: n for reason, n in self.rejections.items() if reason not in ASKED_FOR}

    def has_pixels_of(self, options: ImageOptions) -> bool:
        """Whether its images are what these options make, with this machine's libraries."""
        has_heif = "heif" in self.statistics.get("sources", {}).get("formats", ())
        is_same = self.pixel_recipe == pixel_recipe(options)
        return is_same and (not has_heif or has_same_heif(self.libraries))

    def shards_of(self, split: str) -> tuple[ShardInfo, ...]:
        return tuple(shard for shard in self.shards if shard.split == split)

    def for_workers(self) -> Metadata:
        """Returns it without what grows with the shards and the classes."""
        return dataclasses.replace(self, shards=(), statistics={}, classes=())

    def to_bytes(self) -> bytes:
        stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        stored["features"] = self.features.to_json()
        stored = {key: value for key, value in stored.items() if value or key not in _RARE}
        return json.dumps(stored, indent=1).encode() + b"\n"

    @staticmethod
    def read(file: Location) -> Metadata:
        """Reads a `dataset.json`. Keys that a later release of the same format adds are ignored."""
        try:
            stored = json.loads(file.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UsageError(
                    f"{file} has format version {stored['format_version']}, and this Shardmill "
                    f"reads up to {FORMAT_VERSION}. Upgrade Shardmill."
                )
            stored["features"] = Schema.from_json(stored["features"])
            stored["classes"] = tuple(stored["classes"])
            stored["image"] = stored["image"] and _from_json(StoredImage, stored["image"])
            stored["keypoints"] = _keypoints(stored.get("keypoints"))
            stored["shards"] = tuple(_from_json(ShardInfo, shard) for shard in stored["shards"])
            metadata: Metadata = _from_json(Metadata, stored)
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(
                f"{file} is damaged, or is not Shardmill's ({type(error).__name__}: {error}). "
                "Restore it, or move its folder away and build again."
            ) from None
        return metadata


def _from_json(cls: Any, stored: dict[str, Any]) -> Any:
    return cls(**{f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored})


def _keypoints(stored: dict[str, Any] | None) -> Keypoints | None:
    if stored is None:
        return None
    skeleton = tuple((one, other) for one, other in stored["skeleton"])
    return Keypoints(
        tuple(stored["names"]), stored["mirrored"] and (*stored["mirrored"],), skeleton
    )
