"""The SQL for a join plan. It holds only our own names and numbers, never a user's text."""

from fairpsl_cli.core import tolerances
from fairpsl_cli.evidence.formulas import comparison_kind
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.grounding.planning import Plan, literals_of
from fairpsl_cli.grounding.scans import Scans
from fairpsl_cli.language.syntax import Atom, Comparison, Constant, Literal, Rule, free_variables

UNLISTED = -1
# As in Java PSL, a literal this near to true excuses an unlisted open atom.
_NEARLY_TRUE = 0.9999


class JoinQuery:
    def __init__(self, plan: Plan, scans: Scans, steps: int | None = None) -> None:
        """With `steps`, only the start of the join."""
        self._plan, self._scans = plan, scans
        self._alias = {step.atom: f"s{index}" for index, step in enumerate(plan.steps)}
        self._looked_up = {step.atom for step in plan.steps if not step.joined}
        self._cells: dict[str, str] = {}
        self._joins: list[str] = []
        self._conditions = ["true"]
        for step in plan.steps[:steps]:
            self._join(step.atom, step.joined)
        for selector in plan.selectors:
            if all(plan.aliases.get(name, name) in self._cells for name in free_variables(selector.operand)):
                self._conditions.append(self._selector(selector))

    @property
    def unknown_atoms(self) -> list[Atom]:
        """The atoms that can be targets, in the order of the columns `c0`, `c1`, ..."""
        return [atom for atom in self._alias if self._scans[atom].has_targets]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for atom in self._alias for name in free_variables(atom)))

    def count(self, driver: str, cap: int) -> str:
        return f"SELECT count(*) FROM (SELECT 1 {self._source(driver)} LIMIT {cap})"

    def groundings(self, driver: str, with_bindings: bool) -> str:
        """Sorted rows with each atom's column, and for each rule the most that its distance can be.

        That slack, `r0`, `r1`, ..., is 0 where the rule has no such grounding, and UNLISTED where it needs an open
        atom that is not listed.
        """
        rules = list(self._plan.rules.values())
        outputs = [f"coalesce({self._alias[atom]}.col, -1) AS c{i}" for i, atom in enumerate(self.unknown_atoms)]
        outputs += [f"{self._slack(rule)} AS r{index}" for index, rule in enumerate(rules)]
        if with_bindings:
            outputs += [f"{self._cell(name)} AS v{index}" for index, name in enumerate(self.variables)]
        wanted = " OR ".join(f"r{index} <> 0" for index in range(len(rules)))
        return f"SELECT * FROM (SELECT {', '.join(outputs)} {self._source(driver)}) WHERE {wanted} ORDER BY ALL"

    def _source(self, driver: str) -> str:
        joins = " ".join(self._joins).replace("{driver}", driver)
        return f"FROM {joins} WHERE {' AND '.join(self._conditions)}"

    def _cell(self, variable: str) -> str:
        return self._cells[self._plan.aliases.get(variable, variable)]

    def _join(self, atom: Atom, joined: bool) -> None:
        alias, equalities = self._alias[atom], ["true"]
        for index, name in enumerate(free_variables(atom)):
            cell = f"{alias}.v{index}"
            if self._cells.setdefault(self._plan.aliases.get(name, name), cell) != cell:
                equalities.append(f"{self._cell(name)} = {cell}")
        if not self._joins and joined:
            self._joins.append(f"{{driver}} {alias}")
            self._conditions += equalities
            return
        self._joins = self._joins or ["(SELECT 1) start"]
        kind = "JOIN" if joined else "LEFT JOIN"
        self._joins.append(f"{kind} {self._scans[atom].table} {alias} ON {' AND '.join(equalities)}")

    def _selector(self, selector: Literal) -> str:
        comparison, evidence = selector.operand, self._scans.evidence
        assert isinstance(comparison, Comparison)
        kind = comparison_kind(comparison, evidence.kinds_of_variables(self._alias))
        sides = [
            str(evidence.constants.id_of(term.text, kind)) if isinstance(term, Constant) else self._cell(term.name)
            for term in comparison.terms
        ]
        if comparison.operator == "%" and kind is not Kind.TEXT:
            ranks = self._scans.numeric_ranks
            for index, side in enumerate(sides):
                alias = f"n{len(self._joins)}"
                self._joins.append(f"JOIN {ranks} {alias} ON {alias}.id = {side}")
                sides[index] = f"{alias}.rank"
        operator = {"==": "=", "!=": "<>", "%": "<"}[comparison.operator]
        return f"{'NOT ' * selector.negated}({sides[0]} {operator} {sides[1]})"

    def _known_value(self, atom: Atom, negated: bool) -> str:
        """What a literal adds to its clause whatever the targets are: its value if observed, and else 0."""
        alias, scan = self._alias[atom], self._scans[atom]
        if not negated:
            if scan.only_targets:
                return "0"
            return f"coalesce({alias}.value, 0)" if atom in self._looked_up else f"{alias}.value"
        if scan.only_targets or scan.only_ones:
            return "0"
        return f"(CASE WHEN {alias}.col < 0 THEN 1 - {alias}.value ELSE 0 END)"

    def _slack(self, rule: Rule) -> str:
        literals = [(each.operand, each.negated) for each in literals_of(rule) if isinstance(each.operand, Atom)]
        values = [value for atom, negated in literals if (value := self._known_value(atom, negated)) != "0"]
        slack = " - ".join(["1::DOUBLE", *values])
        absent = {atom: f"{self._alias[atom]}.col IS NULL" for atom in self._looked_up}
        cases = [f"WHEN {absent[atom]} THEN 0" for atom, negated in literals if negated and atom in absent]
        needed = [absent[atom] for atom, negated in literals if atom in absent and self._scans[atom].is_open]
        if needed:
            excused = f"greatest({', '.join(['0', *values])}) >= {_NEARLY_TRUE}"
            cases.append(f"WHEN {' OR '.join(needed)} THEN (CASE WHEN {excused} THEN 0 ELSE {UNLISTED} END)")
        # A hard grounding with no unknown is kept, to warn that the observations break it.
        unknown = [f"{self._alias[atom]}.col >= 0" for atom in self.unknown_atoms] or ["false"]
        counts = "true" if rule.weight is None else " OR ".join(unknown)
        return f"CASE {' '.join(cases)} WHEN ({counts}) AND {slack} > {tolerances.ROW_ROUNDING} THEN {slack} ELSE 0 END"
