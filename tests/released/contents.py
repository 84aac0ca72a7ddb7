"""What a build stored, as plain values, and how two of those differ. It uses none of Shardmill."""

import gzip
import hashlib
import json
import re
import struct
from pathlib import Path

import pyarrow.parquet as pq

ABSENT = "(absent)"
# The same records, whose place the runner chose.
_PLACED = ("shard", "offset")
# What has been added since the release, which has nothing to compare it with.
_NEW_COLUMNS = ("brightness", "darkest", "lightest", "sharpness", "pixel_sums", "record_hash")
# Keys that the release lacks, with the value that they must have in a build that it can make.
_NEW_KEYS = {"excluded": {}, "keypoints": None}
# A local file's inode and change time, which follow the size and the time that the release kept.
_IDENTITY = re.compile(r"@[0-9a-f]+\.[0-9a-f]+")
_SAMPLED = 1000  # records in a shard, from which the release summed every fourth row of pixels
_WORK_FOLDER = re.compile(r"\.shardmill/\S+(?=/)")


def of_build(result, options):
    """Returns the result of a build and every file of its version, by name."""
    kept = _without(result, "seconds", "path", "quality", "duplicates")
    found = {"result": _without_new_keys(kept)}
    if result["error"]:
        found["result"]["error"] = _WORK_FOLDER.sub("WORK_FOLDER", result["error"]).splitlines()
    if result["status"] == "ok":
        found |= of_version(result["path"], placed=options.get("sharding") != "runner")
    return found


def of_version(version, *, placed=True):
    """Without `placed`, all is left out that depends on which shard holds a record."""
    files = sorted(path for path in Path(version).rglob("*") if path.is_file())
    found = {path.relative_to(version).as_posix(): _content(path) for path in files}
    found["dataset.json"] = _without(found["dataset.json"], "created", "libraries", "plan_digest")
    _leave_out_additions(found)
    _leave_out_the_recipe(found["dataset.json"])
    for counts in (found["dataset.json"][key] for key in ("rejections", "annotation_problems")):
        if "(order)" in counts:  # commonest first; the release left equal counts in no set order
            counts["(order)"] = [counts[key] for key in counts["(order)"]]
    if placed:
        return found
    del found["dataset.json"]["shards"], found["dataset_info.json"]
    for name in [name for name in found if "-of-" in name]:
        content, split = found.pop(name), name.partition("-")[0]
        if "records" in content:
            found[split] = sorted([*found.get(split, []), *content["records"]])
        else:
            rows = {key: _without(row, *_PLACED) for key, row in content["rows"].items()}
            found[split] = found.get(split, {}) | rows
    return found


def _leave_out_additions(found):
    found.pop("quality.jsonl", None)
    found["dataset.json"] = _without_new_keys(_without(found["dataset.json"], "quality"))
    found["dataset.json"]["source"].pop("reading", None)
    similar = [line for line in found["duplicates.jsonl"] if json.loads(line)["kind"] == "similar"]
    found["duplicates.jsonl"] = [line for line in found["duplicates.jsonl"] if line not in similar]
    counts = _without(found["dataset.json"]["duplicates"], "similar", "similar_leaks", "(order)")
    counts["groups"] -= len(similar)
    counts["label_conflicts"] -= sum(json.loads(line)["label_conflict"] for line in similar)
    found["dataset.json"]["duplicates"] = counts


def _leave_out_the_recipe(metadata):
    """The release's recipe names the HEIC decoder, and a shard's digest holds the recipe."""
    del metadata["pixel_recipe"]
    for shard in metadata["shards"]:
        del shard["digest"]


def _without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def _without_new_keys(mapping):
    if changes := mapping.get("changes"):  # a new count, of rows that are among the added
        mapping["changes"] = _without(changes, "renamed_and_relabelled")
    return {key: value for key, value in mapping.items() if (key, value) not in _NEW_KEYS.items()}


def _hash(data):
    return hashlib.sha256(data).hexdigest()[:16]


def _content(path):
    data = path.read_bytes()
    if ".tfrecord" in path.name:
        framed = gzip.decompress(data) if path.suffix == ".gz" else data
        return {"bytes": _hash(data), "records": list(map(_hash, _records(framed)))}
    if path.suffix == ".parquet":
        return _parquet(pq.read_table(path))
    if path.suffix == ".json":
        # The order of keys shows in messages and tables, so it is part of the content.
        return json.loads(data, object_pairs_hook=_with_order if path.stem == "dataset" else dict)
    if path.suffix == ".html":
        return "a page, which holds the time"
    return data.decode().splitlines()


def _with_order(pairs):
    counts = len(pairs) > 1 and all(type(value) is int for _, value in pairs)
    return dict(pairs) | ({"(order)": [key for key, _ in pairs]} if counts else {})


def _records(framed):
    start = 0
    while start < len(framed):
        end = start + 16 + struct.unpack_from("<Q", framed, start)[0]
        yield framed[start:end]
        start = end


def _parquet(table):
    key = "id" if "id" in table.column_names else "unit"
    table = table.drop_columns([name for name in _NEW_COLUMNS if name in table.column_names])
    rows = [
        {name: _hash(cell) if isinstance(cell, bytes) else cell for name, cell in row.items()}
        for row in table.to_pylist()
    ]
    for row in rows:
        if row.get("fingerprint"):
            row["fingerprint"] = _IDENTITY.sub("", row["fingerprint"])
        # A JPEG that is stored as it is was decoded more coarsely for its hash.
        if row.get("source_format") == "jpeg" and row["sha256"] == row["content_hash"]:
            del row["perceptual_hash"]
    return {
        "columns": {field.name: str(field.type) for field in table.schema},
        "order": [row[key] for row in rows],
        "rows": {str(row[key]): row for row in rows},
    }


def differences(released, current, place=""):
    """Yields a line for each value that differs."""
    if released == current:
        return
    if isinstance(released, dict) and isinstance(current, dict):
        if place.endswith("dataset.json") and released["splits"].get("train", 0) >= _SAMPLED:
            current = current | _near_statistics(released, current)
        for key in released if place.endswith("dataset.json > options") else released | current:
            within = f"{place} > {key}" if place else key
            yield from differences(released.get(key, ABSENT), current.get(key, ABSENT), within)
    elif isinstance(released, list) and isinstance(current, list):
        yield from _list_differences(released, current, place)
    else:
        yield f"{place}: {_brief(released)} in the release, {_brief(current)} now"


def _near_statistics(released, current):
    """Returns the release's pixel statistics where they differ only as its sample of rows may."""
    pairs = {key: (released[key], current[key]) for key in ("pixel_mean", "pixel_std")}
    return {
        key: old
        for key, (old, new) in pairs.items()
        if old and new and all(abs(a - b) < 0.3 for a, b in zip(old, new, strict=True))
    }


def _list_differences(released, current, place):
    old, new = ({json.dumps(item, sort_keys=True) for item in side} for side in (released, current))
    if len(released) != len(current) and old != new:
        yield from (f"{place}: only in the release: {item[:300]}" for item in sorted(old - new))
        yield from (f"{place}: only now: {item[:300]}" for item in sorted(new - old))
    elif len(released) != len(current):
        yield f"{place}: {len(released)} items in the release, {len(current)} now"
    elif old == new:
        yield f"{place}: the same items, in another order or number"
    else:
        for number, pair in enumerate(zip(released, current, strict=True)):
            yield from differences(*pair, f"{place}[{number}]")


def _brief(value):
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 400 else text[:400] + "..."
