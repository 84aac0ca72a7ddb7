"""The names of everything in an OUTPUT. No other module spells one."""

from __future__ import annotations

import re

LATEST = "latest"
PRIVATE = ".shardmill"  # the lock, the history, and the work of builds that have not published
HISTORY = "history"  # within PRIVATE: what must outlast the versions
GIVEN = "given.json"  # within HISTORY: the version numbers and class ids so far
PURGING = "purging.mark"  # within HISTORY: there while a purge has not finished
NEWEST = "newest.json"  # within HISTORY: a copy of the newest version's METADATA

METADATA = "dataset.json"
INDEX = "index"
REJECTS = "rejects.jsonl"
DUPLICATES = "duplicates.jsonl"
QUALITY = "quality.jsonl"
DROPPED = "dropped.parquet"  # index entries of the copies that --dedupe left out
ASSIGNMENTS = "assignments.parquet"  # the splits that --stratify has ever chosen
PURGED = "purged.txt"  # the hashes of the ids that were purged
PROBLEMS = "annotation_problems.jsonl"
LABELS = "labels.txt"
LABEL_MAP = "label_map.pbtxt"
REPORT = "report.html"
TRANSFORM = "transform"
STEP = "step"  # what --step made of each row, for the next build
TFDS_INFO = "dataset_info.json"
TFDS_FEATURES = "features.json"
DALI = "dali"
TFDS_LABELS_SUFFIX = ".labels.txt"  # after a feature's name

# All that a version's folder holds beside its shards.
VERSION_FILES = frozenset(
    {METADATA, INDEX, REJECTS, DUPLICATES, DROPPED, ASSIGNMENTS, PROBLEMS, LABELS, LABEL_MAP}
    | {QUALITY, REPORT, STEP, TRANSFORM, TFDS_INFO, TFDS_FEATURES, DALI, PURGED}
)

_VERSION = re.compile(r"v(\d{4,})")
_SHARD = re.compile(r"(.+-\d{5,}-of-\d{5,})\.tfrecord(\.gz)?")


def version_name(number: int) -> str:
    return f"v{number:04d}"


def version_number(name: str) -> int | None:
    """Returns None unless `name` is that of a version's folder."""
    match = _VERSION.fullmatch(name)
    return int(match[1]) if match else None


def shard_suffix(compression: str) -> str:
    return ".tfrecord.gz" if compression == "gzip" else ".tfrecord"


def shard_name(split: str, number: int, count: int, compression: str) -> str:
    return f"{split}-{number:05d}-of-{count:05d}{shard_suffix(compression)}"


def looks_like_shard(name: str) -> bool:
    """Whether a reader's glob for shards would pick up a file of this name."""
    return ".tfrecord" in name and not name.startswith(".")


def is_of_a_version(name: str) -> bool:
    """Whether Shardmill writes a file or folder of this name into a version's folder."""
    return (
        name in VERSION_FILES or name.endswith(TFDS_LABELS_SUFFIX) or bool(_SHARD.fullmatch(name))
    )


def stem(shard: str) -> str:
    """Returns a shard's name without its extension."""
    match = _SHARD.fullmatch(shard)
    if match is None:
        raise ValueError(f"{shard!r} is not the name of a shard")
    return match[1]


def index_name(shard: str) -> str:
    """Returns the path of a shard's part of the index, within its version."""
    return f"{INDEX}/{stem(shard)}.parquet"


def dali_name(shard: str) -> str:
    """Returns the path of a shard's offset file, within its version."""
    return f"{DALI}/{stem(shard)}.idx"


def staged_name(shard: str) -> str:
    """Returns what a shard is called until it is published, so that no reader's glob finds it."""
    return f"{stem(shard)}.staged"
