"""Flink: its parallelism is 1 unless set, and Beam can neither name nor cancel a job there."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Reporter
from shardmill.pipelines.runners.rest import NO_ANSWER, ask
from shardmill.pipelines.runners.service import Capacity, JobLink, Service
from shardmill.processes.cores import usable_cores
from shardmill.storage.secrets import reason_of, without_secrets

IN_JOB_SERVER = ("[auto]", "[local]")
_SLOTS_ON_DEMAND = 32  # of a session that starts TaskManagers only for a job


class FlinkService(Service):
    @property
    def master(self) -> str | None:
        given: str = self.flags.values["flink_master"].strip().rstrip("/")
        if given in IN_JOB_SERVER:
            return None
        return given if "://" in given else f"http://{given}"

    @property
    def is_local_by_default(self) -> bool:
        return self.master is None

    def check(self, reporter: Reporter) -> None:
        if "--parallelism" in self.flags.given and self.flags.values["parallelism"] < 1:
            reporter.warn("Flink takes that --parallelism as 1. Drop it to use all free slots.")

    def capacity(self) -> Capacity | None:
        with suppress(*NO_ANSWER, KeyError):  # The first job says what is wrong.
            if self.master and (overview := ask(f"{self.master}/overview"))["slots-total"]:
                return Capacity(overview["taskmanagers"], overview["slots-total"])
        return None

    def defaults(self, parts: int) -> list[str]:
        if self.flags.values["parallelism"] > 0:
            return []
        return [f"--parallelism={min(parts, self._slots())}"]

    def _slots(self) -> int:
        """A job starts only once it has all that it asks for, so it asks for the free ones."""
        if self.master is None:
            return usable_cores()
        try:
            overview = ask(f"{self.master}/overview")
            return int(overview["slots-available"] or overview["slots-total"] or _SLOTS_ON_DEMAND)
        except (*NO_ANSWER, KeyError) as error:
            raise EnvironmentFailure(
                f"Cannot ask Flink at {without_secrets(self.master)} for its free slots: "
                f"{reason_of(error)}. Check that it is running, and that --flink_master has the "
                "port of its web interface (usually 8081). If only the job server may reach it, "
                "give --parallelism."
            ) from None

    def job_server(self, options: Any) -> Any:
        from apache_beam.runners.portability.flink_runner import FlinkJarJobServer

        if self.master and self.flags.values["flink_submit_uber_jar"]:
            return None
        return FlinkJarJobServer(options)

    def find(self, name: str, result: Any) -> JobLink | None:
        with suppress(*NO_ANSWER, KeyError):
            for job in ask(f"{self.master}/jobs/overview")["jobs"] if self.master else ():
                if job["name"] == name:
                    page = f"{self.master}/#/job/running/{job['jid']}"
                    return JobLink(job["jid"], without_secrets(page))
        return None

    def cancel(self, name: str) -> None:
        if job := self.find(name, None):
            with suppress(*NO_ANSWER):  # It may have ended.
                ask(f"{self.master}/jobs/{job.id}?mode=cancel", "PATCH")
