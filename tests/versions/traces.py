"""Searching every byte under an OUTPUT, also where it is compressed or encoded."""

import base64
import html
import io
import json
import re
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from shardmill.storage import locate


def unpacked(data):
    """Yields the bytes of a file, and whatever lies packed in them."""
    yield data
    if data[:2] == b"\x1f\x8b":
        yield zlib.decompressobj(31).decompress(data)  # as much as there is of a cut file
    elif data[:4] == data[-4:] == b"PAR1":
        yield repr(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
    elif data[:15].lower() == b"<!doctype html>" or b"<html" in data[:200]:
        yield html.unescape(data.decode()).encode()


def thumbnails(data):
    for text in re.findall(rb"data:image/(?:jpeg|png|webp);base64,([\w+/=]+)", data):
        yield Image.open(io.BytesIO(base64.b64decode(text)))


def outline(image):
    return np.asarray(image.convert("RGB").resize((8, 8), Image.Resampling.BOX), float)


def traces(output, ids=(), images=()):
    """Returns the files that hold one of the ids, or one of the stored images or its thumbnail."""
    needles = [*images, *(text.encode() for id in ids for text in (id, json.dumps(id)[1:-1]))]
    outlines = [outline(Image.open(io.BytesIO(image))) for image in images]
    found, folder = set(), locate(output)
    for name, _ in folder.walk():
        if name == "latest":
            continue
        data = (folder / name).read_bytes()
        if any(needle in held for held in (name.encode(), *unpacked(data)) for needle in needles):
            found.add(name)
        for shown in map(outline, thumbnails(data)):
            if any(np.abs(shown - own).mean() < 12 for own in outlines):
                found.add(f"{name}: a thumbnail")
    return sorted(found)


def files_of(folder):
    return {name: (locate(folder) / name).read_bytes() for name, _ in locate(folder).walk()}
