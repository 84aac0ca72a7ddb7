import pickle
import random
from contextvars import copy_context
from functools import reduce
from typing import NamedTuple

from cattrs.preconf.json import make_converter

from shardmill.model.summaries import merged
from shardmill.processes.workers import Workers, on_progress, summary_type
from shardmill.storage import Location, locate

_JSON = make_converter()
_JSON.register_unstructure_hook(Location, str)
_JSON.register_structure_hook(Location, lambda path, _: locate(path))


class Stage(NamedTuple):
    title: str
    parts: int
    rows: int
    reported: int


class Apart(Workers):
    """Does what a runner may: pickles the work, runs a part twice, and merges JSON in any order."""

    machines = 2

    def __init__(self, count=2, fewest_rows=Workers.fewest_rows):
        self.count, self.fewest_rows, self.stages = count, fewest_rows, []

    def map(self, title, function, parts, rows):
        function, parts = pickle.loads(pickle.dumps((function, list(parts))))
        random.Random(len(self.stages)).shuffle(parts)
        context, reported = copy_context(), []
        context.run(on_progress.set, reported.append)
        summaries = [context.run(function, part) for part in parts]
        if len(parts) > 1:
            assert function(parts[0]) == summaries[0]
        self.stages.append(Stage(title, len(parts), rows, sum(reported)))
        kind = summary_type(function)
        return reduce(merged, (_JSON.loads(_JSON.dumps(s, kind), kind) for s in summaries), kind())
