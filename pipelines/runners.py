"""Choosing a Beam runner, and running a pipeline on it quietly and interruptibly."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from shardmill.options import BuildOptions
from shardmill.progress import Reporter
from shardmill.storage import Location
from shardmill.workers.crew import Crew

_SECONDS_TO_WIND_DOWN = 10


class Runner:
    """Where pipelines run. Without Beam options, Beam is not imported until one does."""

    def __init__(self, beam_options: Sequence[str]) -> None:
        self._arguments = list(beam_options)

    @property
    def is_embedded(self) -> bool:
        """Whether DoFns run in this process."""
        return True

    def check(
        self, options: BuildOptions, source: object, output: Location, reporter: Reporter
    ) -> None:
        """Refuses, or warns of, what this runner cannot do, before any work starts."""

    def run(self, expand: Callable[[Any], object], crew: Crew, parts: int) -> None:
        """Runs the pipeline that `expand` builds, whose `Create` has `parts` elements."""
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        from shardmill.transforms.failures import recover_failure

        def work() -> None:
            # FnApiRunner itself, since DirectRunner would first try to download Prism.
            pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions(self._arguments))
            expand(pipeline)
            pipeline.run().wait_until_finish()

        with _quiet_beam():
            error = _run_interruptibly(work, crew.stop)
        if error is not None:
            raise recover_failure(str(error)) or error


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
def _quiet_beam() -> Iterator[None]:
    beam_log, root = logging.getLogger("apache_beam"), logging.getLogger()
    level, placeholder = beam_log.level, logging.NullHandler()
    beam_log.setLevel(logging.CRITICAL)
    root.addHandler(placeholder)  # or Beam's basicConfig would install a handler for good
    try:
        yield
    finally:
        root.removeHandler(placeholder)
        beam_log.setLevel(level)
