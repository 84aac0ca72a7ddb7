"""What differs between the runners that have Beam's own workers. This is a plain job service."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardmill.model.progress import Reporter
from shardmill.pipelines.runners.flags import BeamFlags

_SECONDS_BETWEEN_LOOKS = 0.25


class JobLink(NamedTuple):
    """A job as its runner knows it, and where to watch it."""

    id: str
    url: str


class Capacity(NamedTuple):
    machines: int
    threads: int


@dataclass
class Service:
    """Knows one kind of runner. Each job has a new one."""

    flags: BeamFlags

    @property
    def master(self) -> str | None:
        """The cluster's address, where Beam's Java job server hands the job on to one."""
        return None

    @property
    def is_local_by_default(self) -> bool:
        """Whether Beam runs the DoFns in the driver, unless --environment_type is given."""
        return False

    @property
    def lists_jobs(self) -> bool:
        """Whether `find` may succeed later, if not at once."""
        return self.master is not None

    def check(self, reporter: Reporter) -> None:
        """Raises, or warns of, what would go wrong later."""

    def capacity(self) -> Capacity | None:
        return None

    def defaults(self, parts: int) -> list[str]:
        """Returns the options that spread so many parts. The user's own override them."""
        return []

    def job_server(self, options: Any) -> Any:
        """Returns Beam's description of the server that this machine must start, if any."""
        return None

    def find(self, name: str, result: Any) -> JobLink | None:
        """Returns the job of this name, once the runner lists it."""
        return None

    def wait(self, result: Any, stopped: threading.Event) -> str:
        """Returns the job's last state, or raises its error."""
        from apache_beam.runners.runner import PipelineState

        # Beam's own wait prints a traceback if the job server ends first.
        while not PipelineState.is_terminal(result.state):
            if stopped.wait(_SECONDS_BETWEEN_LOOKS):
                raise CancelledError
        return str(result.wait_until_finish())

    def cancel(self, name: str) -> None:
        """Ends what Beam's own cancelling leaves running. The job server has stopped by now."""


class PrismService(Service):
    @property
    def is_local_by_default(self) -> bool:
        return True

    def job_server(self, options: Any) -> Any:
        from apache_beam.runners.portability.prism_runner import PrismJobServer

        return PrismJobServer(options)
