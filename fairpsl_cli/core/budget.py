"""How many to select, as `--budget` and a policy's file give it."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from fairpsl_cli.core.errors import InputError

# One end of a range: a count, or a percentage that may have decimals.
_END = r"(\d{1,15}%?|\d{0,3}\.\d{1,12}%)"


@dataclass(frozen=True)
class Budget:
    """The least and the most to select. An `int` is a count of people, and a `Fraction` is a share of them."""

    text: str
    least: int | Fraction
    most: int | Fraction

    @staticmethod
    def parse(text: str) -> "Budget":
        if not re.fullmatch(f"{_END}(:{_END})?", text, re.ASCII):
            remedy = "give a share (20%) or a range (10%:30%); with --decide, counts will do too (30, 10:30)"
            raise InputError(f"--budget is {text!r}", remedy=remedy)
        least, _, most = text.partition(":")
        return Budget(text, _parse_end(least), _parse_end(most or least))

    def __str__(self) -> str:
        return self.text

    def counts(self, targets: int, predicate: str) -> tuple[int, int]:
        """The least and the most of a predicate's targets. A share is rounded down."""
        least = _as_count(self.least, targets)
        most = _as_count(self.most, targets)
        if least > most:
            raise InputError(f"--budget {self} starts above its end")
        if least > targets:
            raise InputError(f"--budget {self} is more than the {targets:,} targets of {predicate}")
        return least, min(most, targets)

    def shares(self) -> tuple[float, float]:
        """The least and the most as shares, for a policy. Of the counts, only 0 is a share of any number."""
        if any(isinstance(end, int) and end > 0 for end in (self.least, self.most)):
            remedy = "nobody knows how many will come, so give a share such as 20%, or a range such as 10%:20%"
            raise InputError(f"the budget of a policy cannot be the count {self}", remedy=remedy)
        if self.least > self.most:
            raise InputError(f"the budget {self} starts above its end")
        if self.most > 1:
            raise InputError(f"the budget {self} is above 100%")
        return float(self.least), float(self.most)


def _parse_end(text: str) -> int | Fraction:
    if text.endswith("%"):
        return Fraction(text.removesuffix("%")) / 100
    return int(text)


def _as_count(end: int | Fraction, targets: int) -> int:
    return end if isinstance(end, int) else math.floor(end * targets)
