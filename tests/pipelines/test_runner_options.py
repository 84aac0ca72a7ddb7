"""What a remote runner would be given. No runner is started."""

import zipfile
from dataclasses import replace
from importlib import metadata

import pytest

from shardmill import ShardmillError, UsageError
from shardmill.pipelines.runners.flags import read_flags
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.runners.shipping import make_wheel

FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]


@pytest.mark.parametrize(
    "option",
    [
        "--sdk_container_image=my/image",
        "--environment_config=my/image",
        "--environment_type=DOCKER --environment_options=docker_container_image=my/image",
    ],
)
def test_an_image_that_replaces_the_wheel_is_the_one_that_starts(option):
    from apache_beam.options.pipeline_options import PortableOptions, WorkerOptions
    from apache_beam.transforms.environments import Environment

    from shardmill.pipelines.runners.on_portable import check_options
    from shardmill.pipelines.runners.portable_options import pipeline_options, workers_need_wheel

    arguments = [*FLINK, *option.split()]
    flags = read_flags(arguments)
    check_options(arguments, flags)
    assert not workers_need_wheel(flags)
    options = pipeline_options(arguments, flags).view_as(PortableOptions)
    assert Environment.from_options(options).container_image == "my/image"
    options = pipeline_options(option.split(), replace(flags, runner="DataflowRunner"))
    assert options.view_as(WorkerOptions).sdk_container_image == "my/image"


def test_workers_get_tensorflow_where_the_driver_has_it_under_another_name(tmp_path, monkeypatch):
    def version(name):
        if name != "pillow":
            raise metadata.PackageNotFoundError(name)
        return "12.1+local"

    declared = ["pillow>=12", "tensorflow>=2.21", 'boto3>=1.36; extra == "s3"']
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    monkeypatch.setattr(metadata, "version", version)
    with zipfile.ZipFile(make_wheel(str(tmp_path))) as wheel:
        (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.suffix == ".dist-info")
        assert metadata.PathDistribution(info).requires == ["pillow==12.1", "tensorflow>=2.21"]


def test_a_worker_on_arm_is_not_asked_for_what_has_no_wheels_there():
    from packaging.requirements import Requirement

    from shardmill.pipelines.runners.shipping import _requirements

    def wanted(machine):
        platform = {"platform_machine": machine, "sys_platform": "linux"}
        requirements = map(Requirement, _requirements())
        return {r.name for r in requirements if not r.marker or r.marker.evaluate(platform)}

    assert wanted("x86_64") - wanted("aarch64") == {"cykooz.resizer", "deflate"}
    assert {"pillow", "boto3"} <= wanted("aarch64")


@pytest.mark.parametrize(
    ("free", "total", "given", "parts", "expected"),
    [(6, 8, [], 100, 6), (6, 8, [], 3, 3), (0, 8, [], 100, 8), (0, 0, [], 100, 32),
     (6, 8, ["--parallelism=50"], 100, 50)],
)  # fmt: skip
def test_flink_is_asked_for_the_slots_that_it_has(monkeypatch, free, total, given, parts, expected):
    from shardmill.pipelines.runners.portable_options import service_for

    overview = {"slots-available": free, "slots-total": total}
    monkeypatch.setattr("shardmill.pipelines.runners.on_flink.ask", lambda url: overview)
    ours = service_for(read_flags([*FLINK, *given])).defaults(parts)
    assert read_flags([*ours, *FLINK, *given]).values["parallelism"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--flink_master=127.0.0.1:1"], "Cannot ask Flink at http://127.0.0.1:1"),
        (["--flink_job_server_jar=absent.jar"], "Cannot get Beam's job server"),
        (["--job_server_java_launcher=no-java"], "needs no-java"),
        (["--job_server_java_launcher=false"], "job server ended with status 1"),
    ],
)
def test_a_job_that_cannot_be_submitted(options, message):
    flags = ["--runner=FlinkRunner", f"--flink_job_server_jar={__file__}", *options]
    with pytest.raises(ShardmillError, match=message):
        Runner(flags).run(lambda pipeline: None)


@pytest.mark.parametrize("option", ["connection_timeout=90s", "npartitions=0", "partition_size=-1"])
def test_dask_numbers_that_beam_would_drop_or_trip_over(option):
    name = option.partition("=")[0]
    with pytest.raises(UsageError, match=f"--dask_{name} takes a whole number"):
        read_flags(["--runner=DaskRunner", f"--dask_{option}"])
    assert 9 in read_flags(["--runner=DaskRunner", f"--dask_{name}=9"]).values.values()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--runner=os.path"], "There is no runner"),
        (["--runner=SparkRunner", "--spark_master_url=127.0.0.1:1"], "needs its scheme"),
    ],
)
def test_a_runner_that_is_misspelt(options, message):
    from shardmill.pipelines.runners.on_portable import check_options

    with pytest.raises(UsageError, match=message):
        check_options(options, read_flags(options))
