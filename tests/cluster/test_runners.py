"""What is refused, warned of and passed on before a runner starts. No server is needed."""

import os

import pytest

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.pipelines.runners.flags import read_flags
from shardmill.pipelines.runners.runner import Runner
from shardmill.storage import locate
from tests.cluster.builds import upload
from tests.cluster.servers import free_ports

FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]


class Captured(Exception):
    pass


def warnings_of(flags, source="s3://in/photos", output="s3://out/data", **options):
    reporter = Reporter(quiet=True)
    Runner(flags).check(BuildOptions.from_flat(options), source, locate(output), reporter)
    return " ".join(reporter.warnings)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--runner=DascRunner"], "Did you mean 'DaskRunner'"),
        (["--runner=no.such.Runner"], "cannot be loaded"),
        (["--runer=DaskRunner"], "Did you mean '--runner'"),
        (["--runner"], "expected one argument"),
        (["DaskRunner"], "two dashes"),
        (["--dask_client_address=tcp://127.0.0.1:1"], "Add --runner=DaskRunner"),
        (["--job_endpoint", "127.0.0.1:1"], "Add --runner=PortableRunner"),
        (["--runner=DaskRunner", "--dask_client_adress=x"], "mean '--dask_client_address'"),
        (["--runner=DaskRunner"], "needs --dask_client_address"),
        (["--runner=DaskRunner", "--dask_client_address=odd://127.0.0.1:1"], "tcp://HOST:PORT"),
        (["--runner=PortableRunner"], "needs --job_endpoint"),
        ([*FLINK, "--size", "224"], "Put it before the `--`"),
        ([*FLINK, "--streaming"], "Drop --streaming"),
        (["--dry_run=true"], "Shardmill's --dry-run"),
        (["--runner=DataflowRunner", "--template_location=gs://data/t"], "cannot be a template"),
        (["--runner=DataflowRunner", "--max_num_wrokers=3"], "mean '--max_num_workers'"),
        (["--runner=DataflowRunner", "--most_workers=3"], "Neither Beam nor DataflowRunner"),
        ([*FLINK, "--paralelism=3"], "mean '--parallelism'"),
        ([*FLINK, "--output_executable_path=job.jar"], "not one jar"),
        (["--runner=FlinkRunner", "--flink_master=127.0.0.2:1"], "add --artifacts_dir"),
        (["--prism_location=prism"], "Add --runner=PrismRunner"),
        ([*FLINK, "--environment_type=PROCESS"], "process_command"),
        ([*FLINK, "--s3_secret_access_key=hunter2"], "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_options_that_would_not_do_what_they_say(flags, remedy):
    with pytest.raises(UsageError) as raised:
        warnings_of(flags)
    assert remedy in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_dask_refuses_runner_sharding_before_it_connects():
    with pytest.raises(UsageError, match="planned shards work there"):
        warnings_of(["--runner=DaskRunner", "--dask_client_address=127.0.0.1:1"], sharding="runner")


def test_a_dask_scheduler_that_does_not_answer(tmp_path):
    for way in (
        f"--dask_client_address=127.0.0.1:{free_ports(1)[0]}",
        f"--dask_scheduler_file={tmp_path}/absent.json",
    ):
        with pytest.raises(EnvironmentFailure, match="Cannot reach the Dask scheduler"):
            warnings_of(["--runner=DaskRunner", way, "--dask_connection_timeout=1"])


def test_the_direct_runner_is_the_embedded_engine_in_any_mode():
    def capture(pipeline):
        raise Captured(pipeline.options.get_all_options(), os.path.exists(pipeline.local_tempdir))

    with pytest.raises(Captured) as captured:
        Runner(["--direct_running_mode=multi_processing"]).run(capture)
    options, has_folder = captured.value.args
    assert (options["direct_running_mode"], has_folder) == ("in_memory", False)
    assert Runner(["--runner", "DirectRunner"]).is_embedded
    assert warnings_of(["--runner=direct"], "photos", "out") == ""
    assert "ignored" in warnings_of(["--direct_running_mode=multi_processing"])


def test_what_a_remote_runner_warns_of():
    assert warnings_of([*FLINK, "--parallelism=8"]) == ""
    assert "OUTPUT (/mnt/out) is a local path" in warnings_of(FLINK, output="/mnt/out")
    assert "SOURCE (photos) is a local path" in warnings_of(FLINK, source="photos")
    assert warnings_of(FLINK, source="list.csv", image_root="gs://in/photos") == ""
    assert warnings_of([*FLINK, "--environment_type=LOOPBACK"], "photos", "out") == ""
    assert warnings_of(["--runner=PrismRunner"], "photos", "out") == ""
    assert "no effect on FlinkRunner" in warnings_of([*FLINK, "--max_num_workers=3"])
    assert "unchecked" in warnings_of([*FLINK, "--flink_submit_uber_jar", "--object_reuse"])
    assert "tf.Transform runs on this machine" in warnings_of(FLINK, size=8, transform=True)


@pytest.mark.parametrize(
    ("flags", "needed"),
    [
        (["--runner=SparkRunner"], False),
        (["--runner=SparkRunner", "--spark_master_url=spark://127.0.0.1:1"], True),
        ([*FLINK, "--setup_file=mine/setup.py"], True),
        ([*FLINK, "--environment_type=EXTERNAL", "--environment_config=127.0.0.1:1"], True),
        ([*FLINK, "--environment_config=my/image"], False),
        ([*FLINK, "--sdk_container_image=my/image"], False),
        ([*FLINK, "--extra_package=dist/shardmill-1-py3-none-any.whl"], False),
    ],
)
def test_the_package_is_sent_unless_the_user_supplies_it(flags, needed):
    from shardmill.pipelines.runners.portable_options import workers_need_wheel

    assert workers_need_wheel(read_flags(flags)) is needed


@pytest.fixture
def graph(photos, tmp_path, monkeypatch):
    """What a build hands to its runner to write shards. Its scratch folder is kept."""
    import shardmill

    def capture(runner, expand, on_interrupt):
        monkeypatch.setattr(type(locate(tmp_path)), "delete_tree", lambda folder: None)
        raise Captured(expand)

    upload(photos, locate(tmp_path / "photos"), every=60)
    monkeypatch.setattr(Runner, "run", capture)
    with pytest.raises(Captured) as captured:
        shardmill.build(tmp_path / "photos", tmp_path / "out", size=16, beam_options=FLINK)
    monkeypatch.undo()
    return captured.value.args[0]


def test_the_graph_is_one_chain_and_other_shapes_are_caught(graph):
    import apache_beam as beam

    from shardmill.pipelines.runners.on_dask import require_one_chain

    class Derived(beam.ParDo):
        pass

    def check(extend):
        pipeline = beam.Pipeline("FnApiRunner")
        extend(graph(pipeline))
        require_one_chain(pipeline)

    check(lambda names: None)
    for spoil in (
        lambda names: (names | "One" >> beam.Map(str), names | "Two" >> beam.Map(str)),
        lambda names: (names | beam.Map(str).with_outputs("tag", main="rest")).tag,
        lambda names: names | beam.Map(max, beam.pvalue.AsSingleton(names)),
        lambda names: names | beam.Reshuffle(),
        lambda names: names | Derived(beam.DoFn()),
        lambda names: names.pipeline | beam.Create([1]),
    ):
        with pytest.raises(RuntimeError, match="wrongly"):
            check(spoil)


@pytest.mark.parametrize(("moved", "what"), [("photos", "the images"), ("out", "OUTPUT")])
def test_a_worker_without_a_mount_says_so(graph, tmp_path, moved, what):
    (tmp_path / moved).rename(tmp_path / "moved")
    with pytest.raises(EnvironmentFailure, match=f"cannot see {what}"):
        Runner([]).run(graph)
