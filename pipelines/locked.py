"""Starting work on an OUTPUT: its lock, what earlier commands left half done, and workers."""

from __future__ import annotations

from contextlib import ExitStack, suppress

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Reporter
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.workers import BeamWorkers, beam_workers
from shardmill.processes.pools import PoolsKey
from shardmill.storage import Lease, Location, locate
from shardmill.storage.scratch import scratch_folder
from shardmill.versions.output import Output
from shardmill.versions.publish import settle


def start_work(
    output: Output,
    runner: Runner,
    key: PoolsKey,
    reporter: Reporter,
    stack: ExitStack,
    *,
    dry_run: bool = False,
) -> tuple[Lease | None, BeamWorkers]:
    """Both last until the `stack` closes. A dry run has no lease, and works on this machine."""
    lease = None if dry_run else stack.enter_context(output.locked())
    if lease is None:
        runner = Runner([])
    else:
        settle(output, lease)
        output.prune(lease)
    scratch = _scratch(output, runner, lease, stack)
    return lease, stack.enter_context(beam_workers(runner, key, scratch, reporter))


def _scratch(output: Output, runner: Runner, lease: Lease | None, stack: ExitStack) -> Location:
    """Returns a folder that every worker sees, and that goes when the `stack` closes."""
    if lease is None or (runner.is_embedded and not output.folder.is_local):
        return locate(stack.enter_context(scratch_folder()))
    scratch = output.new_scratch()

    def remove() -> None:
        with suppress(OSError, EnvironmentFailure):  # the next build does
            scratch.delete_tree()

    stack.callback(remove)
    return scratch
