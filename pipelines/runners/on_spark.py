"""Spark. Its driver is Beam's job server, whose properties cut the work and whose end stops it."""

from __future__ import annotations

import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.pipelines.runners.rest import NO_ANSWER, ask
from shardmill.pipelines.runners.service import JobLink, Service

# Without it an executor starts Python, and imports TensorFlow, anew for each task.
_KEEP_WORKERS = "--environment_cache_millis=60000"
_UI_PORT = "-Dspark.ui.port="


@dataclass
class SparkService(Service):
    _ui_port: str | None = None

    @property
    def master(self) -> str | None:
        given: str = self.flags.values["spark_master_url"]
        return None if given.partition("[")[0] == "local" else given

    @property
    def is_local_by_default(self) -> bool:
        return self.master is None

    @property
    def lists_jobs(self) -> bool:
        return self._ui_port is not None

    def check(self, reporter: Reporter) -> None:
        if self.master and ":" in self.master and "://" not in self.master:
            raise UsageError("--spark_master_url needs its scheme, as in spark://HOST:7077.")

    def defaults(self, parts: int) -> list[str]:
        from apache_beam.utils.subprocess_server import pick_port

        values = self.flags.values
        if values["job_endpoint"] or values["spark_submit_uber_jar"]:
            return [_KEEP_WORKERS]
        # Spark's default counts the executors that have registered when the job starts: often none.
        tasks = values["parallelism"] if values["parallelism"] > 0 else parts
        ours = [f"-Dspark.default.parallelism={tasks}", f"{_UI_PORT}{pick_port(None)[0]}"]
        ports = (p for p in ours + values["job_server_jvm_properties"] if p.startswith(_UI_PORT))
        self._ui_port = list(ports)[-1].removeprefix(_UI_PORT)
        return [_KEEP_WORKERS, *(f"--job_server_jvm_property={setting}" for setting in ours)]

    def job_server(self, options: Any) -> Any:
        from apache_beam.runners.portability.spark_runner import SparkJarJobServer

        return None if self.flags.values["spark_submit_uber_jar"] else SparkJarJobServer(options)

    def find(self, name: str, result: Any) -> JobLink | None:
        if self._ui_port is not None:
            with suppress(*NO_ANSWER, LookupError):
                listed = ask(f"http://localhost:{self._ui_port}/api/v1/applications")
                return JobLink(listed[0]["id"], f"http://{socket.gethostname()}:{self._ui_port}")
        return None
