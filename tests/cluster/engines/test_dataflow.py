"""The request for a Dataflow job. It goes to a stand-in on loopback, which runs nothing."""

import json
import zipfile

import pytest

from shardmill.storage import locate
from tests.cluster.builds import FLAGS, finish, start, upload
from tests.cluster.engines.runs import beam_flags, interrupt
from tests.cluster.proxy import Answer, Proxy
from tests.cluster.servers import GcsEmulator
from tests.manual.blocks import block

pytestmark = pytest.mark.cluster

DATAFLOW = beam_flags(block("clusters.md", "DataflowRunner"))
JOBS = "/v1b3/projects/my-project/locations/europe-west1/jobs"


@pytest.fixture(scope="module")
def google(network, photos, tmp_path_factory):
    with (
        GcsEmulator(tmp_path_factory.mktemp("gcs")) as server,
        Proxy(server) as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in server.environment(proxy.port).items():
            patch.setenv(name, value)
        upload(photos, locate("gs://data/photos"), every=20)
        yield proxy


def submit(google, output, state, *options, messages=()):
    def rule(request, forward):
        if not request.path.startswith(JOBS):
            return forward(request)
        if request.path.endswith("/messages"):
            return Answer(200, json.dumps({"jobMessages": list(messages)}).encode())
        job = {
            "id": "job-1",
            "currentState": state if request.method == "GET" else "JOB_STATE_PENDING",
        }
        return Answer(200, json.dumps(job).encode())

    google.requests.clear()
    google.rule = rule
    return start(
        "build", "gs://data/photos", output, *FLAGS, *DATAFLOW,
        "--no_auth", f"--dataflow_endpoint=http://localhost:{google.port}", *options,
    )  # fmt: skip


def sent(google, method):
    (request,) = (r for r in google.requests if r.method == method and r.path.startswith(JOBS))
    return json.loads(request.body)


def test_the_request_the_link_and_ctrl_c(google, monkeypatch):
    from apache_beam.portability.api import beam_runner_api_pb2
    from google.cloud import dataflow

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-of-the-driver")
    build = submit(google, "gs://data/one", "JOB_STATE_RUNNING")
    assert next(line for line in build.stderr if ": job " in line or "Error" in line) == (
        "Writing: job job-1, at "
        "https://console.cloud.google.com/dataflow/jobs/europe-west1/job-1?project=my-project\n"
    )
    interrupt(build)
    assert sent(google, "PUT")["requestedState"] == dataflow.JobState.JOB_STATE_CANCELLED

    job = sent(google, "POST")
    environment = job["environment"]
    (pool,), options = environment["workerPools"], environment["sdkPipelineOptions"]["options"]
    assert job["type"] == dataflow.JobType.JOB_TYPE_BATCH
    assert job["name"].startswith("shardmill-writing-")
    assert pool["autoscalingSettings"]["maxNumWorkers"] == 3
    assert "no_use_multiple_sdk_containers" in environment["experiments"]
    assert "use_multiple_sdk_containers" not in environment["experiments"]
    assert options["save_main_session"] is False

    staged = locate(options["staging_location"])
    (wheel,) = (package["name"] for package in pool["packages"] if ".whl" in package["name"])
    with (staged / wheel).open() as file:
        assert "shardmill/transforms/write_shards.py" in zipfile.ZipFile(file).namelist()
    graph = locate(options["pipelineUrl"]).read_bytes()
    steps = beam_runner_api_pb2.Pipeline.FromString(graph).components.transforms.values()
    (shuffle,) = (step for step in steps if step.spec.urn == "beam:transform:reshuffle:v1")
    assert shuffle.unique_name.startswith("Parts/")  # or one worker would write every shard
    assert b"dummy-secret" not in graph + json.dumps(job).encode()


def test_an_image_is_started_and_a_workers_error_comes_back(google):
    from shardmill import DataError
    from shardmill.transforms.failures import marked_failures

    with pytest.raises(RuntimeError) as raised, marked_failures():
        raise DataError("Stopped early.")
    error = {"messageText": f"Traceback:\n{raised.value}", "messageImportance": "JOB_MESSAGE_ERROR"}
    error |= {"id": "1", "time": "2026-01-01T00:00:00Z"}
    options = ("--sdk_container_image=my/image", "--job_name=nightly")
    code, result, _ = finish(
        submit(google, "gs://data/two", "JOB_STATE_FAILED", *options, messages=[error])
    )
    assert (code, result["error"]) == (1, "Stopped early.")
    job = sent(google, "POST")
    (pool,) = job["environment"]["workerPools"]
    assert job["name"].startswith("nightly-writing-")
    assert pool["workerHarnessContainerImage"] == "my/image"
    assert not any(".whl" in package["name"] for package in pool.get("packages", ()))
