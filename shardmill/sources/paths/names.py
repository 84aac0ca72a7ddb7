"""What the names of files, folders and columns say."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from shardmill.model.splits import STANDARD_SPLITS

# Formats that cannot be decoded are here too, so that they are rejected by name, not overlooked.
IMAGE_SUFFIXES = frozenset({
    "jpg", "jpeg", "jpe", "jfif", "jif", "mpo", "png", "apng", "gif", "bmp", "dib", "tif", "tiff",
    "webp", "avif", "avifs", "heic", "heif", "hif", "jp2", "j2k", "jpx", "jpf", "ppm", "pgm", "pbm",
    "pnm", "ico", "psd", "tga", "pcx", "qoi", "dds", "sgi", "jxl", "exr", "hdr", "svg", "eps",
    "dcm", "dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2",
})  # fmt: skip
_JUNK = frozenset({
    "__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "lost+found",
    "system volume information",
})  # fmt: skip
_ANNOTATIONS = frozenset({
    "csv", "tsv", "tab", "txt", "json", "jsonl", "ndjson", "xml", "parquet", "xlsx", "xls", "ods",
    "lst", "cls", "caption", "odgt", "manifest", "yaml", "yml", "pts", "ann", "anno", "gt", "list",
    "flist", "label", "labels", "tags", "geojson",
})  # fmt: skip
# Files that hold data, and that no reader opens.
OPAQUE_SUFFIXES = frozenset({"mat", "npy", "npz", "pkl", "pickle", "h5", "hdf5", "db", "sqlite"})
_ABOUT = re.compile(
    r"readme|licen[sc]e|copying|citation|credits|notice|submission|changelog|requirements"
    r"|(?<![a-z])(source|md5|sha\d+|checksum|log|attribution|author)s?(sums?)?(?![a-z])",
    re.IGNORECASE,
)

# The words of folders that say what they hold, and nothing of which image it is.
IMAGE_WORDS = frozenset({
    "images", "image", "imgs", "img", "jpeg", "jpg", "png", "jpegimages", "pngimages", "photos",
    "pictures", "rgb", "frames", "data", "input", "inputs", "original", "originals",
})  # fmt: skip
MASK_WORDS = frozenset({
    "mask", "masks", "gt", "gts", "groundtruth", "truth", "seg", "segs", "segmentation", "trimap",
    "segmentations", "trimaps", "semantic", "segmaps", "panoptic", "pixelmaps", "mattes",
})  # fmt: skip
LABEL_WORDS = frozenset({
    "label", "labels", "labeltxt", "annotation", "annotations", "annot", "anno", "annos", "ann",
    "trainannot", "valannot", "testannot", "xml", "xmls",
})  # fmt: skip
_QUALIFIERS = frozenset({
    "ground", "fine", "coarse", "left", "bit", "dir", "txt", "class", "object", "aug", "set", "v",
    "json", "all", "binary", "part", "padded", "resized", "raw", *STANDARD_SPLITS,
})  # fmt: skip
_ASIDE_WORDS = MASK_WORDS | LABEL_WORDS | {
    "test", "testing", "unlabeled", "unlabelled", "pred", "predict", "predictions", "preview",
    "previews", "thumbs", "thumbnails", "vis", "visualization", "visualizations", "overlay",
    "overlays", "docs", "assets", "figures", "runs",
}  # fmt: skip

# Folded names of columns. Of the groups of one role, an earlier one wins.
PATH_COLUMNS = (
    ("path", "filepath", "imagepath", "imgpath", "imageuri", "imagegcsuri", "relativepath"),
    ("filename", "file", "fname", "imagefile", "imagefilename", "imagename", "imgname", "image",
     "img", "images", "filepaths", "filenames", "paths", "uri", "photo", "picture"),
    ("imageid", "imgid", "fileid", "photoid", "imageindex", "url", "imageurl"),
    ("id", "idcode", "name"),
)  # fmt: skip
LABEL_COLUMNS = (
    ("label", "labels"),
    ("class", "classes", "classname", "classlabel", "labelname", "category", "categoryname"),
    ("target", "targets", "tags", "classid", "labelid", "categoryid", "finelabel"),
    ("breed", "species", "diagnosis"),
)
SPLIT_COLUMNS = ("split", "mluse", "set", "subset", "partition", "dataset", "usage", "phase")


def suffix_of(name: str) -> str:
    """Returns the extension in lower case, without its dot."""
    _, dot, suffix = name.rpartition(".")
    return suffix.lower() if dot else ""


def is_image_name(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return bool(dot) and suffix.lower() in IMAGE_SUFFIXES


def is_jpeg(name: str) -> bool:
    return suffix_of(name) in ("jpg", "jpeg")


def is_junk(name: str) -> bool:
    """Whether a file or folder is hidden, or one that systems and tools leave behind."""
    return name[:1] == "." or name.lower() in _JUNK


def may_hold_labels(name: str) -> bool:
    """Whether a file is of a kind that annotations come in, and is not about the dataset."""
    suffix = suffix_of(name.lower().removesuffix(".gz"))
    return (suffix in _ANNOTATIONS or suffix in OPAQUE_SUFFIXES) and not _ABOUT.search(name)


@lru_cache(maxsize=1 << 12)
def role_of(folder: str) -> str | None:
    """Returns `masks`, `labels` or `images` for names like `gtFine`, `label_2` or `train_imgs`."""
    found = set(words(folder)) - _QUALIFIERS
    if not found or not found <= IMAGE_WORDS | MASK_WORDS | LABEL_WORDS:
        return None
    return "masks" if found & MASK_WORDS else "labels" if found & LABEL_WORDS else "images"


def is_aside(path: str) -> bool:
    """Whether an image's folders say that it needs no label: it is for a test, or is a mask."""
    return _is_aside(path.rpartition("/")[0])


@lru_cache(maxsize=1 << 12)
def _is_aside(folder: str) -> bool:
    return not _ASIDE_WORDS.isdisjoint(words(folder))


def stem_of(path: str) -> str:
    """Returns a path's last name, less an image's extension. Other dots stay, as in `a.rf.31ab`."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] if is_image_name(name) else name


def row_id(name: str) -> str:
    """Returns `name` in NFC and as valid UTF-8. Bytes that are not are spelled out, as `\\xe9`."""
    if name.isascii():
        return name
    try:
        data = name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        data = name.encode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", data.decode("utf-8", "backslashreplace"))


def words(name: str) -> list[str]:
    """Returns the words of `trainImages_2` in lower case, without the numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def are_short_splits(names: Iterable[str]) -> bool:
    """Whether the names are a pair such as `DUTS-TR` and `DUTS-TE`."""
    return {"".join(words(name)[-1:]) for name in names} in ({"tr", "te"}, {"tr", "ts"})


def split_in(name: str) -> str | None:
    """Returns the one split that a name such as `train-00001.parquet` mentions."""
    found = {STANDARD_SPLITS[word] for word in words(name) if word in STANDARD_SPLITS}
    return found.pop() if len(found) == 1 else None
