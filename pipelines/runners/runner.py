"""Choosing a Beam runner, and running a pipeline on it quietly and interruptibly."""

from __future__ import annotations

import importlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.model.progress import Reporter
from shardmill.model.text import count
from shardmill.options import BuildOptions
from shardmill.options.several import Source, sources_in
from shardmill.pipelines.runners.flags import IN_PROCESS, BeamFlags, Engine, read_flags
from shardmill.pipelines.runners.submission import SECONDS_TO_CANCEL, Submission
from shardmill.processes.cores import usable_cores
from shardmill.processes.own_process import hiding
from shardmill.processes.pool import Pool, ProcessDied
from shardmill.storage import Location, locate
from shardmill.storage.scratch import scratch_folder

_SECONDS_TO_WIND_DOWN = 10
_SECONDS_BETWEEN_LOOKS = 0.25
_THREADS_ASSUMED = 32
# Beam imports these if it can, which triples its time and memory. The embedded engine needs none.
_OPTIONAL = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apitools",
    "google.cloud.dataflow",
    "pandas",
    "pymongo",
)


class Runner:
    """Where pipelines run. Without Beam options, Beam is not imported until one does."""

    def __init__(self, beam_options: Sequence[str]) -> None:
        self._arguments = list(beam_options)
        self._flags = BeamFlags(Engine.EMBEDDED, "DirectRunner", {})
        if self._arguments:
            with _quiet_runners():
                self._flags = read_flags(self._arguments)
        self.workers, self.threads = 1, _THREADS_ASSUMED  # unless the runner tells
        self._submission = Submission()

    def for_stage(self, submission: Submission) -> Runner:
        """Returns this runner, ready to run that stage."""
        ready = copy(self)
        ready._submission = submission
        return ready

    def import_beam(self) -> None:
        """Comes before any module that imports it, so that the command can leave most of it out."""
        with hiding(_OPTIONAL if self.is_embedded else ()), _quiet_runners():
            pa.array([])  # Arrow too looks for pandas, once
            importlib.import_module("apache_beam")

    @property
    def is_embedded(self) -> bool:
        """Whether DoFns run on this machine, in Beam's embedded engine."""
        return self._flags.engine is Engine.EMBEDDED

    @property
    def needs_own_process(self) -> bool:
        """With LOOPBACK, Beam's worker would print each DoFn's traceback to the user's terminal."""
        if self._flags.engine is Engine.PORTABLE:
            from shardmill.pipelines.runners.portable_options import stays_on_this_machine

            if stays_on_this_machine(self._flags):
                return True
        return _is_under_ipython()

    def check(
        self, options: BuildOptions, source: object, output: Location, reporter: Reporter
    ) -> None:
        """Refuses, or warns of, what this runner cannot do, before any work starts."""
        flags = self._flags
        for name in flags.unheeded:
            reporter.warn(f"{name} has no effect on {flags.runner}.")
        if self.is_embedded:
            if any(flags.values.get(name, value) != value for name, value in IN_PROCESS.items()):
                reporter.warn(
                    "--direct_running_mode and --direct_num_workers are ignored: they open ports "
                    "to the network, and a build uses every core without them. See --workers."
                )
            return
        with _quiet_runners():
            if flags.engine is Engine.DASK:
                self._check_dask(options, reporter)
                elsewhere = True
            else:
                elsewhere = self._check_portable(reporter)
        if elsewhere and (local := _local_paths(options, source, output)):
            reporter.warn(
                f"{flags.runner} works on other machines, but {' and '.join(local)} "
                f"{'is a local path' if len(local) == 1 else 'are local paths'}. Every worker must "
                "see the images and OUTPUT at the same paths as this machine. Without a shared "
                "mount, use s3:// or gs://."
            )
        if options.transform.wanted:
            reporter.warn(
                f"tf.Transform runs on this machine, not on {flags.runner}, and reads the shards "
                "once they are written."
            )

    def _check_portable(self, reporter: Reporter) -> bool:
        """Returns whether the work leaves this machine."""
        from shardmill.pipelines.runners.on_portable import check_options
        from shardmill.pipelines.runners.portable_options import service_for, stays_on_this_machine

        check_options(self._arguments, self._flags, reporter)
        if stays_on_this_machine(self._flags):
            self.threads = usable_cores()
            return False
        if capacity := service_for(self._flags).capacity():
            self.threads = capacity.threads  # Not `workers`: a few copies are not worth a job.
            reporter.say(
                f"Runner: {self._flags.runner}, with {count(self.threads, 'slot')} on "
                f"{count(capacity.machines, 'worker')}"
            )
        return True

    def _check_dask(self, options: BuildOptions, reporter: Reporter) -> None:
        from shardmill.pipelines.runners.on_dask import worker_threads

        if options.shards.sharding == "runner":
            raise UsageError(
                "--sharding runner needs Beam's stock WriteToTFRecord, which DaskRunner cannot "
                "run. Leave it out: planned shards work there."
            )
        if threads := worker_threads(self._flags):
            self.workers, self.threads = len(threads), sum(threads)
            reporter.say(f"Runner: Dask, with {count(self.workers, 'worker')}")
        else:
            reporter.warn("The Dask cluster has no workers yet. The build waits for one.")

    def run(
        self, expand: Callable[[Any], object], on_interrupt: Callable[[], object] = int
    ) -> None:
        """Runs the pipeline that `expand` builds."""
        from shardmill.transforms.failures import recover_failure

        job = ExitStack()

        def stop() -> None:
            on_interrupt()
            job.close()

        with _quiet_runners(), job:
            error = _run_interruptibly(lambda: self._run(expand, job), stop)
        if error is not None:
            raise recover_failure(str(error)) or error

    def run_apart(self, expand: Callable[[Any], object], process: Pool) -> None:
        """Like `run`, in another process."""
        try:
            with scratch_folder() as folder, open(f"{folder}/said", "w+") as said:
                apart = replace(self._submission, say=partial(_append, said.name))
                job = process.submit(self.for_stage(apart).run, expand)
                while True:  # What that process prints is not shown.
                    over = wait([job], _SECONDS_BETWEEN_LOOKS).done
                    for line in said.read().splitlines():
                        self._submission.say(line)
                    if over:
                        return job.result()
        except KeyboardInterrupt:
            cancelling = SECONDS_TO_CANCEL if self._flags.engine is Engine.PORTABLE else 0
            process.close(grace=_SECONDS_TO_WIND_DOWN + cancelling)
            raise
        except ProcessDied as died:
            raise EnvironmentFailure(
                f"The process that runs Beam ended ({died}). The same call resumes the build."
            ) from None

    def _run(self, expand: Callable[[Any], object], job: ExitStack) -> None:
        if self._flags.engine is Engine.DASK:
            from shardmill.pipelines.runners.on_dask import run_on_dask

            run_on_dask(expand, self._arguments, self._flags, job)
        elif self._flags.engine is Engine.PORTABLE:
            from shardmill.pipelines.runners.on_portable import run_on_portable

            run_on_portable(expand, self._arguments, self._flags, self._submission, job)
        else:
            from shardmill.pipelines.runners.embedded import run_embedded

            run_embedded(expand, self._arguments)


def _append(file: str, line: str) -> None:
    with open(file, "a") as said:
        said.write(f"{line}\n")


def _is_under_ipython() -> bool:
    """There Beam imports its dataframe module, which fails with pandas 3, and refuses Dask."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and ipython.get_ipython() is not None


def _local_paths(options: BuildOptions, source: object, output: Location) -> list[str]:
    """Names the paths that workers would open, and that are not in an object store."""
    paths: list[tuple[str, object]] = []
    for one in sources_in(source) or [Source(source)]:
        own = one.options_after(options.source)
        # With --image-root, the driver reads SOURCE if the workers cannot.
        images = ("--image-root", own.image_root) if own.image_root else ("SOURCE", one.path)
        paths += images, ("--masks", own.masks)
    return [
        f"{name} ({os.fspath(path)})"
        for name, path in [*paths, ("OUTPUT", output.path)]
        if isinstance(path, str | os.PathLike) and locate(path).is_local
    ]


def _run_interruptibly(work: Callable[[], None], stop: Callable[[], None]) -> BaseException | None:
    """Returns what `work` raised. It runs in a thread, since Beam does not heed an interrupt."""
    errors: list[BaseException] = []
    finished = threading.Event()

    def guarded() -> None:
        try:
            work()
        except BaseException as error:  # noqa: BLE001 - raised again by the caller
            errors.append(error)
        finally:
            finished.set()

    threading.Thread(target=guarded, daemon=True).start()
    try:
        finished.wait()
    except KeyboardInterrupt:
        stop()
        finished.wait(_SECONDS_TO_WIND_DOWN)  # for DoFns to remove their temporary files
        raise
    return errors[0] if errors else None


@contextmanager
def _quiet_runners() -> Iterator[None]:
    logs = [logging.getLogger(name) for name in ("apache_beam", "distributed")]
    levels = [log.level for log in logs]
    root, placeholder = logging.getLogger(), logging.NullHandler()
    for log in logs:
        log.setLevel(logging.CRITICAL)
    root.addHandler(placeholder)  # or Beam's basicConfig would install a handler for good
    try:
        yield
    finally:
        root.removeHandler(placeholder)
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)
