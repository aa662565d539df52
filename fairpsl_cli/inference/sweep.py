"""`sweep`: one solve for each measure and delta, from one grounding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import SolverOptions
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.measures import RISK_DIFFERENCE, Measure, Window
from fairpsl_cli.fairness.measuring import above_cutoff, measure, meets, worst
from fairpsl_cli.fairness.verdict import judge
from fairpsl_cli.inference.instance import Instance, Loader
from fairpsl_cli.inference.sequence import Answers, Verified, solve_instance
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.solvers.form import Infeasible
from fairpsl_cli.solvers.solving import check_solver, for_many_solves
from fairpsl_cli.sources.study import Study
from fairpsl_cli.statistics.metrics import all_metrics


@dataclass(frozen=True)
class TradeOff:
    study: Study
    censuses: list[Census]
    ground_rules: int
    runs: Table


def sweep(
    loader: Loader, measures: Sequence[Measure], deltas: Sequence[float], solving: SolverOptions, journal: Journal
) -> TradeOff:
    check_solver(solving)
    first = (Window.around_parity(measures[0], deltas[0]),)
    instance = loader.instance(loader.study(first, journal, [Role.TRUTH]), journal)
    solving = for_many_solves(solving, instance.program)
    baseline = solve_instance(instance.with_windows(()), solving, journal).fair
    # A window that cannot bind makes the baseline's row look at the same pairs of groups as the others.
    any_gap = instance.with_windows((Window.around_parity(RISK_DIFFERENCE, 1),))
    rows = [{"measure": "none"} | _findings(any_gap, baseline, baseline, "rd") | {"satisfied": None}]
    earlier: dict[float, Answers] = {}
    for each in measures:
        # From the widest window down: an answer that already meets the next one is its optimum too.
        latest: Answers | None = Answers(instance, baseline, baseline)
        found = {}
        for delta in reversed(deltas):
            journal.on_progress(f"sweep: {each.name} at {delta:g}")
            run = instance.with_windows((Window.around_parity(each, delta),))
            if latest and not all(
                meets(census, run.scores(census, latest.fair.values), {}, 0) for census in run.censuses
            ):
                try:
                    warm = latest if latest.fair is not baseline else earlier.get(delta)
                    latest = earlier[delta] = solve_instance(
                        run, solving, journal, baseline=baseline, warm=warm, diagnose=False
                    )
                except Infeasible:
                    latest = None
            found[delta] = _findings(run, latest.fair, baseline, each.name) if latest else {"status": "infeasible"}
        rows += [{"measure": each.name, "delta": delta} | found[delta] for delta in deltas]
    return TradeOff(instance.study, instance.censuses, instance.program.ground_rules, Table.of_rows(schema.SWEEP, rows))


def _findings(run: Instance, verified: Verified, baseline: Verified, leading: str) -> dict[str, Any]:
    """The measures are those of the pair of groups that is furthest from parity on the `leading` one."""
    parts = [measure(census, run.scores(census, verified.values), SCORE, True) for census in run.censuses]
    found = Table.joined(schema.FAIRNESS, parts)
    pair = worst(found.where(measure=leading))
    names = {name: getattr(pair, name) for name in ("pattern", "stratum", "group", "reference")}
    together = found.where(**names)

    evidence = run.study.evidence
    relations = [
        evidence.relations[key] for key in sorted({census.pattern.decision.predicate for census in run.censuses})
    ]
    columns = np.concatenate([relation.column[relation.targets] for relation in relations])
    truth = np.concatenate([evidence.truth_of(relation) for relation in relations])
    metrics = all_metrics(verified.values[columns], truth, columns[None, :])
    before, after = above_cutoff(baseline.values[columns]), above_cutoff(verified.values[columns])
    return {
        "status": "optimal",
        "objective": verified.assessment.objective,
        **dict(zip(together["measure"], together["value"], strict=True)),
        "rate_group": pair.rate_group,
        "rate_reference": pair.rate_reference,
        "crossed_up": int((after & ~before).sum()),
        "crossed_down": int((before & ~after).sum()),
        **{name: metrics[name] for name in ("accuracy", "roc_auc")},
        "satisfied": judge(run.censuses, found).satisfied,
        **names,
    }
