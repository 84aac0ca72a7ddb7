"""Plans a build of real sources, in several ranges as on a cluster, and reads no image."""

import tempfile
from collections import Counter

from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.pipelines.reading import describe, open_for
from shardmill.planning.decisions import decide, report_decisions
from shardmill.planning.exclusions import read_exclusions, report_left_out
from shardmill.planning.plan import make_plan
from shardmill.planning.read import read_source
from shardmill.planning.reuse import EarlierWork
from shardmill.records.columns import to_rows
from shardmill.storage import locate
from shardmill.versions.metadata import Metadata
from shardmill.versions.output import Output
from shardmill.versions.version import Version
from tests.sources.reading import Distant


class _Output(Output):
    previous = None

    def last_version(self):
        return self.previous


class Chosen:
    """`after` is an earlier one, which stands for the last version."""

    def __init__(self, source, after=None, **options):
        options, reporter = BuildOptions.from_flat(options), Reporter(quiet=True)
        workers, previous = Distant(count=2, fewest_rows=20), after and after.version
        with tempfile.TemporaryDirectory() as name:
            scratch = locate(name)
            output = type("Earlier", (_Output,), {"previous": previous})(scratch / "out")
            opened = open_for(source, output, options)
            ids = read_exclusions(options, scratch / "excluded")
            survey = read_source(opened, options, workers, scratch / "source")
            decided = decide(opened, survey, options, previous, workers, scratch, reporter, ids)
            plan = make_plan(survey, decided, EarlierWork(), workers, scratch / "plan", None, ids)
            report_left_out(plan.choices, ids, plan.ledger, reporter)
            varying = plan.varying_columns
            report_decisions(opened, survey, decided, varying, workers, scratch, reporter)
            shards = plan.shards(dict.fromkeys(plan.sizes, 1), "none")
            self.rows = {r.id: r for s in shards for table in s.tables() for r in to_rows(table)}
            self.rejected = sorted(plan.ledger.rejected_rows(), key=lambda r: (r.row, r.id))
        self.warnings, self.counts = "\n".join(reporter.warnings), plan.choices
        self.excluded, self.kind = plan.choices.by_cause(plan.ledger), decided.kind
        self.classes, self.types = decided.classes.label_map.ids, decided.columns.types
        self.splits = {row.id: row.split for row in self.rows.values()}
        self.named = {row.id: list(row.named) for row in self.rows.values()}
        self.totals = Counter(name for row in self.rows.values() for name in set(row.named))
        metadata = Metadata(
            decided.spec(varying).schema,
            decided.classes.label_map.names,
            task=opened.task,
            source=describe(source, opened),
            options=options.to_flat(),
        )
        self.version = Version(locate("v0001"), metadata)

    def shares(self, label):
        counts = Counter(row.split for row in self.rows.values() if label in row.named)
        return [counts[split] for split in ("train", "validation", "test")]


def table(path, header, rows):
    """Writes a CSV. Each path in its first column becomes a file, which is never read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
    for line in lines:
        (path.parent / line.replace(";", ",").partition(",")[0]).write_bytes(b"pixels")
    path.write_text("\n".join([header, *lines]) + "\n")
    return path
