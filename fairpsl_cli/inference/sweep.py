"""`sweep`: one solve for each measure and delta, from one grounding."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core.errors import InputError, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs, SolverOptions
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.fairness.measures import MEASURES, Window
from fairpsl_cli.fairness.measuring import SCORE, above_cutoff, measure, worst
from fairpsl_cli.fairness.verdict import judge
from fairpsl_cli.inference import pipeline
from fairpsl_cli.inference.pipeline import Instance, Verified
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.render import tsv
from fairpsl_cli.render.folder import check_writable, write_file, write_folder
from fairpsl_cli.render.group_tables import Outcomes, groups_table
from fairpsl_cli.render.record import run_record
from fairpsl_cli.render.tsv import fixed
from fairpsl_cli.solvers.form import Infeasible
from fairpsl_cli.solvers.solving import check_solver, for_many_solves
from fairpsl_cli.sources.spec import named_measures
from fairpsl_cli.statistics.metrics import all_metrics

_COLUMNS = [
    *("measure", "delta", "status", "objective", *MEASURES, "rate_group", "rate_reference", "crossed_up"),
    *("crossed_down", "accuracy", "roc_auc", "satisfied", "pattern", "stratum", "group", "reference"),
]
_PLOT_FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Sweep:
    instance: Instance
    records: list[dict[str, Any]]

    @property
    def table(self) -> tsv.Content:
        return tsv.table(self.records, _COLUMNS)

    @property
    def summary(self) -> list[str]:
        infeasible = sum(record["status"] == "infeasible" for record in self.records)
        runs = f"{counted(len(self.records) - 1, 'run')} beside the baseline, {infeasible} of them infeasible"
        return [
            f"Spec: {self.instance.study.spec}",
            f"{runs}, on {self.instance.program.ground_rules:,} ground rules.",
        ]

    def write(self, folder: Path, options: Mapping[str, Any], journal: Journal) -> None:
        program = self.instance.program
        findings = {
            "status": "done",
            "runs": len(self.records),
            "ground_rules": program.ground_rules,
            "targets": program.size,
        }
        files = {
            "sweep.tsv": self.table,
            "groups.tsv": groups_table([Outcomes(each, None) for each in self.instance.censuses]),
        }
        write_folder(
            folder, files, run_record("sweep", findings, self.instance.study, options, journal), journal.hashes
        )

    def plot(self, path: Path) -> None:
        from fairpsl_cli.render.plots import trade_off

        write_file(path, [trade_off(self.records, path.suffix.lower()[1:])])


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(
            f"cannot tell the format of --plot {path}", remedy=f"end it in one of {', '.join(_PLOT_FORMATS)}"
        )
    check_writable(path.parent)


def _parse_deltas(text: str) -> list[float]:
    with suppress(ValueError):
        deltas = sorted({float(part) + 0.0 for part in text.split(",")})
        if all(0 <= delta <= 1 for delta in deltas):
            return deltas
    raise InputError(f"--deltas is {text!r}", remedy="give numbers from 0 to 1 with commas between, such as 0.01,0.1")


def sweep(inputs: Inputs, names: Sequence[str], deltas_text: str, solving: SolverOptions, journal: Journal) -> Sweep:
    measures, deltas = named_measures(names or [""]), _parse_deltas(deltas_text)
    check_solver(solving)
    first = (Window.around_parity(measures[0], deltas[0]),)
    instance = pipeline.prepare(pipeline.load_model(inputs, first, journal, [Role.TRUTH]), journal)
    solving, plain = for_many_solves(solving, instance.program), instance.with_windows(())
    baseline = pipeline.solve_or_explain(plain, solving, journal)
    # A window that cannot bind makes the baseline's row look at the same pairs of groups as the others.
    any_gap = instance.with_windows((Window.around_parity(MEASURES["rd"], 1),))
    records = [{"measure": "none", "delta": None} | _findings(any_gap, baseline, baseline, "rd") | {"satisfied": None}]
    earlier: dict[float, Verified] = {}
    for each in measures:
        # From the widest window down: an answer that already meets the next one is its optimum too.
        verified: Verified | None = baseline
        found = {}
        for delta in reversed(deltas):
            journal.on_progress(f"sweep: {each.name} at {delta:g}")
            run = instance.with_windows((Window.around_parity(each, delta),))
            if verified and not _already_meets(run, verified):
                try:
                    warm = verified if verified is not baseline else earlier.get(delta)
                    verified = earlier[delta] = pipeline.solve_verified(run, solving, journal, baseline, warm)
                except Infeasible:
                    verified = None
            found[delta] = _findings(run, verified, baseline, each.name) if verified else {"status": "infeasible"}
        records += [
            {"measure": each.name, "delta": tsv.Verbatim(number_text(delta))} | found[delta] for delta in deltas
        ]
    return Sweep(instance, records)


def _already_meets(run: Instance, verified: Verified) -> bool:
    for census in run.censuses:
        rates = census.rates(run.scores(census, verified.values))
        pairs = (pair for contrast in census.enforced_contrasts for pair in contrast.pairs)
        if any(census.pattern.windows[0].excess(rates[first], rates[second]) > 0 for first, second in pairs):
            return False
    return True


def _findings(run: Instance, verified: Verified, baseline: Verified, leading: str) -> dict[str, Any]:
    """The measures are those of the pair of groups that is furthest from parity on the `leading` one."""
    found = [
        each for census in run.censuses for each in measure(census, run.scores(census, verified.values), SCORE, True)
    ]
    index = found.index(pair := worst(each for each in found if each.measure == leading))
    together = found[index - index % len(MEASURES) :][: len(MEASURES)]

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
        "objective": fixed(verified.assessment.objective, 6),
        **{each.measure: fixed(each.value, 4) for each in together},
        **{name: fixed(getattr(pair, name), 4) for name in ("rate_group", "rate_reference")},
        "crossed_up": int((after & ~before).sum()),
        "crossed_down": int((before & ~after).sum()),
        **{name: fixed(metrics[name], 4) for name in ("accuracy", "roc_auc")},
        "satisfied": judge(run.censuses, found).satisfied,
        **{name: getattr(pair, name) for name in ("pattern", "stratum", "group", "reference")},
    }
