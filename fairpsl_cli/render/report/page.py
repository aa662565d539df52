"""`report`: one self-contained HTML page from a results folder."""

import base64
import csv
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.fairness.census import LEFT_OUT
from fairpsl_cli.fairness.measures import MEASURES, describe_window
from fairpsl_cli.fairness.measuring import BASELINE, CUTOFF, DECISION, SCORE, Measurement, worst
from fairpsl_cli.fairness.verdict import marks
from fairpsl_cli.render.plots import trade_off
from fairpsl_cli.render.report import headlines as verdicts
from fairpsl_cli.results.reading import People, Results, Row

_BASES = {BASELINE: "Without fairness", SCORE: "Scores", CUTOFF: "Cut at 0.5", DECISION: "Decisions"}
_MOST_GROUPS, _MOST_RULES = 40, 10


def render_report(folder: Path) -> str:
    results = Results(folder)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = lambda cell: f"{int(cell):,}"
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    try:
        return template.render(_context(results))
    except (KeyError, IndexError, ValueError, TypeError, AttributeError, csv.Error, jinja2.UndefinedError) as error:
        message = f"these results are not as fairpsl wrote them ({error})"
        raise InputError(message, Location(str(folder)), "run the command again") from None


def _context(results: Results) -> dict[str, Any]:
    record, measurements = results.record, results.measurements()
    sweep, findings, groups = (results.table(f"{name}.tsv") for name in ("sweep", "patterns", "groups"))
    if record["command"] == "sweep":
        verdict = verdicts.sweep_verdict(sweep)
    elif record["command"] == "discover":
        verdict = verdicts.discovery_verdict(record, findings)
    else:
        verdict = verdicts.measured_verdict(record, measurements)
    people, audit = results.people(), results.table("audit.tsv")
    rules = sorted(results.table("rules.tsv"), key=lambda rule: -float(rule["cost"]))
    return {
        "record": record,
        "verdict": verdict,
        "bases": _BASES,
        "patterns": [
            _pattern(spec, groups, measurements, people, audit) for spec in record["spec"]["patterns"] if groups
        ],
        "sweep": sweep,
        "plot": base64.b64encode(trade_off(sweep, "svg")).decode() if sweep else None,
        "findings": findings,
        "rules": [rule for rule in rules[:_MOST_RULES] if float(rule["cost"]) > 0],
    }


def _pattern(
    spec: dict[str, Any], groups: list[Row], measurements: list[Measurement], people: People, audit: list[Row]
) -> dict[str, Any]:
    name = spec["name"]
    own = [row for row in groups if row["pattern"] == name]
    places = [row for row in own if row["weight"] != "NA"]
    marked = marks(measurements)
    first = sorted(
        places, key=lambda row: (marked.get((name, row["stratum"], row["group"])) is not False, -int(row["n"]))
    )
    shown = sorted(first[:_MOST_GROUPS], key=places.index)
    rows: list[dict[str, Any]] = [
        row
        | {
            "key": (name, row["stratum"], row["group"]),
            "title": f"{row['group']} ({row['stratum']})" if row["stratum"] else row["group"],
        }
        for row in (*shown, *(row for row in own if row["weight"] == "NA" and row["group"] in LEFT_OUT.values()))
    ]
    found = [each for each in measurements if each.pattern == name]
    tested = {(each.stratum, each.group, each.reference) for each in found if each.enforced}
    found = [each for each in found if (each.stratum, each.group, each.reference) in tested] or found
    bases = [basis for basis in _BASES if any(each.basis == basis for each in found)]
    keys = {row["key"] for row in rows}
    return {
        "name": name,
        "definition": {key: value for key, value in spec.items() if key not in ("name", "measures")},
        "groups": rows,
        "marks": marked,
        "hidden": {
            "groups": len(places) - len(shown),
            "people": sum(int(row["n"]) for row in own) - sum(int(row["n"]) for row in rows),
        },
        "total": sum(int(row["n"]) for row in own),
        "bases": bases,
        "several": len(found) > len(bases) * len(MEASURES),
        "measures": [_measure_row(measure, spec, found, bases) for measure in MEASURES if found],
        "histograms": [
            (row["title"], people.histograms[row["key"]])
            for row in rows
            if SCORE in people.histograms.get(row["key"], {}) and row["weight"] != "NA"
        ],
        "changes": [(row["title"], people.changes[row["key"]]) for row in rows if row["key"] in people.changes],
        "movers": people.movers.get(name, []),
        "audit": [
            row for row in audit if (row["pattern"], row["stratum"], row["group"]) in keys and row["rate"] != "NA"
        ],
    }


def _measure_row(measure: str, spec: dict[str, Any], found: list[Measurement], bases: list[str]) -> dict[str, Any]:
    bounds = spec.get("measures", {}).get(measure)
    cells = [worst(each for each in found if (each.measure, each.basis) == (measure, basis)) for basis in bases]
    window = describe_window(measure, *bounds).replace("<=", "≤").replace(">=", "≥") if bounds else "none"
    return {"name": measure, "window": window, "cells": cells}
