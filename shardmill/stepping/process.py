"""The supervised process in which a step runs. The user's code enters no other."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from shardmill.model.errors import DataError
from shardmill.model.hashes import order_hash
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.processes.pool import Pool, ProcessDied
from shardmill.records.columns import to_rows
from shardmill.stepping.call import Called, call_step, load_step
from shardmill.stepping.collect import row_of
from shardmill.stepping.job import SavedJob, SentJob
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.sorted_runs import KeyRange, read_range
from shardmill.writing.batches import Outcome, batches_of
from shardmill.writing.fetch import Contents, read_ahead

_CALLS_AHEAD = 2
# Loading a library may hold the interpreter's lock for long. An alarm ends a call that hangs.
_SPARE_SECONDS = 300
# One process is one core, and the order of a set must be the same in each.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


class _StepCall(NamedTuple):
    row: Row
    contents: Contents | Rejected
    only: Collection[str] | None


@dataclass(frozen=True)
class StepProcess:
    saved: SavedJob
    pool: Pool

    def results(
        self, tables: Iterable[pa.Table], only: Collection[str] | None = None
    ) -> Iterator[tuple[Row, Called | Rejection]]:
        """Calls the step on planned rows, whose files are read here meanwhile."""
        spec = self.saved.load().spec
        pending: deque[tuple[_StepCall, Future[Called | Rejection]]] = deque()
        for batch in batches_of(tables, spec):
            rows = to_rows(batch.table)
            read = chain.from_iterable(read_ahead(rows, spec.image))
            for row, contents in zip(rows, read, strict=True):
                call = _StepCall(replace(row, image=None, mask=None), contents, only)
                pending.append((call, self._submit(call)))
                if len(pending) > _CALLS_AHEAD:
                    yield self._finish(*pending.popleft())
        while pending:
            yield self._finish(*pending.popleft())

    def _submit(self, call: _StepCall) -> Future[Called | Rejection]:
        if isinstance(why := call.contents, Rejected):
            known: Future[Called | Rejection] = Future()
            known.set_result(Rejection(call.row.id, call.row.row, why.reason, why.detail))
            return known
        patience = self.saved.load().spec.image.decode_timeout + _SPARE_SECONDS
        return self.pool.submit(call_step, self.saved, *call, patience=patience)

    def _finish(
        self, call: _StepCall, future: Future[Called | Rejection], again: bool = False
    ) -> tuple[Row, Called | Rejection]:
        try:
            return call.row, future.result()
        except ProcessDied as died:
            if not again:
                return self._finish(call, self._submit(call), again=True)
            reason, detail = Reason.DECODER_CRASHED, f"the decoder or the step ended: {died}"
            if died.status == -signal.SIGALRM:
                seconds = self.saved.load().spec.image.decode_timeout
                reason = Reason.DECODER_TIMEOUT
                detail = f"decoding or the step took more than {seconds:g} seconds"
            return call.row, Rejection(call.row.id, call.row.row, reason, detail)


@contextmanager
def step_process(sent: SentJob) -> Iterator[StepProcess]:
    """Starts the process, and loads the user's code there. Raises `UsageError` if that fails."""
    # Within the driver's folder, which is removed even if this process is ended.
    within = partial(TemporaryDirectory, ignore_cleanup_errors=True)
    with (
        within(dir=sent.file.parent) if isinstance(sent, SavedJob) else scratch_folder() as folder,
        closing(Pool(1, "shardmill.stepping.call", {**_ENVIRONMENT, "TMPDIR": folder})) as pool,
    ):
        saved = sent if isinstance(sent, SavedJob) else sent.save(folder)
        try:
            pool.submit(load_step, saved, patience=_SPARE_SECONDS).result()
        except ProcessDied as died:
            raise saved.load().code.error(f"ended its process as it was loaded ({died}).") from None
        yield StepProcess(saved, pool)


def remake(sent: SentJob, examples: list[Row]) -> list[Outcome]:
    """Returns the images of examples that have no record, as it is damaged or was left out."""
    job, sources = sent.load(), {row_of(example) for example in examples}
    keys = sorted({order_hash(source, job.seed) for source in sources})
    tables = map(partial(read_range, job.rows), (KeyRange(key, key + 1) for key in keys))
    with step_process(sent) as process:
        results = process.results(tables, {example.id for example in examples})
        by_source = {row.id: result for row, result in results}
    return [_image_of(example, by_source[row_of(example)], job.code.name) for example in examples]


def _image_of(example: Row, result: Called | Rejection, step: str) -> Outcome:
    if isinstance(result, Rejection):
        return replace(result, id=example.id)
    made = {made.id: made.fingerprint for made in result.outcome.examples}
    if made.get(example.id) != example.fingerprint:
        raise DataError(
            f"--step: the record of {example.id!r} is not at hand, and {step} now makes another "
            "image than it did. Build again with --full."
        )
    return result.images[example.id]
