"""Settling the choice of rows: what the options name must exist, and some need a look at all."""

from __future__ import annotations

from dataclasses import replace

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.planning.chooser import ROW_NAMES, Chooser
from shardmill.planning.class_limit import LimitJob, with_limit
from shardmill.planning.read import Survey
from shardmill.planning.splitter import Splitter, stratified
from shardmill.processes.workers import Workers
from shardmill.sources.several import COLUMN
from shardmill.storage import Location
from shardmill.versions.version import Version


def check_choice(
    chooser: Chooser,
    splitter: Splitter,
    survey: Survey,
    labels: set[str] | None,
    reporter: Reporter,
) -> None:
    """Raises `UsageError` for a name that no row has. `labels` is None for a regression."""
    if chooser.options.choice.max_per_class and not chooser.classes:
        raise UsageError(
            "--max-per-class needs labels or boxes, and no row has any. Choose rows with --sample."
        )
    if (condition := chooser.condition) is None:
        return
    columns = chooser.columns.types
    hidden = [name for name in ROW_NAMES if name in columns]
    others = [f"column_{name}" if name in hidden else name for name in columns]
    try:
        condition.check_names([*ROW_NAMES, *others])
    except UsageError as error:
        stored = " It sees only those of --columns." * (chooser.options.source.columns is not None)
        raise UsageError(f"{error}{stored}") from None
    for name in sorted(condition.names.intersection(hidden)):
        reporter.warn(f"In --where, {name} is the row's own. The column {name} is column_{name}.")
    if labels is not None:
        condition.check_values("label", labels)
        if "label" in condition.names and not survey.labelled_splits:
            raise UsageError("--where cannot test the label: no row has labels or boxes.")
    condition.check_values("split", {*splitter.shares, *survey.splits} - {""})
    if survey.of_sources:
        condition.check_values(COLUMN, survey.of_sources)


def settle_choice(
    job: LimitJob, survey: Survey, previous: Version | None, workers: Workers, folder: Location
) -> tuple[Chooser, Splitter]:
    """Stratifies the rows that are chosen, unless the choice depends on their split."""
    chooser, splitter = job.chooser, job.splitter
    if chooser.condition and "split" in chooser.condition.names:
        before = replace(chooser, condition=None)
        splitter = stratified(splitter, before, survey, previous, workers, folder)
        return with_limit(job._replace(splitter=splitter), workers), splitter
    chooser = with_limit(job, workers)
    return chooser, stratified(splitter, chooser, survey, previous, workers, folder)
