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
from shardmill.options.choice import names_a_file
from shardmill.options.declare import checked, path, paths, switch, words
from shardmill.options.several import Source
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
    except RecursionError:
        raise UsageError(f"{file} nests its values too deeply. No option needs that.") from None
    return dict(_values(file, table))


def _beside(file: str, value: Any) -> Any:
    if isinstance(value, str) and value and "://" not in value and "\0" not in value:
        return os.path.join(os.path.dirname(file), os.path.expanduser(value))
    return value


def _placed(file: str, name: str, value: Any) -> Any:
    """Returns an option's value with its paths, if it has any, starting at the file's folder."""
    parse = getattr(BuildOptions.declarations().get(name), "parse", None)
    if parse is paths and isinstance(value, list):
        return [_beside(file, item) for item in value]
    if name == "map_labels":
        (one,) = value if isinstance(value, list) and len(value) == 1 else [value]
        is_file = isinstance(one, str) and ("=" not in one or names_a_file(_beside(file, one)))
        return _beside(file, one) if is_file else value
    is_path = parse in (path, paths, labels_source, function_source)
    return _beside(file, value) if is_path else value


def _source(file: str, number: int, table: Any) -> Source:
    """Takes a [[source]] table, or a path."""
    place, own = f"{file}, source {number}", table if isinstance(table, dict) else {"path": table}
    values = {key.replace("-", "_"): value for key, value in own.items()}
    if len(values) < len(own):
        raise UsageError(f"{place}: a key is given twice, with - and with _. Keep one.")
    if not isinstance(source := values.pop("path", None), str):
        raise UsageError(f'{place} has no path. Give one, as in path = "photos".')
    checked(f"{place}: path", path, source)
    try:
        return Source(_beside(file, source), **{k: _placed(file, k, v) for k, v in values.items()})
    except UsageError as error:
        below = " In TOML, that is above the first [[source]]." * ("whole build" in str(error))
        raise UsageError(f"{place}: {error}{below}") from None


def _values(file: str, table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    parsers = {name: declared.parse for name, declared in BuildOptions.declarations().items()}
    parsers |= {"source": path, "output": path, "beam_options": words, "json": switch}
    seen = set()
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in parsers:
            raise UsageError(
                f"{file}: there is no option {key!r}.{did_you_mean(name, parsers)} "
                "The keys are source, output, and the flags of `shardmill build --help`."
            )
        if name in seen:
            raise UsageError(f"{file}: {key!r} is given twice. Keep one.")
        seen.add(name)
        if name == "source" and isinstance(value, list | dict) and value:
            tables = value if isinstance(value, list) else [value]
            yield name, [_source(file, number, own) for number, own in enumerate(tables, 1)]
            continue
        value = _beside(file, value) if name in ("source", "output") else _placed(file, name, value)
        # Each alone, since a flag may supply what it goes with.
        checked(f"{file}: {key}", parsers[name], value)
        yield name, value
