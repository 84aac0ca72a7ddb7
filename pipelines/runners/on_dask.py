"""Running a pipeline on a Dask cluster, through Beam's DaskRunner."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib import metadata
from typing import Any

import apache_beam as beam
import dask
import distributed
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask.dask_runner import DaskRunner

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.model.release import VERSION
from shardmill.model.text import listing
from shardmill.pipelines.runners.blank import blank_pipeline
from shardmill.pipelines.runners.flags import BeamFlags
from shardmill.storage.secrets import without_secrets

_CONNECT_SECONDS = 10
_INSTALL = "Install this version of Shardmill with its dask extra on the scheduler and every worker"


@contextmanager
def _connected(flags: BeamFlags) -> Iterator[Any]:
    address = flags.values["address"] or dask.config.get("scheduler-address", None)
    file, timeout = flags.values["scheduler_file"], flags.values["timeout"]
    if not address and not file:
        # Beam would start a cluster of its own, with a dashboard open to the network.
        raise UsageError(
            "DaskRunner needs --dask_client_address=tcp://HOST:PORT. On one machine leave the "
            "runner out: a build uses every core without one."
        )
    try:
        if file:
            open(file, "rb").close()  # Dask would wait for it for ever.
        client = distributed.Client(
            address,
            scheduler_file=file,
            timeout=timeout or _CONNECT_SECONDS,
            set_as_default=False,
        )
    except ValueError as error:
        raise UsageError(
            f"--dask_client_address is no address: {without_secrets(str(error))}. "
            "Write it as tcp://HOST:PORT."
        ) from None
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot reach the Dask scheduler: {without_secrets(str(error))}. "
            "Check that it is running, and its address."
        ) from None
    with client:
        yield client


def worker_threads(flags: BeamFlags) -> list[int]:
    """Returns the threads of each worker. Raises unless each has this Shardmill."""
    with _connected(flags) as client:
        # A function of the standard library, which a worker without Shardmill can unpickle.
        versions = client.run(metadata.version, "shardmill", on_error="return")
        threads = list(client.nthreads().values())
    unfit = [
        f"{worker} has {version if isinstance(version, str) else 'none'}"
        for worker, version in sorted(versions.items())
        if version != VERSION and not isinstance(version, OSError)  # OSError: it has just left
    ]
    if unfit:
        raise EnvironmentFailure(
            f"This is Shardmill {VERSION}, but {listing(unfit, 3)}. {_INSTALL}."
        )
    return threads


def require_one_chain(pipeline: Any) -> None:
    """Raises for a graph that DaskRunner would run wrongly without a word.

    It computes only the last branch, sends every tag's output to all tags, and skips a step whose
    class it does not know exactly.
    """
    steps: list[Any] = []
    replaced = (beam.Create, beam.GroupByKey, beam.Reshuffle)  # by steps of the runner's own

    def visit(node: Any) -> None:
        if node.parts and type(node.transform) not in replaced:
            for part in node.parts:
                visit(part)
        else:
            steps.append(node)

    for root in pipeline.transforms_stack[0].parts:
        visit(root)
    for before, step in zip([None, *steps], steps, strict=False):
        known = (beam.Create,) if before is None else (beam.ParDo, beam.GroupByKey)
        if type(step.transform) not in known or (
            len(step.outputs) != 1
            or step.side_inputs
            or (before is not None and list(step.inputs) != list(before.outputs.values()))
        ):
            raise RuntimeError(
                f"DaskRunner would run {step.full_label} wrongly: it is no plain link"
            )


def run_on_dask(
    expand: Callable[[Any], object], arguments: Sequence[str], flags: BeamFlags, job: ExitStack
) -> None:
    """Runs the pipeline to its end. Closing `job` withdraws whatever has not started."""
    # Beam's default puts 128 parts into one task, and so most builds onto one worker.
    chosen = flags.values["npartitions"] or flags.values["partition_size"]
    options = PipelineOptions([*arguments, *([] if chosen else ["--dask_partition_size=1"])])
    pipeline = blank_pipeline(DaskRunner(), options)
    expand(pipeline)
    require_one_chain(pipeline)
    try:
        result = pipeline.run()
        job.callback(result.client.close)
        for future in result.futures:
            future.result()  # Beam's own wait takes a cancelled job for a finished one.
    except distributed.KilledWorker as error:
        raise EnvironmentFailure(
            f"Dask gave up on a task, because {error.allowed_failures + 1} workers died while "
            "running it. Look in their logs for a lack of memory, and run the same command again."
        ) from None
    except (OSError, CancelledError) as error:
        raise EnvironmentFailure(
            f"The Dask cluster was lost: {without_secrets(str(error)).rstrip('.')}. "
            "Run the same command again when it is back: finished shards are kept."
        ) from None
    except ImportError as error:
        raise EnvironmentFailure(f"A Dask worker lacks a module: {error}. {_INSTALL}.") from None
    except RuntimeError as error:
        if not str(error).startswith("Error during deserialization of the task graph"):
            raise
        raise EnvironmentFailure(f"The Dask scheduler cannot read the job. {_INSTALL}.") from None
