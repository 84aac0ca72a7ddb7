"""Reading the options after `--`, so that none is mistyped, misplaced or silently ignored."""

from __future__ import annotations

import argparse
import difflib
import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean
from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from shardmill.storage.secrets import without_secrets

IN_PROCESS = {"direct_running_mode": "in_memory", "direct_num_workers": 1}
_EMBEDDED = {"direct", "bundlebaseddirect", "switchingdirect", "testdirect", "fnapi"}
_USUAL = ("DirectRunner", "DaskRunner", "DataflowRunner", "FlinkRunner", "SparkRunner",
          "PrismRunner", "PortableRunner")  # fmt: skip
_RUNNER_OF_FLAG = {
    "--dask_": "DaskRunner",
    "--job_endpoint": "PortableRunner",
    "--flink_": "FlinkRunner",
    "--spark_": "SparkRunner",
    "--prism_": "PrismRunner",
}
_IN_STAGES = "A build runs several jobs, each made from the results of the last"
_REFUSED = {
    "--dry_run": "Beam's --dry_run would build nothing. Put Shardmill's --dry-run before the `--`.",
    "--template_location": f"{_IN_STAGES}, so it cannot be a template. Drop --template_location.",
    "--output_executable_path": f"{_IN_STAGES}, not one jar. Drop --output_executable_path.",
    "--update": f"{_IN_STAGES}, so it cannot replace a running one. Drop --update.",
    "--streaming": "A build is a batch job. Drop --streaming.",
}
_DATAFLOWS_OWN = ("--num_workers", "--max_num_workers", "--machine_type", "--worker_machine_type",
                  "--region", "--staging_location")  # fmt: skip
# Options that limit or place the work, and the kinds of runner that heed them.
_HEEDED_BY = {
    **dict.fromkeys(_DATAFLOWS_OWN, ("dataflow", "testdataflow")),
    "--parallelism": ("flink", "spark", "portable"),
    "--flink_master": ("flink", "portable"),
    "--spark_master_url": ("spark",),
    "--dask_client_address": ("dask",),
}


class Engine(enum.Enum):
    EMBEDDED = enum.auto()
    DASK = enum.auto()
    PORTABLE = enum.auto()  # every runner with Beam's own workers, Dataflow included


@dataclass(frozen=True)
class BeamFlags:
    """`values` has every option that Beam knows, by its attribute name, defaults included.

    Attributes:
        given: The flags that the user wrote.
        known: The flags that Beam has.
    """

    engine: Engine
    runner: str
    values: dict[str, Any]
    given: frozenset[str] = frozenset()
    known: frozenset[str] = frozenset()

    @property
    def kind(self) -> str:
        return _kind(self.runner)

    @property
    def unknown(self) -> frozenset[str]:
        return self.given - self.known

    @property
    def unheeded(self) -> list[str]:
        return [f for f, kinds in _HEEDED_BY.items() if f in self.given and self.kind not in kinds]


class _FlagParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"In Beam's options: {without_secrets(message)}.")

    def add_value_provider_argument(self, *names: str, **settings: Any) -> None:
        self.add_argument(*names, **settings)


def _beams_parser() -> _FlagParser:
    """Beam's own parser prints its usage and exits, and drops what it does not know."""
    from apache_beam.options.pipeline_options import PipelineOptions

    parser = _FlagParser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser


def _kind(runner: str) -> str:
    return runner.rpartition(".")[2].lower().removesuffix("runner")


def _engine(runner: str) -> Engine:
    from apache_beam.runners.runner import create_runner

    short = _kind(runner)
    if short in _EMBEDDED:
        return Engine.EMBEDDED
    try:
        if short == "dask":
            import apache_beam.runners.dask.dask_runner  # noqa: F401 - declares the --dask_ options

            return Engine.DASK
        create_runner(runner)
    except (ImportError, AttributeError) as error:
        remedy = " In Shardmill's folder, run: pip install '.[dask]'" if short == "dask" else ""
        raise UsageError(f"{runner} cannot be loaded: {error}.{remedy}") from None
    except (ValueError, TypeError):
        raise UsageError(
            f"There is no runner {runner!r}.{did_you_mean(runner, _USUAL)} "
            f"The usual ones are {', '.join(_USUAL)}."
        ) from None
    return Engine.PORTABLE


def _check_dask_numbers(values: argparse.Namespace) -> None:
    """Beam takes a timeout that it cannot read, such as 2.5 or 90s, for none at all."""
    for name, value in (
        ("--dask_connection_timeout", values.timeout),
        ("--dask_npartitions", values.npartitions),
        ("--dask_partition_size", values.partition_size),
    ):
        if value is not None and not (isinstance(value, int) and value > 0):
            raise UsageError(f"{name} takes a whole number of at least 1.")


def _is_mistyped(name: str, known: frozenset[str]) -> bool:
    """Whether it is within a letter or two of one of Beam's options, as no job service's is."""
    near = difflib.get_close_matches(name, known, cutoff=0.9)
    return any(abs(len(name) - len(option)) <= 2 for option in near)


def read_flags(arguments: Sequence[str]) -> BeamFlags:
    """Raises `UsageError` for options that would not do what they say."""
    # Messages name flags alone, because a value may be a credential.
    given = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    runner = _beams_parser().parse_known_args(arguments)[0].runner or "DirectRunner"
    engine = _engine(runner)
    parser = _beams_parser()  # again, now that the runner has declared its options
    values, unknown = parser.parse_known_args(arguments)
    ours = {"--json", "--job", *map(flag, BuildOptions.declarations())}
    strange = {argument.partition("=")[0] for argument in unknown}
    known = frozenset(parser._option_string_actions)
    for name in given:
        if name in _REFUSED:
            raise UsageError(_REFUSED[name])
        if name.startswith("--s3_"):
            raise UsageError(
                f"Shardmill does not use {name}. Give the server and the credentials in the "
                "environment, here and on the workers: AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        if name in strange and name in ours:
            raise UsageError(f"{name} is Shardmill's own option. Put it before the `--`.")
        for prefix, wanted in _RUNNER_OF_FLAG.items():
            if name.startswith(prefix) and engine is Engine.EMBEDDED:
                raise UsageError(f"{name} has no effect without a runner. Add --runner={wanted}.")
        # A job service has options of its own, which only it can judge.
        if name in strange and (engine is not Engine.PORTABLE or _is_mistyped(name, known)):
            raise UsageError(f"Beam has no option {name}.{did_you_mean(name, known)}")
    if unknown and (engine is not Engine.PORTABLE or not unknown[0].startswith("--")):
        raise UsageError(
            "Each of Beam's options starts with two dashes, as in --runner=DaskRunner."
        )
    if engine is Engine.DASK:
        _check_dask_numbers(values)
    return BeamFlags(engine, runner, vars(values), frozenset(given), known)
