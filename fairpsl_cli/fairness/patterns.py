"""A discriminative pattern: who is compared with whom, on which decision, within which windows."""

from dataclasses import dataclass
from typing import Any

from fairpsl_cli.documents import Node
from fairpsl_cli.errors import Location
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.syntax import Atom, Comparison, Formula, free_variables, leaves

EQUAL_OPPORTUNITY, EQUALISED_ODDS = "equal-opportunity", "equalised-odds"
TRUTH = "truth"


@dataclass(frozen=True)
class Pattern:
    """It has either `protected` or `groups`. With a `parity` and no `label`, the label is the decision's truth."""

    name: str
    decision: Atom
    location: Location
    protected: Formula | None = None
    groups: tuple[Formula, ...] = ()
    reference: Node | None = None
    population: Formula | None = None
    known: Formula | None = None
    strata: tuple[Formula, ...] = ()
    parity: str | None = None
    label: Formula | None = None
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
        return self.parity is not None and self.label is None

    @property
    def formulas(self) -> list[Formula]:
        parts = (self.protected, *self.groups, self.population, self.known, *self.strata, self.label, self.weight)
        return [formula for formula in parts if formula]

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
            "groups": [formula_text(formula) for formula in self.groups],
            "reference": [item.text() for item in self.reference.cells()] if self.reference else None,
            "strata": [formula_text(formula) for formula in self.strata],
            **({"label": TRUTH} if self.label_is_truth else {}),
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
