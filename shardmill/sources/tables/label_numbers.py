"""How a label column writes its numbers: with a decimal point, or a comma."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

from shardmill.model.errors import UsageError
from shardmill.sources.tables.cells import NOT_AVAILABLE, has_decimal_comma, number
from shardmill.sources.tables.table import Table


def as_decimal(value: float) -> str:
    text = repr(float(value))
    if "e" in text:
        text = format(Decimal(text), "f")
    return text if "." in text else f"{text}.0"


def other_decimal_comma(table: Table, column: str) -> str | None:
    """Returns a number of the sample with a decimal comma, if the labels could have one too."""
    own = [str(cell).strip() for cell in table.values(column)]
    texts = (v for record in table.sample for v in record.values() if type(v) is str)
    fit = all(number(text, comma=True) is not None for text in own if "." in text)
    return next(filter(has_decimal_comma, texts), None) if fit else None


def decimal_mark_of(
    texts: Iterable[str], table: Table, column: str, label_type: str | None, given: str | None
) -> str | None:
    """Returns None unless the `texts` are all of a regression target. `given` is the user's."""
    marks, example, fraction = {"point", "comma"}, "", False
    for text in texts:
        if not text or text.lower() in NOT_AVAILABLE:
            continue
        values = {mark: number(text, comma=mark == "comma") for mark in marks}
        marks = {mark for mark, value in values.items() if value is not None}
        if not marks and label_type == "float":
            marks = set(values)  # the row is rejected
        elif not marks:
            return None
        example = example or (text if "," in text else "")
        fraction = fraction or any(value and value % 1 for value in values.values())
    if not example or given:
        return (given or "point") if fraction or example else None
    separated_by_commas = table.format != "tsv" and "delimiter" not in table.detected
    if len(marks) == 2 or (marks == {"comma"} and separated_by_commas and not label_type):
        raise UsageError(
            f"{table.name} has labels such as {example!r}. If each is one number, pass "
            "--decimal-mark comma or --decimal-mark point. If it lists classes, pass "
            f"--multi-label; if it is a class's name, --column-type {column}=bytes."
        )
    return marks.pop()
