"""For each parser, its seeds and what is done with a variation of one.

Anything but a result, a rejection or a `ShardmillError` is a finding: the command would exit 70.
"""

import json
from contextlib import chdir, suppress
from functools import cache

import shardmill
from shardmill.cli.job import read_job
from shardmill.imaging.prepare import accept, prepare_images
from shardmill.model.errors import ShardmillError, explained_os_errors
from shardmill.model.rejections import Rejected
from shardmill.options import BuildOptions, ImageOptions
from shardmill.storage.archives.opened import close_archives
from shardmill.writing.fetch import read_image
from tests.fuzz import seeds
from tests.sources.annotations.exports import write
from tests.sources.planned import plan, plan_build

_SMALL = {"max_pixels": 1_000_000}
_FITS = [ImageOptions(**_SMALL, **own).resolved() for own in ({}, {"size": 4, "encoding": "png"})]


def _serialize(planned):
    """Does what a decoder does with the first rows."""
    spec = planned.spec
    for row in planned.rows[:4]:
        with suppress(Rejected):
            files = [f if f is None else read_image(f, spec.image) for f in (row.image, row.mask)]
            image = None
            if row.image is not None:
                (image,) = prepare_images([accept(files[0], spec.image, files[1])], spec.image)
            boxes, _ = spec.boxes(row, image and image.facts)
            spec.serialize([row], [image] if image else [], [boxes])


def _source(seed, data):
    planned = plan(seed.command)
    _serialize(planned)
    return planned.rows and not planned.rejected


def _image(seed, data):
    with suppress(Rejected):
        accept(seeds.picture("PNG"), _FITS[1], mask=data)
    with suppress(Rejected):
        return [prepare_images([accept(data, options)], options) for options in _FITS]
    return None


def _records(seed, data):
    with suppress(ShardmillError):
        shardmill.inspect(seed.name)
    return _source(seed, data)


def _job(seed, data):
    values = read_job(seed.name)
    source, *_ = [values.pop(name, None) for name in ("source", "output", "beam_options", "json")]
    options = BuildOptions.from_flat(values)
    json.dumps(options.to_flat())
    paths = {own.path for own in source} if isinstance(source, list) else {source}
    return paths == {"../source"} and plan_build(source, "../out", options).rows


PARSERS = {
    "tables": (seeds.tables, _source),
    "annotations": (seeds.annotations, _source),
    "images": (seeds.images, _image),
    "records": (seeds.records, _records),
    "jobs": (seeds.jobs, _job),
    "archives": (seeds.archives, _source),
}


@cache
def seeds_of(parser):
    return PARSERS[parser][0]()


def attempt(parser, folder, number, content):
    """Reads `content` in place of a seed's. Returns whether it was found sound."""
    seed, home = seeds_of(parser)[number], folder / str(number) / "source"
    if not home.exists():
        write(home, seed.beside).mkdir(parents=True, exist_ok=True)
    write(home, {seed.name: (data := seed.mend(content))})
    try:
        with chdir(home), explained_os_errors():
            return PARSERS[parser][1](seed, data)
    finally:
        close_archives()
