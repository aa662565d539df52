"""`ground`: the ground rules as text, a block at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairpsl_cli.core.database import literal
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.grounding.grounder import stream_groundings
from fairpsl_cli.language.printing import rule_text
from fairpsl_cli.language.syntax import Rule
from fairpsl_cli.render import tsv
from fairpsl_cli.sources.study import describe, load

_ROWS_AT_ONCE = 200_000


def list_ground_rules(inputs: Inputs, journal: Journal) -> Iterator[tsv.Content]:
    study = load(describe(inputs, journal, with_spec=False), journal)
    header = [tsv.lines([["line", "ground_rule"]])]
    for groundings in stream_groundings(study.rules, study.evidence, study.inputs, journal, with_bindings=True):
        assert groundings.bindings is not None
        for start in range(0, len(groundings.bindings), _ROWS_AT_ONCE):
            rows = groundings.bindings.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(groundings.bindings))))
            path = _export(study.rules[groundings.block.rule], rows, study.evidence)
            yield [*header, path]
            path.unlink()
            header = []
    yield header


def _export(rule: Rule, bindings: Bindings, evidence: Evidence) -> Path:
    # The printer escapes tabs in constants, so a tab can mark where each variable stands.
    template = rule_text(rule, {name: f"\t{index}\t" for index, name in enumerate(bindings.names)})
    parts = [
        f"""'''' || replace(replace(k{part}.name, '\\', '\\\\'), '''', '\\''') || ''''"""
        if index % 2
        else literal(part)
        for index, part in enumerate(template.split("\t"))
    ]
    # A hard rule can start with a minus sign, which a spreadsheet would take for a formula.
    guard = literal("'" if template.startswith("-") else "")
    text = f"concat({guard}, {', '.join(parts)})"
    return tsv.export_atoms(evidence, bindings.ids, {}, [str(rule.location.line), text])
