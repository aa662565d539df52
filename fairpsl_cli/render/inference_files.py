"""An inference as one TSV stream, or as the files of a results folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.database import literal
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.fairness.measuring import BASELINE, DECISION, SCORE
from fairpsl_cli.inference.pipeline import Inference
from fairpsl_cli.language.printing import number_text, rule_text
from fairpsl_cli.render import tsv
from fairpsl_cli.render.folder import write_folder
from fairpsl_cli.render.group_tables import Outcomes, group_files, unrounded_rates
from fairpsl_cli.render.record import run_record
from fairpsl_cli.render.tsv import Content, Verbatim, fixed
from fairpsl_cli.render.verdicts import verdict_record

_KINDS = {SCORE: "atom", BASELINE: "baseline", DECISION: "decision"}
_MEASURE_KINDS = {SCORE: "measure", BASELINE: "baseline-measure", DECISION: "decision-measure"}
_FOLDERS = {SCORE: "atoms", BASELINE: "baseline", DECISION: "decisions"}


def outcomes_of(inference: Inference) -> list[Outcomes]:
    instance, decisions, baseline = inference.instance, inference.decisions, inference.baseline
    return [
        Outcomes(
            census,
            instance.scores(census, inference.verified.values),
            instance.scores(census, decisions.values) if decisions else None,
            instance.scores(census, baseline.values) if baseline else None,
        )
        for census in instance.censuses
    ]


def _atom_sets(inference: Inference) -> Iterator[tuple[str, Relation, Floats]]:
    yield from ((SCORE, relation, inference.verified.values) for relation in inference.shown)
    if inference.baseline:
        yield from ((BASELINE, relation, inference.baseline.values) for relation in inference.shown)
    if inference.decisions:
        yield from ((DECISION, relation, inference.decisions.values) for relation in inference.decisions.relations)


def _export(inference: Inference, relation: Relation, values: Floats, cells: list[str]) -> Path:
    arrays = {"value": values[relation.column[relation.targets]]}
    return tsv.export_atoms(inference.instance.study.evidence, relation.ids[:, relation.targets], arrays, cells)


def _arguments(relation: Relation) -> list[str]:
    return [tsv.reloadable_sql(f"k{index}.name") for index in range(len(relation.ids))]


def as_stream(inference: Inference) -> Content:
    """Sorted by kind, then by name and arguments. Constants are verbatim, since `audit` and `evaluate` read it."""
    measured = [each for each in inference.measurements if each.basis in _MEASURE_KINDS]
    width = max(
        *(len(relation.ids) for _, relation, _ in _atom_sets(inference)),
        0,
        *(3 + bool(each.stratum) for each in measured),
    )
    by_kind: dict[str, list[bytes | Path]] = {}
    for basis, relation, values in _atom_sets(inference):
        start = [literal(_KINDS[basis]), literal(relation.name), tsv.value_sql("value", whole=basis == DECISION)]
        cells = [*start, *_arguments(relation), *["''"] * (width - len(relation.ids))]
        by_kind.setdefault(_KINDS[basis], []).append(_export(inference, relation, values, cells))
    for each in measured:
        arguments = [each.pattern, each.group, each.reference, each.stratum, *[""] * width][:width]
        row = [_MEASURE_KINDS[each.basis], each.measure, fixed(each.value, 4), *arguments]
        by_kind.setdefault(_MEASURE_KINDS[each.basis], []).append(tsv.lines([row]))
    header = tsv.lines([["kind", "name", "value", *(f"arg{index + 1}" for index in range(width))]])
    return [header, *(part for kind in sorted(by_kind) for part in by_kind[kind])]


def write_inference(
    inference: Inference, folder: Path, options: Mapping[str, Any], journal: Journal, psl_layout: bool = False
) -> None:
    instance, verified, files = inference.instance, inference.verified, {}
    with journal.stage("write"):
        for basis, relation, values in _atom_sets(inference):
            cells = [*_arguments(relation), tsv.value_sql("value", whole=basis == DECISION)]
            content: Content = [_export(inference, relation, values, cells)]
            files[f"{_FOLDERS[basis]}/{relation.name}.tsv"] = content
            if psl_layout and basis == SCORE:
                files[f"inferred-predicates/{relation.name.upper()}.txt"] = content
        files |= group_files(instance.study.evidence, outcomes_of(inference), inference.measurements)
        files["rules.tsv"] = _rules_table(inference)
    findings = {
        "status": "optimal",
        **verdict_record(inference.verdict),
        "objective": verified.assessment.objective,
        "bound": verified.bound,
        "gap": verified.gap,
        "canonical": bool(verified.optimum.canonical),
        "max_violation": verified.assessment.max_violation,
        "solver": verified.optimum.solver,
        "ground_rules": instance.program.ground_rules,
        "targets": instance.program.size,
        "rates": unrounded_rates(outcomes_of(inference)),
    }
    if inference.baseline:
        findings["baseline_objective"] = inference.baseline.assessment.objective
    if decisions := inference.decisions:
        selected = {relation.name: decisions.selected(relation) for relation in decisions.relations}
        findings["decisions"] = {"selected": selected, "settled_by_lottery": decisions.settled_by_lottery}
    write_folder(folder, files, run_record("infer", findings, instance.study, options, journal), journal.hashes)


def _rules_table(inference: Inference) -> Content:
    assessment, groundings = inference.verified.assessment, inference.instance.program.groundings
    records = [
        {
            "line": rule.location.line,
            "text": rule_text(rule),
            "weight": Verbatim("hard" if rule.weight is None else number_text(rule.weight)),
            "groundings": groundings[index],
            "violated": assessment.violated[index],
            "cost": (rule.weight or 0.0) * float(assessment.penalty[index]),
        }
        for index, rule in enumerate(inference.instance.study.rules)
    ]
    return tsv.table(records)
