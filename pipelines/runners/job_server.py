"""Starting Beam's job server, and asking one which options it has.

Beam's own way of starting it works only in the main thread, lets Ctrl-C kill the server before the
job is cancelled, and leaves it running after a `kill -9`.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.storage.secrets import reason_of, without_secrets

_SECONDS_TO_END = 10
_LAST_LINES = 8
# Runs the command, and ends its process group when standard input closes, as when the driver dies.
_TIED = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" 3<&- </dev/null'
_EAGER = [("grpc.max_reconnect_backoff_ms", 200), ("grpc.initial_reconnect_backoff_ms", 200)]


def last_lines(text: str) -> str:
    """Returns the end of a runner's log or error, indented and without Java's stack frames."""
    lines = without_secrets(text).strip().splitlines()
    telling = [line for line in lines if not line.startswith(("\tat ", "\t... "))]
    return "  " + "\n  ".join(telling[-_LAST_LINES:])[-2000:]


@dataclass(frozen=True)
class JobServer:
    """A job server that this process has started."""

    endpoint: str
    process: subprocess.Popen[bytes]
    log: Path

    def require_alive(self) -> None:
        if (code := self.process.poll()) is not None:
            raise EnvironmentFailure(
                f"Beam's job server ended with status {code}. Its last words:\n"
                f"{last_lines(self.log.read_text(errors='replace'))}"
            )


def _command(described: Any) -> tuple[list[str], str]:
    try:
        command, endpoint = described.subprocess_cmd_and_endpoint()
    except (OSError, RuntimeError, ValueError) as error:
        raise EnvironmentFailure(
            f"Cannot get Beam's job server: {reason_of(error)}. Name a copy on this machine with "
            "--flink_job_server_jar, --spark_job_server_jar or --prism_location."
        ) from None
    if shutil.which(command[0]) is None:
        raise UsageError(
            f"Beam's job server needs {command[0]}, which is not on this machine. Install Java, "
            "or name it with --job_server_java_launcher."
        )
    return list(map(str, command)), endpoint


@contextmanager
def started(described: Any, folder: str) -> Iterator[JobServer]:
    """Runs the server that Beam has `described`, with its log in `folder`."""
    command, endpoint = _command(described)
    log = Path(folder, "job-server.log")
    with log.open("wb") as sink:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _TIED, "job-server", *command],
            stdin=subprocess.PIPE,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    with process:
        try:
            yield JobServer(endpoint, process, log)
        finally:
            process.terminate()  # on which Spark gives its executors back
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def declared_options(
    endpoint: str, seconds: float, stopped: threading.Event, require_alive: Callable[[], None]
) -> set[str]:
    """Waits for the job service, and returns the flags that it takes beside Python's."""
    end = time.monotonic() + seconds
    with grpc.insecure_channel(endpoint, _EAGER) as channel:
        describe = beam_job_api_pb2_grpc.JobServiceStub(channel).DescribePipelineOptions
        while True:
            try:
                answer = describe(
                    beam_job_api_pb2.DescribePipelineOptionsRequest(), timeout=seconds
                )
            except grpc.RpcError:
                require_alive()
                if time.monotonic() > end:
                    raise EnvironmentFailure(
                        f"The job service at {endpoint} does not answer. "
                        "Check that it is running, and its address."
                    ) from None
                if stopped.wait(0.1):
                    raise CancelledError from None
            else:
                return {f"--{option.name}" for option in answer.options}
