"""The files with which `tfds.builder_from_directory` opens a version, written without TFDS."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from shardmill.records import features as keys
from shardmill.records.features import Feature
from shardmill.records.framing import OVERHEAD
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

Json = dict[str, Any]

_PACKAGE = "tensorflow_datasets.core.features"
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
_SHARD_TEMPLATE = "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}"
_ANY = -1  # a side of any length


def write_tfds_files(version: Version) -> None:
    """Describes a version to TFDS. Writes nothing for gzip shards, which TFDS cannot read."""
    metadata = version.metadata
    if metadata.compression != "none":
        return
    paths = _paths([feature.key for feature in metadata.features])
    tree: Json = {}
    for feature in metadata.features:
        *groups, leaf = paths[feature.key]
        level = tree
        for group in groups:
            level = level.setdefault(group, _group({}))["featuresDict"]["features"]
        level[leaf] = _connector(feature, metadata)
        if _is_class_id(feature, metadata) and _names_survive(metadata.classes):
            names = "".join(f"{name}\n" for name in metadata.classes).encode()
            if file := _names_file(paths[feature.key]):
                (version.folder / file).write_bytes(names)
    files = {layout.TFDS_FEATURES: _group(tree), layout.TFDS_INFO: _info(metadata, paths)}
    for name, content in files.items():
        (version.folder / name).write_bytes(json.dumps(content, indent=1).encode() + b"\n")


def _paths(stored: Sequence[str]) -> dict[str, list[str]]:
    """Returns where each key lies in the nested dictionaries, whose names TFDS joins with `/`.

    A name cannot be both a feature and a group, as `image` would be beside `image/height`. So the
    rest of such a key stays in one piece.
    """
    paths, taken = {}, set(stored)
    for key in stored:
        parts = key.split("/")
        depth = next(n for n in range(len(parts)) if "/".join(parts[: n + 1]) in taken)
        paths[key] = [*parts[:depth], "/".join(parts[depth:])]
    return paths


def _info(metadata: Metadata, paths: dict[str, list[str]]) -> Json:
    splits = []
    for split in dict.fromkeys(shard.split for shard in metadata.shards):
        shards = metadata.shards_of(split)
        splits.append(
            {
                "name": split,
                "shardLengths": [str(shard.records) for shard in shards],
                "numBytes": str(sum(shard.bytes - OVERHEAD * shard.records for shard in shards)),
                "filepathTemplate": _SHARD_TEMPLATE,
            }
        )
    info: Json = {
        "name": "shardmill",
        "version": f"{layout.version_number(metadata.version) or 1}.0.0",
        "fileFormat": "tfrecord",
        "splits": splits,
    }
    schema = metadata.features
    pair = [schema[name].key for name in (keys.ENCODED, keys.LABEL) if name in schema]
    # TFDS looks supervised keys up at the top level only, which they reach through --rename.
    if len(pair) == 2 and all(paths[key] == [key] for key in pair):
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": key} for key in pair]}}
    return info


def _connector(feature: Feature, metadata: Metadata) -> Json:
    image = metadata.image
    if image is not None and not feature.is_column and feature.name in (keys.ENCODED, keys.MASK):
        sides = [image.height or _ANY, image.width or _ANY]
        if feature.name == keys.MASK:
            return _image([*sides, 1], "png")
        if image.encoding != "raw":
            return _image([*sides, image.channels], image.encoding)
        # With two unknown sides TFDS would want a shape feature of its own, so pixels stay a list.
        shape = [_ANY, image.channels] if sides == [_ANY, _ANY] else [*sides, image.channels]
        return _tensor(shape, "uint8", "bytes")
    if _is_class_id(feature, metadata):
        label = _node(
            "class_label_feature.ClassLabel", classLabel={"numClasses": str(len(metadata.classes))}
        )
        if feature.arity == "scalar":
            return label
        return _node("sequence_feature.Sequence", sequence={"feature": label, "length": str(_ANY)})
    # A cell that may be empty is a list of one value or none: TFDS's own optional features would
    # fill the gap with a number that looks like data.
    return _tensor([] if feature.arity == "scalar" else [_ANY], _DTYPES[feature.dtype])


def _is_class_id(feature: Feature, metadata: Metadata) -> bool:
    is_label = not feature.is_column and feature.name in (keys.LABEL, keys.BOX_LABEL)
    return is_label and feature.dtype == "int64" and bool(metadata.classes)


def _names_file(path: Sequence[str]) -> str | None:
    """Returns the file in which TFDS looks for a feature's class names, if it can be a file."""
    name = "-".join(part.replace("/", ".") for part in path) + layout.TFDS_LABELS_SUFFIX
    return name if name.isprintable() and len(name.encode()) < 256 else None


def _names_survive(classes: Sequence[str]) -> bool:
    """Whether TFDS, which strips lines and drops empty ones, would give each id its own name."""
    return all(name and name == name.strip() and not {*name} & {"\n", "\r"} for name in classes)


def _node(python_class: str, **content: Json) -> Json:
    return {"pythonClassName": f"{_PACKAGE}.{python_class}", **content}


def _group(features: Json) -> Json:
    return _node("features_dict.FeaturesDict", featuresDict={"features": features})


def _shape(sides: Sequence[int]) -> Json:
    return {"dimensions": [str(side) for side in sides]}


def _image(sides: Sequence[int], encoding: str) -> Json:
    image = {"shape": _shape(sides), "dtype": "uint8", "encodingFormat": encoding}
    return _node("image_feature.Image", image=image)


def _tensor(sides: Sequence[int], dtype: str, encoding: str = "none") -> Json:
    tensor = {"shape": _shape(sides), "dtype": dtype, "encoding": encoding}
    return _node("tensor_feature.Tensor", tensor=tensor)
