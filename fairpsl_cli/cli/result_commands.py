"""The commands that need no model. Each imports the library only when it runs."""

from typing import Any

import click

from fairpsl_cli.cli import shared
from fairpsl_cli.cli.console import open_console
from fairpsl_cli.cli.shared import example, inputs_of, windows_of
from fairpsl_cli.core.options import names_from


@click.command(epilog=example("audit scores.tsv --data data/ --threshold 0.5 --fairness rc --delta 0.2"))
@shared.predictions
@shared.data
@shared.spec
@shared.windows
@shared.threshold
@click.option(
    "--before",
    type=shared.PATH,
    metavar="PREDICTIONS",
    help="Predictions made without fairness, to test no_levelling_down.",
)
@shared.out
@shared.reading
@shared.quiet
def audit(**options: Any) -> int:
    """Measure anyone's scores or decisions.

    PREDICTIONS is a file of arguments and a value, the output of infer (- reads a pipe), or a results folder.
    The exit code is 1 if the verdict is failed or undecided.
    """
    from fairpsl_cli.audit.auditing import audit_predictions
    from fairpsl_cli.render.verdicts import verdict_record

    with open_console(options) as console:
        inputs, windows = inputs_of(options), windows_of(options)
        result = audit_predictions(
            options["predictions"], options["before"], inputs, windows, options["threshold"], console.journal
        )
        if options["out"]:
            result.write(options["out"], options, console.journal)
        else:
            console.emit(result.table)
        console.summarise(result.summary)
        for miss in verdict_record(result.verdict)["misses"] if options["quiet"] else ():
            console.journal.warn(miss)
    return int(not result.verdict.satisfied)


@click.command(epilog=example("evaluate results/ --data data/"))
@shared.predictions
@shared.data
@shared.spec
@click.option("--predicate", multiple=True, metavar="NAME", help="Evaluate only this predicate. Repeatable.")
@shared.threshold
@shared.reading
@shared.quiet
def evaluate(**options: Any) -> None:
    """Score predictions against the truth, by group.

    PREDICTIONS is a file of arguments and a value, the output of infer (- reads a pipe), or a results folder.
    """
    from fairpsl_cli.evaluation.evaluating import evaluate_predictions

    with open_console(options) as console:
        table, summary = evaluate_predictions(
            options["predictions"], inputs_of(options), options["predicate"], options["threshold"], console.journal
        )
        console.emit(table)
        console.summarise(summary)


@click.command(
    epilog=example("discover decisions.tsv --data data/ --decision 'Promoted(V)' --within 'Rating(V, R)' --out found/")
)
@shared.predictions
@shared.data
@click.option("--decision", required=True, metavar="ATOM", help="The decision, such as 'Promoted(V)'.")
@click.option("--population", metavar="FORMULA", help="Search only among those for whom this holds.")
@click.option(
    "--measure",
    type=click.Choice(["rd", "rr", "rc"]),
    default="rd",
    show_default=True,
    help="The measure to rank by and report.",
)
@click.option(
    "--min-group-size",
    type=click.IntRange(2),
    default=50,
    metavar="N",
    help="The smallest group to report.  [default: 50]",
)
@click.option("--include", multiple=True, metavar="NAMES", help="Search only these predicates.")
@click.option("--exclude", multiple=True, metavar="NAMES", help="Leave these predicates out.")
@click.option("--within", multiple=True, metavar="FORMULA", help="A legitimate factor to compare within. Repeatable.")
@click.option(
    "--hops",
    type=click.IntRange(0, 2),
    default=2,
    metavar="N",
    help="How many relations to follow, from 0 to 2.  [default: 2]",
)
@click.option(
    "--alpha",
    type=float,
    default=0.05,
    show_default=True,
    metavar="P",
    help="The chance of any false finding that is accepted.",
)
@click.option(
    "--top", type=click.IntRange(1, 200), default=10, metavar="N", help="How many candidates to test.  [default: 10]"
)
@shared.threshold
@shared.seed
@shared.out
@shared.reading
@shared.quiet
def discover(**options: Any) -> None:
    """Search for groups that are treated worst.

    It searches on half of the people and confirms on the other half. A disparity is not proof of discrimination.
    """
    from fairpsl_cli.discovery.discovering import discover_patterns
    from fairpsl_cli.discovery.request import SearchOptions

    names = {key: names_from(options[key]) or () for key in ("include", "exclude")}
    request = shared.filled(SearchOptions, options | names)
    with open_console(options) as console:
        result = discover_patterns(options["predictions"], inputs_of(options), request, console.journal)
        if options["out"]:
            result.write(options["out"], options, console.journal)
        else:
            console.emit(result.table)
        console.summarise(result.summary)


@click.command(epilog=example("report results/ > report.html"))
@click.argument("results", type=shared.PATH)
@shared.quiet
def report(**options: Any) -> None:
    """Write one HTML page about a results folder.

    RESULTS is the --out folder of infer, sweep, audit or discover. The page goes to standard output, or to
    RESULTS/report.html when that is a terminal.
    """
    import sys

    from fairpsl_cli.render.folder import write_file
    from fairpsl_cli.render.report.page import render_report

    with open_console(options) as console:
        page = [render_report(options["results"]).encode("utf-8", "backslashreplace")]
        if sys.stdout.isatty():
            write_file(options["results"] / "report.html", page)
            console.summarise([f"Wrote {options['results'] / 'report.html'}"])
        else:
            console.emit(page)


@click.group(epilog=example("generate paper-review --out review/"))
def generate() -> None:
    """Write a runnable example project."""


_generate_out = click.option("--out", type=shared.PATH, required=True, metavar="DIR", help="The folder to write.")


@generate.command(epilog=example("generate paper-review --out review/ --papers 1000 --seed 1"))
@_generate_out
@click.option(
    "--papers",
    type=click.IntRange(100, 1_000_000),
    default=100,
    metavar="N",
    help="From 100 to 1,000,000.  [default: 100]",
)
@click.option(
    "--theta1",
    type=float,
    default=0.3,
    show_default=True,
    metavar="P",
    help="P(positive review) of a student's good paper from another institute.",
)
@click.option(
    "--theta2", type=float, default=0.7, show_default=True, metavar="P", help="The same, from a top-rank institute."
)
@shared.seed
@shared.quiet
def paper_review(**options: Any) -> None:
    """The paper's reviewing example: model.psl, fairness.yaml and data/."""
    from fairpsl_cli.generate.paper_review import generate_paper_review

    with open_console(options) as console:
        generate_paper_review(options["out"], options["papers"], options["theta1"], options["theta2"], options["seed"])
        console.summarise([_next_step(options["out"])])


@generate.command(epilog=example("generate company --out company/"))
@_generate_out
@click.option(
    "--people",
    type=click.IntRange(100, 1_000_000),
    default=600,
    metavar="N",
    help="From 100 to 1,000,000.  [default: 600]",
)
@shared.seed
@shared.quiet
def company(**options: Any) -> None:
    """Promotions in a company: model.psl, fairness.yaml, and data/ with two CSV files and a manifest."""
    from fairpsl_cli.generate.company import generate_company

    with open_console(options) as console:
        generate_company(options["out"], options["people"], options["seed"])
        console.summarise([_next_step(options["out"])])


def _next_step(folder: Any) -> str:
    return f"Next: fairpsl infer {folder / 'model.psl'} --data {folder / 'data'} --fairness rd --delta 0.01"
