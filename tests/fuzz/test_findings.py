"""What the fuzzer has found: a seed, what was put in place of a part of it, and what is said."""

import numpy as np
import pytest

from shardmill.imaging.prepare import accept
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.options import ImageOptions
from tests.fuzz.seeds import picture, with_png_checksums
from tests.fuzz.targets import attempt, seeds_of
from tests.sources.planned import plan

REFUSED = [
    ("tables", "m.npy", b"False, 'shape': (2, 8, 8), }", b" " * 28, "cannot be read as NumPy"),
    ("jobs", "../job.toml", b"{label}", "{²}".encode(), "is no field"),
    ("archives", "x.zip", b"cat/", b"c\0t/", "where none can be"),
    *(
        ("archives", "x.tar", b"00000000470\0", size.to_bytes(12, signed=True), "header claims -")
        for size in (-1, -(2**80))
    ),
    (
        "archives",
        "x.tar",
        b"119 path=d\xc3\xb6g/" + b"b" * 21,
        b"9" * 24 + b" path=dog/b",
        "damaged",
    ),
]


def varied(parser, name, old, new, folder):
    seeds = enumerate(seeds_of(parser))
    number, seed = next((n, s) for n, s in seeds if s.name == name and old in s.content)
    return attempt(parser, folder, number, seed.content.replace(old, new))


@pytest.mark.parametrize(
    ("parser", "name", "old", "new", "message"), REFUSED, ids=lambda v: ascii(v[:16])
)
def test_it_is_refused_clearly(parser, name, old, new, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        varied(parser, name, old, new, tmp_path)


def test_a_legends_infinite_level_is_no_colour(tmp_path):
    varied("annotations", "classes.json", b"[255", b"[1e999", tmp_path)
    assert plan(f"{next(tmp_path.iterdir())}/source out").classes == ["sky"]


def test_a_png_without_its_palette_is_rejected():
    data = with_png_checksums(picture("PNG", "P").replace(b"PLTE", b"null"))
    with pytest.raises(Rejected, match="no palette"):
        accept(data, ImageOptions().resolved())


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_in_a_mask_is_rejected_in_silence():
    mask = np.full((9, 12), 0x7F800001, np.uint32).view(np.float32)
    with pytest.raises(Rejected, match="holds nan"):
        accept(picture("PNG"), ImageOptions().resolved(), mask)
