"""What a YOLO dataset says of itself: Ultralytics' YAML, or Darknet's names and lists."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import yaml

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.sources.annotations.files import (
    IMAGE_FOLDERS,
    endings,
    followed,
    plain_path,
    split_named,
)
from shardmill.sources.annotations.glances import FirstLook, Glance
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.tables.boxes.values import MAX_CLASS_ID, class_name, read_lines, read_text
from shardmill.storage import Location

_LARGEST_YAML = 4_000_000
_USUAL_YAML = ("data.yaml", "dataset.yaml")
_NAME_FILES = ("classes.txt", "_darknet.labels", "labels.txt")


@dataclass
class YoloConfig:
    """`splits` has each split's folders and list files, as they are written."""

    root: Location
    file: Location | None = None
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    keypoints: bool = False


def find_yaml(look: FirstLook) -> YoloConfig | None:
    """Returns the dataset's YAML file, which is the source or lies in it."""
    if look.location.is_file():
        is_yaml = suffix_of(look.location.name) in ("yaml", "yml")
        return _read_yaml(look.location, strict=True) if is_yaml else None
    for seen in look.glances:
        files = seen.files("yaml", "yml")[:20]
        configs = [c for f in files if (c := _read_yaml(f, strict=f.name in _USUAL_YAML))]
        usual = [c for c in configs if c.file and c.file.name in _USUAL_YAML]
        if len(usual or configs) > 1:
            names = " and ".join(c.file.name for c in (usual or configs) if c.file)
            raise UsageError(f"{seen.folder} has {names}. Give the one to read as SOURCE.")
        if configs:
            return (usual or configs)[0]
    return None


def _read_yaml(file: Location, *, strict: bool) -> YoloConfig | None:
    """Returns None for YAML about something else. `strict` makes an error of what is no YAML."""
    info = file.info()
    if info is None or info.size > _LARGEST_YAML:
        return None
    try:
        # This loader leaves all as text, so that classes named `no`, `null` or `007` stay so.
        stored = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        if strict:
            raise UsageError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
        return None
    if not isinstance(stored, dict) or not stored.keys() & {"names", "nc"}:
        return None
    config = YoloConfig(file.parent, file, keypoints="kpt_shape" in stored)
    config.names = _names(file, stored.get("names"))
    for key, value in stored.items():
        paths = [p for p in (value if isinstance(value, list) else [value]) if isinstance(p, str)]
        paths = [plain_path(path) for path in paths if path.lower() not in ("", "null", "~")]
        if paths and (split := STANDARD_SPLITS.get(key.lower())):
            config.splits.setdefault(split, []).extend(paths)
    stated = plain_path(stored["path"]) if isinstance(stored.get("path"), str) else ""
    config.root = _root(file.parent, stated, [p for paths in config.splits.values() for p in paths])
    return config


def _root(home: Location, stated: str, paths: list[str]) -> Location:
    """Returns the dataset's folder. `path:` and the splits' paths are often another machine's."""

    def exists(location: Location | None) -> bool:
        return location is not None and (location.is_dir() or location.is_file())

    near = [home / ending for ending in endings(stated)]
    literal = followed(home, stated)
    candidates = [*near, home, literal] if stated.startswith("/") else [literal, *near, home]
    inner = [ending for path in paths for ending in islice(endings(path), 1)]
    for folder in filter(None, candidates):
        if any(exists(folder / path) for path in inner):
            return folder
    if any(exists(home / ending) for path in paths for ending in endings(path) if "/" in ending):
        return home
    # The file lies apart from its dataset, and each split has its whole path.
    found = [place for path in paths if (place := followed(home, path)) and exists(place)]
    root = found[0] if found else home
    while root != root.parent and found and not _is_root_of(root, found):
        root = root.parent
    return root


def _is_root_of(folder: Location, splits: list[Location]) -> bool:
    if folder.name.lower() in IMAGE_FOLDERS or split_named(folder.name) or folder.is_file():
        return False
    return all(f"{split.path}/".startswith(f"{folder.path}/") for split in splits)


def _names(file: Location, stored: Any) -> dict[int, str]:
    if not stored:
        return {}
    if isinstance(stored, str) and (file.parent / stored).is_file():
        return read_names(file.parent / stored)
    if isinstance(stored, list):
        stored = {str(index): name for index, name in enumerate(stored)}
    if not isinstance(stored, dict) or not all(
        key.isdecimal() and int(key[:9]) < MAX_CLASS_ID and isinstance(name, str)
        for key, name in stored.items()
    ):
        raise UsageError(f"{file}: 'names' must be a list of names, or lines such as '0: person'.")
    return _distinct({int(key): class_name(name) or key for key, name in stored.items()})


def read_names(file: Location) -> dict[int, str]:
    """Reads a name for each line. An empty line within the file keeps its number."""
    lines = read_text(file).strip().splitlines()
    return _distinct({index: class_name(line) for index, line in enumerate(lines) if line.strip()})


def _distinct(names: dict[int, str]) -> dict[int, str]:
    first = {name: index for index, name in sorted(names.items(), reverse=True)}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}


def is_names_file(name: str) -> bool:
    return name.lower() in _NAME_FILES or suffix_of(name) == "names"


def darknet_config(root: Location, glances: list[Glance]) -> YoloConfig:
    """Returns what files such as `classes.txt` and `train.txt` say, which may be nothing."""
    config = YoloConfig(root)
    for seen in glances:
        for file in (seen.folder / name for name in seen.others if is_names_file(name)):
            names = read_names(file)
            if config.file and names != config.names:
                raise UsageError(
                    f"{config.file} and {file} name the classes differently. Keep one of them."
                )
            config.file, config.names = config.file or file, names
        for file in seen.files("txt") if not seen.images or not seen.parts else ():
            split = STANDARD_SPLITS.get(file.name[:-4].lower())
            if split and any("." in line and " 0." not in line for line in read_lines(file)[:1]):
                config.splits.setdefault(split, []).append("/".join((*seen.parts, file.name)))
    return config
