"""The options that a runner with Beam's own workers is given: the user's, and what they need."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.pipelines.runners.flags import BeamFlags
from shardmill.pipelines.runners.on_dataflow import DataflowService
from shardmill.pipelines.runners.on_flink import IN_JOB_SERVER, FlinkService
from shardmill.pipelines.runners.on_spark import SparkService
from shardmill.pipelines.runners.service import PrismService, Service

_SERVICES: dict[str, type[Service]] = {
    "dataflow": DataflowService,
    "testdataflow": DataflowService,
    "flink": FlinkService,
    "spark": SparkService,
    "prism": PrismService,
}


def service_for(flags: BeamFlags) -> Service:
    if flags.kind == "portable" and flags.values["flink_master"] not in IN_JOB_SERVER:
        return FlinkService(flags)
    return _SERVICES.get(flags.kind, Service)(flags)


def is_dataflow(flags: BeamFlags) -> bool:
    return isinstance(service_for(flags), DataflowService)


def stays_on_this_machine(flags: BeamFlags) -> bool:
    given = flags.values["environment_type"]
    return bool(given == "LOOPBACK" or (not given and service_for(flags).is_local_by_default))


def _image(flags: BeamFlags) -> str | None:
    """Returns the workers' container image, whichever of Beam's options names it."""
    values = flags.values
    if values["environment_type"] not in (None, "DOCKER"):
        return None
    settings = dict(option.partition("=")[::2] for option in values["environment_options"] or ())
    portable = settings.get("docker_container_image") or values["environment_config"]
    own = values["sdk_container_image"]
    image: str | None = (own or portable) if is_dataflow(flags) else (portable or own)
    return image


def workers_need_wheel(flags: BeamFlags) -> bool:
    """Whether the user has named no other way for Shardmill to reach the workers."""
    packages = map(os.path.basename, flags.values["extra_packages"] or ())
    supplied = any(name.startswith("shardmill-") for name in packages)
    return not (stays_on_this_machine(flags) or _image(flags) or supplied)


def files_reach_workers(flags: BeamFlags) -> bool:
    """Flink's and Spark's workers open what a job sends by its path on the job server."""
    values, master = flags.values, service_for(flags).master
    ways = ("job_endpoint", "artifacts_dir", "flink_submit_uber_jar", "spark_submit_uber_jar")
    if master is None or any(values[way] for way in ways):
        return True
    return urlsplit(master).hostname in ("localhost", "127.0.0.1", "::1")


def pipeline_options(arguments: Sequence[str], flags: BeamFlags) -> Any:
    """Returns the user's options for Beam, with what must be added for them to take effect."""
    # Dataflow's default would send the caller's globals along, secrets and all. Nothing needs them.
    added = [] if "--save_main_session" in arguments else ["--no_save_main_session"]
    # Dataflow and the other runners each ignore the other's option, and start Beam's stock image.
    if image := _image(flags):
        if is_dataflow(flags):
            added.append(f"--sdk_container_image={image}")
        elif not flags.values["environment_options"]:
            added.append(f"--environment_config={image}")
    if not is_dataflow(flags):
        # Beam would send a list of the driver's packages, and no worker starts that cannot get it.
        added.append("--experiments=disable_logging_submission_environment")
    return PipelineOptions([*arguments, *added])
