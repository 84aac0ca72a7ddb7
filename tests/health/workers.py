import pickle
import random
from contextvars import copy_context
from functools import reduce
from typing import NamedTuple

from shardmill.model.summaries import merged
from shardmill.processes.workers import Workers, on_progress, summary_type


class Stage(NamedTuple):
    title: str
    parts: int
    rows: int
    reported: int


class Apart(Workers):
    """Does what a runner may: pickles the work, runs a part twice, and merges in any order."""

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
        return reduce(merged, summaries, summary_type(function)())
