"""Job files: a build's source, output and options in TOML."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean
from shardmill.options import BuildOptions
from shardmill.options.build import labels_source
from shardmill.options.declare import path, paths
from shardmill.options.step import function_source


def read_job(file: str) -> dict[str, Any]:
    """Returns the keyword arguments of `shardmill.build`. Paths start at the file's own folder."""
    try:
        with open(file, encoding="utf-8-sig") as text:
            table = tomllib.loads(text.read())
    except OSError as error:
        raise UsageError(f"--job {file}: {error.strerror}. Give a TOML file.") from None
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML in UTF-8: {error}.") from None
    return dict(_values(file, table))


def _beside(file: str, value: Any) -> Any:
    if isinstance(value, str) and value and "://" not in value:
        return os.path.join(os.path.dirname(file), os.path.expanduser(value))
    return value


def _values(file: str, table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    declared = BuildOptions.declarations()
    kinds = {"source": str, "output": str, "beam_options": list, "json": bool}
    lists = {n for n, d in declared.items() if d.parse is paths}
    singles = {n for n, d in declared.items() if d.parse in (path, labels_source, function_source)}
    seen = set()
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in declared and name not in kinds:
            raise UsageError(
                f"{file}: there is no option {key!r}.{did_you_mean(name, [*declared, *kinds])} "
                "The keys are source, output, and the flags of `shardmill build --help`."
            )
        if name in seen:
            raise UsageError(f"{file}: {key!r} is given twice. Keep one.")
        seen.add(name)
        if not isinstance(value, kinds.get(name, object)):
            raise UsageError(f"{file}: {key} cannot be {value!r}: give a {kinds[name].__name__}.")
        if name in lists and isinstance(value, list):
            value = [_beside(file, item) for item in value]
        elif name in {"source", "output", *singles, *lists}:
            value = _beside(file, value)
        try:
            if name in declared:  # alone, since a flag may supply what it goes with
                declared[name].parse(value)
        except (ValueError, TypeError) as error:
            raise UsageError(f"{file}: {key} cannot be {value!r}: {error}.") from None
        yield name, value
