"""Reads a source as a build does: part by part, with all that travels copied on the way."""

import json
import pickle
import random
import tempfile
from collections import Counter
from functools import reduce

from cattrs.preconf.json import make_converter

from shardmill.model.rows import Row
from shardmill.model.summaries import merged
from shardmill.processes.workers import Workers, summary_type
from shardmill.sources.base import Remarks
from shardmill.sources.tables.identity import numbered
from shardmill.storage import Location, locate

_JSON = make_converter()
_JSON.register_unstructure_hook(Location, str)
_JSON.register_structure_hook(Location, lambda path, _: locate(path))


def sent(value):
    return pickle.loads(pickle.dumps(value))


def gathered(summaries, kind):
    """Merges summaries that came as JSON, in another order than they were made in."""
    texts = [json.dumps(_JSON.unstructure(summary, kind)) for summary in summaries]
    random.Random(0).shuffle(texts)
    return reduce(merged, (_JSON.loads(text, kind) for text in texts), kind())


class Distant(Workers):
    """Workers that share nothing with the driver."""

    def __init__(self, count=1, fewest_rows=Workers.fewest_rows):
        self.count, self.fewest_rows, self.stages, self.parts = count, fewest_rows, [], []

    def map(self, title, function, parts, rows):
        self.stages.append(title)
        return gathered([sent(function)(sent(part)) for part in parts], summary_type(function))


def read_items(source, workers=None):
    """Returns the rows, rejections and problems, with repeats numbered."""
    workers, items = workers or Distant(), []

    def read(parts):
        workers.parts += parts
        remarks = [Remarks() for _ in parts]
        for part, own in zip(parts, remarks, strict=True):
            items.extend((sent(part) if part.portable else part).rows(own))
        return gathered(remarks, Remarks)

    with tempfile.TemporaryDirectory() as folder:
        remarks = read(source.parts(workers, locate(folder)))
        read(source.finish(remarks, workers, locate(folder)))
    copies = Counter()
    for place, item in enumerate(items):
        if isinstance(item, Row) and item.keeps_repeats:
            copies[item.id] += 1
            items[place] = numbered(item, copies[item.id]) if copies[item.id] > 1 else item
    return items
