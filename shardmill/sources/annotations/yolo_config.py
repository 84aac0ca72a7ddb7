"""What a YOLO dataset says of itself: Ultralytics' YAML, or Darknet's names and lists."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import yaml

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import shown
from shardmill.options.source import SourceOptions
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.encoding import read_lines, read_text
from shardmill.sources.paths.files import (
    IMAGE_FOLDERS,
    endings,
    followed,
    plain_path,
    split_named,
)
from shardmill.sources.paths.look import FirstLook, Glance
from shardmill.sources.paths.names import role_of, suffix_of
from shardmill.sources.tables.boxes.values import MAX_CLASS_ID, class_name, is_class_id
from shardmill.storage import Location

_LARGEST_YAML, _MOST_ITEMS = 4_000_000, 120_000
_LONGEST_PATH = 4096
_USUAL_YAML = ("data.yaml", "dataset.yaml")
_NAME_FILES = ("classes.txt", "_darknet.labels", "labels.txt", "_classes.txt")


@dataclass
class YoloConfig:
    """`splits` has each split's folders and lists, and `pose` the keys on points, as written."""

    root: Location
    file: Location | None = None
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    keypoints: bool = False
    pose: dict[str, Any] = field(default_factory=dict)
    names_in: dict[Location, dict[int, str]] = field(default_factory=dict)

    def names_for(self, file: Location) -> dict[int, str]:
        """Where folders number their classes differently, a label file goes by the nearest."""
        folder = file.parent
        while self.names_in and folder not in self.names_in:
            if folder in (self.root, folder.parent):
                one, other, *_ = self.names_in
                raise UsageError(
                    f"{one} and {other} name the classes differently, and {file} lies in neither. "
                    "Keep one file of names."
                )
            folder = folder.parent
        return self.names_in.get(folder, self.names)


def find_yaml(look: FirstLook) -> YoloConfig | None:
    """Returns the dataset's YAML file, which is the source or lies in it."""
    options = look.options
    if look.location.is_file():
        if suffix_of(look.location.name) not in ("yaml", "yml"):
            return None
        if config := _read_yaml(look.location, options, strict=True):
            return config
        raise _not_yolo(look.location, options)
    for seen in look.glances:
        files = seen.files("yaml", "yml")[:20]
        configs = [c for f in files if (c := _read_yaml(f, options, strict=f.name in _USUAL_YAML))]
        usual = [c for c in configs if c.file and c.file.name in _USUAL_YAML]
        if len(usual or configs) > 1:
            names = " and ".join(c.file.name for c in (usual or configs) if c.file)
            raise UsageError(f"{seen.folder} has {names}. Give the one to read as SOURCE.")
        if configs:
            return (usual or configs)[0]
    return None


def _not_yolo(file: Location, options: SourceOptions) -> Unsettled:
    """Offers the folders that another tool's settings name for images and masks."""

    def folders(stored: Any, role: str, depth: int = 0) -> Iterator[Location]:
        for key, value in stored.items() if isinstance(stored, dict) and depth < 3 else ():
            folder = followed(file.parent, plain_path(value)) if isinstance(value, str) else None
            if folder and role_of(str(key)) == role and folder.is_dir():
                yield folder
            yield from folders(value, role, depth + 1)

    stored = load_yaml(file, options, strict=True)
    both = zip(folders(stored, "images"), folders(stored, "masks"), strict=False)
    return Unsettled(
        f"{file} is not YOLO's YAML file, which has 'names', and no other YAML is read. Give the "
        "folder of the images.",
        [Choice("its images and masks", {"masks": masks.path}, own.path) for own, masks in both],
    )


def load_yaml(file: Location, options: SourceOptions, *, strict: bool) -> Any:
    """`strict` makes an error of what is no YAML."""
    info = file.info()
    if info is None:
        return None
    try:
        text = read_text(file, options.text_encoding) if info.size <= _LARGEST_YAML else None
        if text is None or sum(map(text.count, ",\n")) > _MOST_ITEMS:
            raise ValueError(f"it has over {_LARGEST_YAML:,} bytes or {_MOST_ITEMS:,} items.")
        # This loader leaves all as text, so that classes named `no`, `null` or `007` stay so.
        stored = yaml.load(text, yaml.BaseLoader)
        _check_expanded_size(stored)
        return stored
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        if strict:
            cause = " ".join(str(error).split())
            if isinstance(error, OverflowError) or cause.startswith("chr()"):
                cause = "a \\U in it names no character. Put that text in single quotes."
            raise UsageError(f"{file} is not valid YAML: {cause}") from None
        return None


def _check_expanded_size(stored: Any) -> None:
    left, waiting = _LARGEST_YAML, [stored]
    while waiting:
        value = waiting.pop()
        if (left := left - len(value or "") - 1) < 0:
            raise ValueError(f"its aliases expand to over {_LARGEST_YAML:,} characters.")
        if isinstance(value, dict | list):
            waiting += [*value, *value.values()] if isinstance(value, dict) else value


def _path(file: Location, key: str, text: str) -> str:
    if len(text) > _LONGEST_PATH or "\0" in text:
        raise UsageError(
            f"{file}: {key!r} has {shown(text)}, which is no path. Give one of at most "
            f"{_LONGEST_PATH:,} characters."
        )
    return plain_path(text)


def _read_yaml(file: Location, options: SourceOptions, *, strict: bool) -> YoloConfig | None:
    """Returns None for YAML about something else."""
    stored = load_yaml(file, options, strict=strict)
    if not isinstance(stored, dict) or not stored.keys() & {"names", "nc"}:
        return None
    config = YoloConfig(file.parent, file, keypoints="kpt_shape" in stored)
    config.pose = {k: stored[k] for k in ("kpt_shape", "kpt_names", "flip_idx") if k in stored}
    config.names = _names(file, stored.get("names"), options.text_encoding)
    for key, value in stored.items():
        paths = [p for p in (value if isinstance(value, list) else [value]) if isinstance(p, str)]
        paths = [path for path in dict.fromkeys(paths) if path.lower() not in ("", "null", "~")]
        if paths and (split := STANDARD_SPLITS.get(key.lower())):
            config.splits.setdefault(split, []).extend(_path(file, key, path) for path in paths)
    stated = _path(file, "path", stored["path"]) if isinstance(stored.get("path"), str) else ""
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


def _names(file: Location, stored: Any, encoding: str | None) -> dict[int, str]:
    if not stored:
        return {}
    if isinstance(stored, str) and (file.parent / stored).is_file():
        return read_names(file.parent / stored, encoding)
    if isinstance(stored, list):
        stored = {str(index): name for index, name in enumerate(stored)}
    if not isinstance(stored, dict) or not all(
        is_class_id(key) and isinstance(name, str) for key, name in stored.items()
    ):
        raise UsageError(
            f"{file}: 'names' must be a list of names, or lines such as '0: person' with numbers "
            f"below {MAX_CLASS_ID:,}."
        )
    return _distinct({int(key): class_name(name) or key for key, name in stored.items()})


def read_names(file: Location, encoding: str | None) -> dict[int, str]:
    """Reads a name for each line. An empty line within the file keeps its number."""
    lines = read_text(file, encoding).strip().splitlines()
    return _distinct({index: class_name(line) for index, line in enumerate(lines) if line.strip()})


def _distinct(names: dict[int, str]) -> dict[int, str]:
    first = {name: index for index, name in sorted(names.items(), reverse=True)}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}


def is_names_file(name: str) -> bool:
    return name.lower() in _NAME_FILES or suffix_of(name) == "names"


def darknet_config(root: Location, glances: list[Glance], encoding: str | None) -> YoloConfig:
    """Returns what files such as `classes.txt` and `train.txt` say, which may be nothing."""
    config = YoloConfig(root)
    for seen in glances:
        for file in (seen.folder / name for name in seen.others if is_names_file(name)):
            names = read_names(file, encoding)
            if config.names_in.setdefault(seen.folder, names) != names:
                raise UsageError(
                    f"{seen.folder} has files that name the classes differently, such as "
                    f"{file.name}. Keep one of them."
                )
            config.file = config.file or file
        for file in seen.files("txt") if not seen.images or not seen.parts else ():
            split = STANDARD_SPLITS.get(file.name[:-4].lower())
            first = read_lines(file, encoding)[:1] if split else []
            if split and any("." in line and " 0." not in line for line in first):
                config.splits.setdefault(split, []).append("/".join((*seen.parts, file.name)))
    usual, *others = [*config.names_in.values()] or [{}]
    if all(names == usual for names in others):
        config.names, config.names_in = usual, {}
    else:
        every = {name for names in config.names_in.values() for name in names.values()}
        config.names = dict(enumerate(sorted(every)))
    return config
