"""Sources whose images lie within other files: records, and the tars of WebDataset."""

from __future__ import annotations

import re
from collections.abc import Callable

from shardmill.model.errors import UsageError
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import may_hold_labels
from shardmill.sources.paths.walk import file_start
from shardmill.sources.records.defaults import FOREIGN, OWN, version_at
from shardmill.sources.tables.files import is_glob, match_glob, split_glob
from shardmill.storage import Location
from shardmill.storage.archives.paths import TAR_SUFFIX, archive_stem

WEBDATASET = "webdataset"
FORMATS = (OWN, FOREIGN, WEBDATASET)
_TAR = re.compile(rf".+{TAR_SUFFIX}", re.IGNORECASE | re.DOTALL)
_RECORDS = re.compile(
    r".*\.(tfrecords?|tfrecs?|tfr|records?)(-\d+(-of-\d+)?)?(\.(gz|gzip|z|zz|zlib))?", re.IGNORECASE
)
_NUMBERED = re.compile(r"(.*[-_.])?(?!(19|20)\d\d$)\d{3,6}")  # a shard's number, not a year
_MOST_SNIFFED, _MOST_OFFERED = 8, 4


def is_webdataset_shard(path: Location, named: str | None) -> bool:
    """Whether a tar is one of a WebDataset, and not just a folder that was packed."""
    if named not in (None, WEBDATASET) or not (_TAR.fullmatch(path.name) and path.is_file()):
        return False
    if named or not _NUMBERED.fullmatch(archive_stem(path.name) or ""):
        return bool(named)
    from shardmill.sources.webdataset import Shards

    return Shards(path.parent, [path.name]).are_annotated


def open_any(
    look: FirstLook, as_files: Callable[[], OpenedSource], *, brings_labels: bool
) -> OpenedSource:
    """Opens a path as a container, or `as_files`: a folder of images, a manifest or annotations.

    A folder that `as_files` finds images for is read so, even if it also holds records or tars.
    """
    path, named = look.location, look.options.source_format
    if named in (None, OWN) and (version := version_at(path)):
        from shardmill.sources.records.opening import open_own

        return open_own(version, look.options)
    if named == OWN:
        raise UsageError(f"{path} is no version and no OUTPUT. Leave out --source-format {OWN}.")
    if named is not None and named not in FORMATS:
        return as_files()
    is_folder = path.is_dir()
    if named is None and is_folder and look.images:
        return as_files()
    root, paths = _files(look, is_folder)
    kind = named or _kind(root, paths)
    if kind is None:
        return as_files()
    if named is None and is_folder and (source := _with_images(as_files)):
        return source
    if kind == FOREIGN:
        from shardmill.sources.records.foreign import open_foreign

        return open_foreign(path, look.options, look.exclude)
    return _open_tars(
        look, root, match_glob(root, "**", look.exclude) if is_folder else paths, brings_labels
    )


def _files(look: FirstLook, is_folder: bool) -> tuple[Location, list[str]]:
    """Returns a folder, and the paths below it of the source's files; of a folder, a sample."""
    path = look.location
    if is_folder:
        return path, [file.relative for file in look.others]
    if path.is_file() or not is_glob(path.path):
        return path.parent, [path.name] * path.is_file()
    root, rest = split_glob(path.path)
    return root, match_glob(root, rest, look.exclude)


def _kind(root: Location, paths: list[str]) -> str | None:
    if any(map(_RECORDS.fullmatch, paths)):
        return FOREIGN
    if any(map(_TAR.fullmatch, paths)):
        return WEBDATASET
    bare = [path for path in paths if not may_hold_labels(path)][:_MOST_SNIFFED]
    return FOREIGN if any(_holds_records(root / path) for path in bare) else None


def _holds_records(file: Location) -> bool:
    from shardmill.inspecting.foreign.files import sniff

    return bool(file_start(file, 1)) and sniff(file)[1]


def _with_images(as_files: Callable[[], OpenedSource]) -> OpenedSource | None:
    """Opens a folder without image files, if its manifest has images elsewhere or in its cells."""
    try:
        source = as_files()
    except UsageError:
        return None
    finds_images = "images in" in source.detected or not source.warnings
    return source if finds_images else None


def _open_tars(
    look: FirstLook, root: Location, paths: list[str], brings_labels: bool
) -> OpenedSource:
    from shardmill.sources.webdataset import Shards

    options, tars = look.options, list(filter(_TAR.fullmatch, paths))
    if not tars:
        raise UsageError(f"{look.location} has no tar files. Leave out --source-format.")
    shards = Shards(root, tars)
    archives = [path for path in paths if archive_stem(path.rpartition("/")[2])]
    is_told = options.source_format or options.pattern or options.join
    if not (is_told or (archives == tars and shards.are_annotated)):
        choices = [Choice(f"what {p} holds", source=(root / p).path) for p in archives]
        named = {"source_format": WEBDATASET}
        by_name = {"pattern": f"**/{{label}}{tars[0][len(archive_stem(tars[0]) or '') :]}/**/{{}}"}
        together = [Choice("each tar as a class", by_name), Choice("all tars' images", named)]
        raise Unsettled(
            f"{look.location} holds no images but in archives, and those are no WebDataset with "
            "a .cls, .txt or .json beside each image.",
            choices[:_MOST_OFFERED] + together * (len(tars) > 1),
        )
    return shards.open(options, guess_label=not brings_labels)
