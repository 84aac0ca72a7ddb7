"""Running a pipeline on Beam's own workers: Dataflow, Flink, Spark, or any job service."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.runners.runner import PipelineState, create_runner

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.pipelines.runners.blank import blank_pipeline
from shardmill.pipelines.runners.flags import BeamFlags
from shardmill.pipelines.runners.shipping import make_wheel
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.secrets import without_secrets
from shardmill.transforms.failures import recover_failure

_LAST_LINES = 8


def stays_on_this_machine(flags: BeamFlags) -> bool:
    return bool(flags.values["environment_type"] == "LOOPBACK")


def _image(flags: BeamFlags) -> str | None:
    """Returns the workers' container image, whichever of Beam's options names it."""
    values = flags.values
    if values["environment_type"] not in (None, "DOCKER"):
        return None
    settings = dict(option.partition("=")[::2] for option in values["environment_options"] or ())
    portable = settings.get("docker_container_image") or values["environment_config"]
    own = values["sdk_container_image"]
    image: str | None = (own or portable) if _is_dataflow(flags) else (portable or own)
    return image


def _is_dataflow(flags: BeamFlags) -> bool:
    return "dataflow" in flags.runner.lower()


def workers_need_wheel(flags: BeamFlags) -> bool:
    """Whether the user has named no other way for Shardmill to reach the workers."""
    packages = map(os.path.basename, flags.values["extra_packages"] or ())
    supplied = any(name.startswith("shardmill-") for name in packages)
    return not (stays_on_this_machine(flags) or _image(flags) or supplied)


def pipeline_options(arguments: Sequence[str], flags: BeamFlags) -> Any:
    """Returns the user's options for Beam, with what must be added for them to take effect."""
    # Dataflow's default would send the caller's globals along, secrets and all. Nothing needs them.
    added = [] if "--save_main_session" in arguments else ["--no_save_main_session"]
    # Dataflow and the other runners each ignore the other's option, and start Beam's stock image.
    if image := _image(flags):
        if _is_dataflow(flags):
            added.append(f"--sdk_container_image={image}")
        elif not flags.values["environment_options"]:
            added.append(f"--environment_config={image}")
    return PipelineOptions([*arguments, *added])


def check_options(arguments: Sequence[str], flags: BeamFlags) -> None:
    """Raises the `UsageError`s that Beam would find only once the source has been planned."""
    runner = create_runner(flags.runner)
    if type(runner).__name__ == "PortableRunner" and not flags.values["job_endpoint"]:
        raise UsageError("PortableRunner needs --job_endpoint=HOST:PORT, its job service.")
    if errors := PipelineOptionsValidator(pipeline_options(arguments, flags), runner).validate():
        raise UsageError(f"In Beam's options: {without_secrets(' '.join(errors))}")


def run_on_portable(
    expand: Callable[[Any], object], arguments: Sequence[str], flags: BeamFlags, job: ExitStack
) -> None:
    """Runs the pipeline to its end. Closing `job` before then cancels it."""
    if workers_need_wheel(flags):
        wheel = make_wheel(job.enter_context(scratch_folder()))
        arguments = [f"--extra_package={wheel}", *arguments]
    pipeline = blank_pipeline(create_runner(flags.runner), pipeline_options(arguments, flags))
    expand(pipeline)
    state = None

    def cancel() -> None:
        if state is None:
            with suppress(Exception):  # The job may be over, or its service gone.
                result.cancel()

    try:
        result = pipeline.run()
        job.callback(cancel)
        state = result.wait_until_finish()
    except grpc.FutureTimeoutError:
        raise EnvironmentFailure(
            f"The job service at {flags.values['job_endpoint']} does not answer. "
            "Check that it is running, and its address."
        ) from None
    except Exception as error:  # noqa: BLE001 - each runner has its own kinds, all holding text
        words = "\n  ".join(without_secrets(str(error)).strip().splitlines()[-_LAST_LINES:])
        raise recover_failure(str(error)) or EnvironmentFailure(
            f"{flags.runner} failed with {type(error).__name__}:\n  {words[-2000:]}\n"
            "The runner's logs have the rest. The same command resumes the build."
        ) from None
    if state != PipelineState.DONE:
        raise EnvironmentFailure(
            f"The job on {flags.runner} ended as {state}. The same command resumes the build."
        )
