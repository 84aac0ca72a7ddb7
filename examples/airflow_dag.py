"""A nightly build as an Airflow 3 DAG.

Shardmill stays in an environment of its own: SHARDMILL names its command, and SHARDMILL_JOB the job
file, such as nightly.toml.
"""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

DATA_FAILED_A_CHECK, WRONG_USAGE, BUG = 1, 2, 70


@dag(schedule="30 2 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1)
def shardmill_nightly() -> None:
    @task(retries=3, retry_delay=timedelta(minutes=10))
    def build() -> str:
        command = [os.environ.get("SHARDMILL", "shardmill"), "build", "--json", "--keep", "7"]
        command += ["--job", os.environ["SHARDMILL_JOB"]]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode in (DATA_FAILED_A_CHECK, WRONG_USAGE, BUG):
            raise AirflowFailException(json.loads(done.stdout)["error"])  # a retry will not help
        done.check_returncode()  # exit 3, or a signal: Airflow retries, and the build resumes
        result = json.loads(done.stdout)
        if not result["published"]:
            raise AirflowSkipException(f"Nothing has changed since {result['version']}")
        return str(result["path"])

    @task
    def train(version: str) -> None:
        print(f"Train on {version}")  # the version's own folder, which never changes

    train(build())


shardmill_nightly()
