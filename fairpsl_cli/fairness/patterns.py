"""A discriminative pattern: who is compared with whom, on which decision, within which windows."""

from dataclasses import dataclass
from typing import Any

from fairpsl_cli.core.errors import Location
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.syntax import Atom, Comparison, Constant, Formula, Variable, free_variables, leaves

EQUAL_OPPORTUNITY, EQUALISED_ODDS = "equal-opportunity", "equalised-odds"
TRUTH, EXPECTED = "truth", "expected"
_ITS_VALUE = "_value"


@dataclass(frozen=True)
class Pattern:
    """It has either `protected` or `groups`. A `parity` has a `label`, or an `unseen_label` such as `truth`."""

    name: str
    decision: Atom
    location: Location
    protected: Formula | None = None
    groups: tuple[Formula, ...] = ()
    reference: tuple[Constant, ...] = ()
    population: Formula | None = None
    known: Formula | None = None
    strata: tuple[Formula, ...] = ()
    parity: str | None = None
    label: Formula | None = None
    unseen_label: str | None = None
    weight: Atom | None = None
    threshold: float | None = None
    observed: str | None = None
    min_group_size: int = 0
    no_levelling_down: bool = False
    windows: tuple[Window, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(free_variables(self.decision))

    @property
    def label_is_truth(self) -> bool:
        return self.unseen_label == TRUTH

    @property
    def formulas(self) -> list[Formula]:
        parts = (self.protected, *self.groups, self.population, self.known, *self.strata, self.label, self.weight)
        return [formula for formula in parts if formula]

    @property
    def pooled_variables(self) -> list[str]:
        """The decision's variables that no group, stratum or population tells apart, such as its class."""
        used = {
            name
            for formula in (self.protected, *self.groups, *self.strata)
            if formula
            for name in free_variables(formula)
        }
        return [name for name in self.variables if name not in used]

    @property
    def leaves(self) -> list[Atom | Comparison]:
        return [self.decision, *(leaf for formula in self.formulas for leaf in leaves(formula))]

    def as_document(self) -> dict[str, Any]:
        """The pattern as a spec would give it, with windows spelt out."""
        formulas = {
            key: getattr(self, key) for key in ("decision", "protected", "population", "known", "label", "weight")
        }
        document = {
            "name": self.name,
            **{key: formula_text(formula) for key, formula in formulas.items() if formula},
            "groups": [_partition_text(formula) for formula in self.groups],
            "reference": [item.text for item in self.reference],
            "strata": [_partition_text(formula) for formula in self.strata],
            **({"label": self.unseen_label} if self.unseen_label else {}),
            **{
                key: getattr(self, key)
                for key in ("parity", "threshold", "observed", "min_group_size", "no_levelling_down")
            },
            "measures": {
                window.measure.name: [None if end is None else float(end) for end in (window.lower, window.upper)]
                for window in self.windows
            },
        }
        return {key: value for key, value in document.items() if value}


def by_own_argument(variable: Variable) -> Formula:
    """The partition that a bare variable of the decision stands for: one class for each of its values."""
    return Comparison("==", (variable, Variable(f"{variable.name}{_ITS_VALUE}")), location=variable.location)


def _partition_text(formula: Formula) -> str:
    first = next(iter(free_variables(formula).values()))
    return first.name if formula == by_own_argument(first) else formula_text(formula)
