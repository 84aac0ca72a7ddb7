"""What a remote runner would be given. No runner is started."""

from dataclasses import replace

import pytest

from shardmill.pipelines.beam_flags import read_flags

FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]


@pytest.mark.parametrize(
    "option",
    [
        "--sdk_container_image=my/image",
        "--environment_config=my/image",
        "--environment_options=docker_container_image=my/image",
    ],
)
def test_an_image_that_replaces_the_wheel_is_the_one_that_starts(option):
    from apache_beam.options.pipeline_options import PortableOptions, WorkerOptions
    from apache_beam.transforms.environments import Environment

    from shardmill.pipelines.on_portable import check_options, pipeline_options, workers_need_wheel

    arguments = [*FLINK, option]
    flags = read_flags(arguments)
    check_options(arguments, flags)
    assert not workers_need_wheel(flags)
    options = pipeline_options(arguments, flags).view_as(PortableOptions)
    assert Environment.from_options(options).container_image == "my/image"
    options = pipeline_options([option], replace(flags, runner="DataflowRunner"))
    assert options.view_as(WorkerOptions).sdk_container_image == "my/image"
