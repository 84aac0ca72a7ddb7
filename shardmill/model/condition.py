"""The condition of `--where`. Python's parser reads it, and nothing of it is ever run as code."""

from __future__ import annotations

import ast
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

from shardmill.model import comparing
from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean, listing

_Term: TypeAlias = Callable[[Mapping[str, Any]], Any]

_EXAMPLE = "Write it as in \"age >= 18 and site != 'B'\", with `backticks` around an odd name."
_TEXT_OR_QUOTED_NAME = re.compile(r"""('(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")|`([^`]+)`""")
_WORDS = {"true": True, "false": False, "null": None}
_MOST_LEVELS = 100
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: comparing.equals,
    ast.Is: comparing.equals,
    ast.NotEq: lambda one, other: not comparing.equals(one, other),
    ast.IsNot: lambda one, other: not comparing.equals(one, other),
    ast.In: comparing.is_in,
    ast.NotIn: lambda one, other: not comparing.is_in(one, other),
    ast.Lt: partial(comparing.is_ordered, operator.lt),
    ast.LtE: partial(comparing.is_ordered, operator.le),
    ast.Gt: partial(comparing.is_ordered, operator.gt),
    ast.GtE: partial(comparing.is_ordered, operator.ge),
}
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class Condition:
    """A test of one row. It can be pickled.

    Attributes:
        text: As the user wrote it.
        names: Those of the row's values that it uses.

    Raises:
        UsageError: The text is no condition, or uses what a condition cannot.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        self._quoted: dict[str, str] = {}
        self._literals: dict[str, list[Any]] = {}
        self._test = self._truth(self._parse(), 0)

    def __reduce__(self) -> tuple[type[Condition], tuple[str]]:
        return Condition, (self.text,)

    def holds(self, row: Mapping[str, Any]) -> bool:
        """Tests values that are text, bytes, numbers or lists of those. One not there is empty.

        Raises:
            UsageError: It orders, or calculates with, text that is no number.
        """
        try:
            return bool(self._test(row))
        except comparing.Mismatch as error:
            place = f" in the row {comparing.plain(row['id'])!r}" if "id" in row else ""
            raise self._error(f"{error}{place}. Correct the cell, or test for it first.") from None

    def check_names(self, known: Collection[str]) -> None:
        """Raises `UsageError`, with a suggestion, if it uses any other name."""
        for name in sorted(self.names.difference(known)):
            hint = did_you_mean(name, known) or f" If it is text, write {name!r} in quotes."
            raise self._error(
                f"there is no column {name!r}.{hint} It can use {listing(known, 20)}."
            )

    def check_values(self, name: str, known: Collection[str]) -> None:
        """Raises `UsageError` if it asks whether `name` is something that is not `known`."""
        for value in self._literals.get(name, ()):
            if value not in (None, "") and not comparing.equals(value, list(known)):
                hint = did_you_mean(str(value), known) or f" There are {listing(sorted(known))}."
                raise self._error(f"no row has the {name} {value!r}.{hint if known else ''}")

    def _error(self, cause: str) -> UsageError:
        return UsageError(f"--where {self.text[:200]!r}: {cause}")

    def _parse(self) -> ast.expr:
        def plain_name(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            self._quoted[name := f"__quoted_{len(self._quoted)}"] = match[2]
            return f" {name} "

        text = _TEXT_OR_QUOTED_NAME.sub(plain_name, unicodedata.normalize("NFC", self.text))
        bare = _TEXT_OR_QUOTED_NAME.sub("''", text)
        if "#" in bare:  # Python would skip the rest of the line
            raise self._error(f"a # must be in quotes. {_EXAMPLE}")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(" ".join(text.split("\n")).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = " Compare with ==." if re.search(r"(?<![=!<>])=(?!=)", bare) else ""
            raise self._error(f"it cannot be read.{hint} {_EXAMPLE}") from None

    def _truth(self, node: ast.expr, level: int) -> _Term:
        if isinstance(node, ast.Constant | ast.Tuple | ast.List | ast.Set):
            raise self._error(
                f"{self._shown(node)} tests nothing by itself. Join tests with `and` or `or`, and "
                "write several values as in \"site in ('A', 'B')\"."
            )
        return self._term(node, level)

    def _term(self, node: ast.expr, level: int) -> _Term:
        if level > _MOST_LEVELS:
            raise self._error("it is nested too deeply. Write it more simply.")
        term, truth = partial(self._term, level=level + 1), partial(self._truth, level=level + 1)
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return lambda row: value
            case ast.Name(word) if word in _WORDS:
                return lambda row: _WORDS[word]
            case ast.Name(word):
                self.names.add(name := self._quoted.get(word, word))
                return lambda row: comparing.plain(row.get(name))
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                terms = list(map(term, items))
                return lambda row: [item(row) for item in terms]
            case ast.BoolOp(link, items):
                tests, join = list(map(truth, items)), all if isinstance(link, ast.And) else any
                return lambda row: join(test(row) for test in tests)
            case ast.UnaryOp(ast.Not(), operand):
                test = truth(operand)
                return lambda row: not test(row)
            case ast.UnaryOp(ast.USub(), operand):
                return _applied(comparing.calculate, lambda _: operator.neg, term(operand))
            case ast.BinOp(ast.Constant(int()), ast.Sub(), ast.Constant(int())):
                raise self._error(f"{self._shown(node)} is a subtraction. Put a date in quotes.")
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                function = _ARITHMETIC[type(sign)]
                return _applied(comparing.calculate, lambda _: function, term(left), term(right))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(ast.Invert()):
                raise self._error("write `and`, `or` and `not` in place of &, | and ~.")
            case ast.Compare(left, signs, others):
                sides = [left, *others]
                pairs = [
                    _applied(_COMPARISONS[type(sign)], term(one), term(other))
                    for sign, one, other in zip(signs, sides, others, strict=False)
                ]
                self._note_literals(node)
                return lambda row: all(pair(row) for pair in pairs)
            case ast.Call(ast.Name("len"), [operand], []):
                return _applied(comparing.length, term(operand))
            case ast.Call(ast.Name("abs"), [operand], []):
                return _applied(comparing.calculate, lambda _: abs, term(operand))
            case ast.Call(ast.Attribute(operand, "lower"), [], []):
                return _applied(comparing.lower, term(operand))
            case ast.Call(ast.Attribute(operand, "startswith" | "endswith" as end), [part], []):
                has = str.startswith if end == "startswith" else str.endswith
                return _applied(partial(comparing.has_end, has), term(operand), term(part))
        raise self._error(
            f"it cannot use {self._shown(node)}. It has comparisons, in, and, or, not, arithmetic, "
            f"len, abs, .lower, .startswith and .endswith. {_EXAMPLE}"
        )

    def _note_literals(self, node: ast.Compare) -> None:
        for sign, one, other in zip(
            node.ops, [node.left, *node.comparators], node.comparators, strict=False
        ):
            if isinstance(sign, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
                pairs = [(one, other), (other, one)]
            elif isinstance(sign, ast.In | ast.NotIn):
                pairs = [(one, item) for item in getattr(other, "elts", ())]
            else:
                continue
            for name, value in pairs:
                if isinstance(name, ast.Name) and isinstance(value, ast.Constant):
                    column = self._quoted.get(name.id, name.id)
                    self._literals.setdefault(column, []).append(value.value)

    def _shown(self, node: ast.expr) -> str:
        try:
            text = ast.unparse(node)
        except RecursionError:
            return "so long an expression"
        return re.sub(r"__quoted_\d+", lambda m: f"`{self._quoted.get(m[0], m[0])}`", text)[:80]


def _applied(function: Callable[..., Any], *terms: _Term) -> _Term:
    return lambda row: function(*[term(row) for term in terms])
