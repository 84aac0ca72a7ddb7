"""Google Cloud Dataflow."""

from __future__ import annotations

import threading
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.pipelines.runners.service import JobLink, Service


class DataflowService(Service):
    def check(self, reporter: Reporter) -> None:
        try:
            import apache_beam.runners.dataflow.internal.apiclient  # noqa: F401
        except ImportError as error:
            raise UsageError(
                f"DataflowRunner needs Beam's gcp extra ({error}). "
                "Run: pip install 'apache-beam[gcp]'"
            ) from None

    def defaults(self, parts: int) -> list[str]:
        # Otherwise each vCPU gets a Python, and so a TensorFlow. One alone has as many threads.
        experiments = ",".join(self.flags.values["experiments"] or ())
        chosen = "use_multiple_sdk_containers" in experiments
        return [] if chosen else ["--experiments=no_use_multiple_sdk_containers"]

    def wait(self, result: Any, stopped: threading.Event) -> str:
        return str(result.wait_until_finish())  # which alone collects the workers' errors

    def find(self, name: str, result: Any) -> JobLink | None:
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

        values, job = self.flags.values, result.job_id()
        region = values["region"] or DataflowRunner().get_default_gcp_region()
        console = "https://console.cloud.google.com/dataflow/jobs"
        return JobLink(job, f"{console}/{region}/{job}?project={values['project']}")
