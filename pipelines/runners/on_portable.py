"""Running a pipeline on Beam's own workers: Dataflow, Flink, Spark, Prism or any job service."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.runners.runner import PipelineState, create_runner

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.model.progress import Reporter
from shardmill.model.text import did_you_mean
from shardmill.pipelines.runners.blank import blank_pipeline
from shardmill.pipelines.runners.flags import BeamFlags
from shardmill.pipelines.runners.job_server import declared_options, last_lines, started
from shardmill.pipelines.runners.portable_options import (
    files_reach_workers,
    is_dataflow,
    pipeline_options,
    service_for,
    workers_need_wheel,
)
from shardmill.pipelines.runners.service import Service
from shardmill.pipelines.runners.shipping import make_wheel
from shardmill.pipelines.runners.submission import SECONDS_TO_CANCEL, Submission
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.secrets import without_secrets
from shardmill.transforms.failures import recover_failure

_SECONDS_TO_CONNECT = 30
_SECONDS_TO_BE_LISTED = 60
# Beam makes this timeout the deadline of the stream of a job's states too, on Prism for one.
_NO_DEADLINE = f"--job_server_timeout={365 * 24 * 3600}"
_RESUMES = "The same command resumes the build."
_HOW_TO_SHIP = (
    "Give them an image or a Python that has it, or add --artifacts_dir with a folder that this "
    "machine and they share, through which it is sent."
)


class _Connection(NamedTuple):
    """`declared` are the job service's own flags, or None where there is none to ask."""

    arguments: list[str]
    declared: set[str] | None
    require_alive: Callable[[], None] = lambda: None


@contextmanager
def _connected(
    service: Service, arguments: Sequence[str], folder: str, stopped: threading.Event
) -> Iterator[_Connection]:
    """Gives the options that reach the job service, after starting one if none is named."""
    flags, connection = service.flags, _Connection(list(arguments), None)
    endpoint, seconds = flags.values["job_endpoint"], flags.values["job_server_timeout"]
    ours = [f"--artifacts_dir={folder}", f"--job_server_jvm_property=-Djava.io.tmpdir={folder}"]
    with ExitStack() as held:
        if endpoint:
            seconds = seconds if "--job_server_timeout" in flags.given else _SECONDS_TO_CONNECT
        elif described := service.job_server(pipeline_options([*ours, *arguments], flags)):
            server = held.enter_context(started(described, folder))
            endpoint = server.endpoint
            connection = connection._replace(require_alive=server.require_alive)
        if endpoint and endpoint != "embed" and not is_dataflow(flags):
            connection = connection._replace(
                declared=declared_options(endpoint, seconds, stopped, connection.require_alive),
                arguments=[*arguments, f"--job_endpoint={endpoint}", _NO_DEADLINE],
            )
        yield connection


def check_options(
    arguments: Sequence[str], flags: BeamFlags, reporter: Reporter | None = None
) -> None:
    """Raises the `UsageError`s that Beam would find only once the source has been planned."""
    runner, service = create_runner(flags.runner), service_for(flags)
    reporter = reporter or Reporter()
    if flags.kind == "portable" and not flags.values["job_endpoint"]:
        raise UsageError("PortableRunner needs --job_endpoint=HOST:PORT, its job service.")
    service.check(reporter)
    if flags.unknown or flags.values["job_endpoint"]:
        _check_with_job_service(service, arguments, reporter)
    if errors := PipelineOptionsValidator(pipeline_options(arguments, flags), runner).validate():
        raise UsageError(f"In Beam's options: {without_secrets(' '.join(errors))}")
    stock_image = flags.values["environment_type"] in (None, "DOCKER") and workers_need_wheel(flags)
    if stock_image and not files_reach_workers(flags):
        raise UsageError(f"Shardmill cannot reach the workers of {flags.runner}. {_HOW_TO_SHIP}")


def _check_with_job_service(service: Service, arguments: Sequence[str], reporter: Reporter) -> None:
    """Beam drops the options that neither it nor the job service declares."""
    flags = service.flags
    with (
        scratch_folder() as folder,
        _connected(service, arguments, folder, threading.Event()) as connection,
    ):
        declared = connection.declared
    for name in sorted(flags.unknown - (declared or set())):
        if declared is None and not is_dataflow(flags):
            reporter.warn(f"Beam has no option {name}. It is passed to {flags.runner} unchecked.")
        else:
            suggestion = did_you_mean(name, flags.known | (declared or set()))
            raise UsageError(f"Neither Beam nor {flags.runner} has an option {name}.{suggestion}")
    if (
        "--flink_conf_dir" in (declared or ())
        and flags.values["job_endpoint"]
        and not service.master
    ):
        reporter.warn(
            "This job service runs Flink. Add --flink_master=HOST:PORT, so that Shardmill can use "
            "all free slots, name each job, and cancel it on Ctrl-C."
        )


def run_on_portable(
    expand: Callable[[Any], object],
    arguments: Sequence[str],
    flags: BeamFlags,
    submission: Submission,
    job: ExitStack,
) -> None:
    """Runs the pipeline to its end. Closing `job` before then cancels it, and waits for that."""
    stopped, ended = threading.Event(), threading.Event()
    job.callback(ended.wait, SECONDS_TO_CANCEL)
    job.callback(stopped.set)
    service, name = service_for(flags), submission.name(flags.values["job_name"])
    with ExitStack() as held:
        held.callback(ended.set)
        unfinished = held.enter_context(ExitStack())
        folder = held.enter_context(scratch_folder())
        arguments = [*service.defaults(submission.parts), *arguments, f"--job_name={name}"]
        if workers_need_wheel(flags) and files_reach_workers(flags):
            arguments.insert(0, f"--extra_package={make_wheel(folder)}")
        connection = held.enter_context(_connected(service, arguments, folder, stopped))
        options = pipeline_options(connection.arguments, flags)
        pipeline = blank_pipeline(create_runner(flags.runner), options)
        expand(pipeline)
        if stopped.is_set():
            raise CancelledError
        unfinished.callback(service.cancel, name)
        try:
            state = _watch(pipeline.run(), service, name, submission, stopped)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - each runner has its own kinds, all holding text
            connection.require_alive()
            raise _explained(error, flags) from None
        unfinished.pop_all()
    if state != PipelineState.DONE:
        raise EnvironmentFailure(f"The job on {flags.runner} ended as {state}. {_RESUMES}")


def _watch(
    result: Any, service: Service, name: str, submission: Submission, stopped: threading.Event
) -> str:
    """Tells the user of the job, and returns its last state. It is cancelled unless it has one."""
    state = Future[str]()

    def follow() -> None:
        try:
            state.set_result(service.wait(result, stopped))
        except BaseException as error:  # noqa: BLE001 - raised by whoever takes the result
            state.set_exception(error)

    threading.Thread(target=follow, daemon=True).start()

    def goes_on() -> bool:
        return not (wait([state], 0.25).done or stopped.is_set())

    try:
        end, link = time.monotonic() + _SECONDS_TO_BE_LISTED, service.find(name, result)
        while not link and service.lists_jobs and time.monotonic() < end and goes_on():
            link = service.find(name, result)
        where = f"{link.id}, at {link.url}" if link else name
        submission.say(f"{submission.title}: job {where}")
        while goes_on():
            pass
        if not state.done():
            raise CancelledError
        return state.result()
    except BaseException:
        with suppress(Exception):  # The job may be over, or its service gone.
            result.cancel()
        raise


def _explained(error: Exception, flags: BeamFlags) -> Exception:
    text = str(error)
    if ours := recover_failure(text):
        return ours
    if "No module named 'shardmill" in text:
        return EnvironmentFailure(
            f"The workers of {flags.runner} do not have this Shardmill. {_HOW_TO_SHIP}"
        )
    if re.search("[Ss]tate:? CANCELLED", text) or "JobCancellationException" in text:
        return EnvironmentFailure(f"The job was cancelled on {flags.runner}. {_RESUMES}")
    return EnvironmentFailure(
        f"{flags.runner} failed with {type(error).__name__}:\n{last_lines(text)}\n"
        f"The runner's logs have the rest. {_RESUMES}"
    )
