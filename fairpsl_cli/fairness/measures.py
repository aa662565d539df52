"""The paper's three measures, each defined once, for both the constraint and the report.

A measure is a ratio of two affine functions of the grant rates of a group and its reference. The paper writes
them on denial rates, which are 1 minus these.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

Rate = float | Fraction


class Affine(NamedTuple):
    group: Rate
    reference: Rate
    constant: Rate

    def at(self, group: Rate, reference: Rate) -> Rate:
        return self.group * group + self.reference * reference + self.constant


@dataclass(frozen=True)
class Measure:
    name: str
    numerator: Affine
    denominator: Affine
    parity: int

    @property
    def is_ratio(self) -> bool:
        return self.denominator.reference != 0

    def is_defined(self, denominator: Any) -> Any:
        # 1 less a rate can miss 0 by a rounding error. A rate alone is 0 or it is not.
        return denominator > 1e-14 * self.denominator.constant

    def value(self, group: Rate, reference: Rate) -> float | None:
        denominator = self.denominator.at(group, reference)
        return float(self.numerator.at(group, reference) / denominator) if self.is_defined(denominator) else None


RISK_DIFFERENCE = Measure("rd", Affine(-1, 1, 0), Affine(0, 0, 1), parity=0)
RISK_RATIO = Measure("rr", Affine(-1, 0, 1), Affine(0, -1, 1), parity=1)
RELATIVE_CHANCE = Measure("rc", Affine(1, 0, 0), Affine(0, 1, 0), parity=1)
MEASURES = {measure.name: measure for measure in (RISK_DIFFERENCE, RISK_RATIO, RELATIVE_CHANCE)}


def exact(number: float) -> Fraction:
    """The decimal that the user wrote, not its nearest binary fraction."""
    return Fraction(repr(float(number)))


@dataclass(frozen=True)
class Window:
    measure: Measure
    lower: Fraction | None
    upper: Fraction | None
    # Only `FOUR_FIFTHS` has it, until a pattern spells that out.
    of_the_highest: bool = False

    @staticmethod
    def around_parity(measure: Measure, delta: float) -> "Window":
        return Window(measure, measure.parity - exact(delta), measure.parity + exact(delta))

    def with_delta(self, delta: float) -> "Window":
        """A one-sided window stays one-sided."""
        both = Window.around_parity(self.measure, delta)
        return Window(
            self.measure, None if self.lower is None else both.lower, None if self.upper is None else both.upper
        )

    @property
    def forms(self) -> list[Affine]:
        """The window holds where each of these is at most 0: the paper's constraints 9 to 14, divided by n1·n2."""
        parts = list(zip(self.measure.numerator, self.measure.denominator, strict=True))
        sides = [(sign, bound) for sign, bound in ((1, self.upper), (-1, self.lower)) if bound is not None]
        return [Affine(*(sign * (above - bound * below) for above, below in parts)) for sign, bound in sides]

    def excess(self, group: Rate, reference: Rate) -> Rate:
        return max(form.at(group, reference) for form in self.forms)

    def __str__(self) -> str:
        return describe_window(self.measure.name, self.lower, self.upper)


FOUR_FIFTHS = Window(RELATIVE_CHANCE, Fraction(4, 5), None, of_the_highest=True)


def describe_window(measure: str, lower: Rate | None, upper: Rate | None) -> str:
    if lower is None or upper is None:
        return f"{measure.upper()} {'<=' if lower is None else '>='} {float(upper or lower or 0):g}"
    return f"{float(lower):g} <= {measure.upper()} <= {float(upper):g}"
