"""A limit on a number of rows, given as a count or as a share."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from shardmill.options.declare import LARGEST


@dataclass(frozen=True)
class Limit:
    """`12` rows, or a share: `5%` or `0.05`."""

    amount: float
    percent: bool

    @staticmethod
    def parse(value: Any) -> Limit:
        written = str(value).strip()
        if written.isdecimal() and float(written) <= float(LARGEST):
            return Limit(int(written), percent=False)
        if re.fullmatch(r"0?\.\d+", written):
            return Limit(float(Fraction(written) * 100), percent=True)
        digits = written.removesuffix("%").strip()
        if (
            written.endswith("%")
            and digits.replace(".", "", 1).isdecimal()
            and float(digits) <= 100
        ):
            return Limit(float(digits), percent=True)
        raise ValueError("give a count such as 12, or a share such as 5%")

    def of(self, total: int) -> int:
        """Returns how many of `total` rows are allowed."""
        if self.percent:
            return math.floor(Fraction(str(self.amount)) * total / 100)
        return int(self.amount)

    def __str__(self) -> str:
        return f"{self.amount:.10f}".rstrip("0").rstrip(".") + ("%" if self.percent else "")
