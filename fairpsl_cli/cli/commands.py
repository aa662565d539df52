"""The commands, with their help and their examples. Their options come from `api/requests.py`."""

import shlex
import sys
from collections.abc import Callable

import click

from fairpsl_cli.api import requests
from fairpsl_cli.cli.console import run_command, running
from fairpsl_cli.cli.parameters import Given, command, example


@command(
    requests.InferRequest,
    "infer model.psl --data data/ --fairness rd --delta 0.01",
    "infer model.psl --data data/ --fairness rc --delta 0.1 --decide --budget 25% --out results/",
)
def infer(given: Given) -> int:
    """Infer truth values under fairness constraints.

    MODEL is a .psl file, or a PSL 2.4 config in JSON or YAML.
    """
    return run_command("infer", given)


@command(requests.ModelRequest, "check model.psl --data data/")
def check(given: Given) -> int:
    """Report every mistake, without solving.

    Then list each predicate, each rule's groundings and each group's size. With no data, only the syntax and the
    variables are checked.
    """
    return run_command("check", given)


@command(requests.GroundRequest, "ground model.psl --data data/ | head")
def ground(given: Given) -> int:
    """Print the ground rules.

    Those that always hold, or that have no target in them, are left out.
    """
    return run_command("ground", given)


@command(
    requests.AuditRequest,
    "audit people.csv --prediction hired --group sex --group race --fairness four-fifths",
    "audit staff.csv --amount salary --group sex --control grade --control years --out audit/",
    "audit scores.tsv --data data/ --threshold 0.5 --fairness rd --delta 0.05",
)
def audit(given: Given) -> int:
    """Measure and break down the gaps in decisions, scores or pay.

    PREDICTIONS is a file of arguments and a value, the output of infer (- reads a pipe), or a results folder.
    With no --data, it is one table (CSV, Excel or Parquet) whose columns the options name.
    The full table goes to standard output unless that is a terminal.
    The exit code is 1 if the verdict is failed or undecided.
    """
    with running("audit", given) as (result, console):
        if not sys.stdout.isatty():
            console.emit_result(result)
        elif given.quiet and not given.values["out"]:
            # The full table has 35 columns. The summary says what they do, so only in its absence are a few shown.
            console.emit_text(result._brief)
        console.summarise(result.summary)
        if given.quiet:
            # The summary is hidden, and with it the reason for the exit code.
            for miss in result._run.record["misses"]:
                console.journal.warn(miss)
    return 0 if result.satisfied else 1


@command(requests.EvaluateRequest, "evaluate results/ --data data/")
def evaluate(given: Given) -> int:
    """Score predictions against the truth, by group.

    PREDICTIONS is a file of arguments and a value, the output of infer (- reads a pipe), or a results folder.
    """
    return run_command("evaluate", given)


@command(requests.SweepRequest, "sweep model.psl --data data/ --measures rd,rc --deltas 0.001,0.01,0.1 --plot cost.png")
def sweep(given: Given) -> int:
    """Show what fairness costs, over measures and deltas.

    The model is grounded once. A run that is infeasible is a row, not an error.
    """
    return run_command("sweep", given)


@command(requests.ExplainRequest, "explain model.psl --data data/ --fairness rd --delta 0.01 'Presents(a12)'")
def explain(given: Given) -> int:
    """Say why ATOM has its value.

    It shows the value with and without fairness, the person's group, and the rules that push it up and down.
    With --decide or --policy, as given to infer, it starts with the outcome and what settled it.
    """
    with running("explain", given) as (result, console):
        console.emit_text(result.text)
    return 0


@command(requests.ReportRequest, "report results/ > report.html")
def report(given: Given) -> int:
    """Write one HTML page about a results folder.

    RESULTS is the --out folder of infer, sweep, audit, discover or fit. The page goes to standard output, or to
    RESULTS/report.html when that is a terminal.
    """
    with running("report", given) as (page, console):
        from fairpsl_cli.render.formats.folder import write_file

        content = [page.encode("utf-8", "backslashreplace")]
        if sys.stdout.isatty():
            path = given.values["results"] / "report.html"
            write_file(path, content)
            console.summarise(f"Wrote {path}")
        else:
            console.emit(content)
    return 0


@command(
    requests.PolicyRequest,
    "policy model.psl --data past/ --fairness rd --delta 0.05 --budget 25% > policy.yaml",
    "infer model.psl --data new/ --policy policy.yaml",
)
def policy(given: Given) -> int:
    """Fit a rule for deciding future people.

    It finds each group's cut-off on past people, and writes YAML to standard output for infer --policy.
    """
    return run_command("policy", given)


@command(
    requests.FitRequest,
    "fit people.csv --id id --truth repaid --group area --ties ties.csv --fairness rd --delta 0.02 --out project/",
    "fit --data data.yaml --spec fairness.yaml --out project/",
    "infer project/model.psl --data project/ --table people=next-month.csv --policy project/policy.yaml",
)
def fit(given: Given) -> int:
    """Fit a readable model to people whose outcomes are known.

    PEOPLE is one table (CSV, Excel or Parquet). Its columns, but for the groups, and any ties become the terms of a
    scorecard. With --fairness, one cut-off for everyone meets the windows. --out is an ordinary project.
    """
    with running("fit", given) as (result, console):
        console.show(result)
        if folder := given.values["out"]:
            project = shlex.join(map(str, [folder / "model.psl", "--data", folder, "--policy", folder / "policy.yaml"]))
            console.summarise(f"Next: fairpsl infer {project}")
    return 0


@command(requests.LearnRequest, "learn model.psl --data data/ > learned.psl")
def learn(given: Given) -> int:
    """Fit the rule weights to the truth files.

    The model goes to standard output with only its weights changed.
    """
    return run_command("learn", given)


@command(
    requests.DiscoverRequest,
    "discover decisions.tsv --data data/ --decision 'Promoted(V)' --within 'Rating(V, R)' --out found/",
)
def discover(given: Given) -> int:
    """Search for groups that are treated worst.

    It searches on each half of the people, and confirms on the other. A disparity is not proof of discrimination.
    With no --data, PREDICTIONS is one table, whose other columns are searched, or those that --group names.
    """
    return run_command("discover", given)


def _example_command(name: str, options: str) -> Callable[[Callable[[Given], int]], click.Command]:
    without = ["example", *requests.NOT_FOR_EXAMPLE[name]]
    return command(requests.GenerateRequest, f"generate {name} {options}", without=without)


@_example_command("paper-review", "--out review/ --papers 1000 --seed 1")
def paper_review(given: Given) -> int:
    """The paper's reviewing example.

    It is model.psl, fairness.yaml and data/.
    """
    return _generate("paper-review", given)


@_example_command("company", "--out company/")
def company(given: Given) -> int:
    """Promotions in a company.

    It is model.psl, fairness.yaml, and data/ with two CSV files and a manifest.
    """
    return _generate("company", given)


@_example_command("lending", "--out lending/")
def lending(given: Given) -> int:
    """A lending circle, for `audit` and `fit`.

    It is a table of members with their outcomes, and one of their ties.
    """
    with running("generate", given, example="lending") as (folder, console):
        tables = f"{folder / 'members.csv'} --id id --ties {folder / 'ties.csv'}"
        console.summarise(f"Next: fairpsl fit {tables} --truth repaid --group area --ignore trusted --out project")
    return 0


@click.group(epilog=example("generate paper-review --out review/"), commands=[paper_review, company, lending])
def generate() -> None:
    """Write a runnable example project."""


def _generate(name: str, given: Given) -> int:
    with running("generate", given, example=name) as (folder, console):
        project = f"{folder / 'model.psl'} --data {folder / 'data'}"
        console.summarise(f"Next: fairpsl infer {project} --fairness rd --delta 0.01")
    return 0


# In the order that `fairpsl --help` lists them.
COMMANDS = [infer, fit, check, ground, audit, evaluate, sweep, explain, report, policy, learn, discover, generate]
