"""The commands that take a model. The library is imported only when one runs."""

from typing import Any

import click

from fairpsl_cli.cli import shared
from fairpsl_cli.cli.console import run_command, running
from fairpsl_cli.cli.shared import example


@click.command(
    epilog=example(
        "infer model.psl --data data/ --fairness rd --delta 0.01",
        "infer model.psl --data data/ --fairness rc --delta 0.1 --decide --budget 25% --out results/",
    )
)
@shared.model
@shared.data
@shared.spec
@shared.windows
@shared.out
@click.option("--baseline", is_flag=True, help="Also solve without fairness, to show before and after.")
@click.option("--predicate", multiple=True, metavar="NAME", help="Write only this predicate's atoms. Repeatable.")
@shared.deciding
@shared.policy
@click.option(
    "--psl-layout", is_flag=True, help="Also write inferred-predicates/NAME.txt under --out, as Java PSL does."
)
@shared.solving
@shared.canonical
@shared.grounding
@shared.scheduler
@shared.quiet
def infer(**options: Any) -> int:
    """Infer truth values under fairness constraints.

    MODEL is a .psl file, or a PSL 2.4 config in JSON or YAML.
    """
    return run_command("infer", options)


@click.command(
    epilog=example(
        "policy model.psl --data past/ --fairness rd --delta 0.05 --budget 25% > policy.yaml",
        "infer model.psl --data new/ --policy policy.yaml",
    )
)
@shared.model
@shared.data
@shared.spec
@shared.windows
@click.option("--budget", metavar="SHARE", help="The share to select: 20%, or a range. Default: the most accurate.")
@click.option(
    "--confidence", type=float, metavar="P", help="Narrow the windows to hold on the population with this probability."
)
@shared.seed
@shared.solving
@shared.canonical
@shared.grounding
@shared.quiet
def policy(**options: Any) -> int:
    """Fit a rule for deciding future people.

    It finds each group's cut-off on past people, and writes YAML to standard output for infer --policy.
    """
    return run_command("policy", options)


@click.command(epilog=example("check model.psl --data data/"))
@shared.model
@shared.data
@shared.spec
@shared.grounding
@shared.quiet
def check(**options: Any) -> int:
    """Report every mistake, without solving.

    Then list each predicate, each rule's groundings and each group's size. With no data, only the syntax and the
    variables are checked.
    """
    return run_command("check", options)


@click.command(epilog=example("ground model.psl --data data/ | head"))
@shared.model
@shared.data
@shared.grounding
@shared.quiet
def ground(**options: Any) -> int:
    """Print the ground rules.

    Those that always hold, or that have no target in them, are left out.
    """
    return run_command("ground", options)


@click.command(epilog=example("sweep model.psl --data data/ --measures rd,rc --deltas 0.001,0.01,0.1 --plot cost.png"))
@shared.model
@shared.data
@shared.spec
@click.option(
    "--measures", default="rd,rr,rc", show_default=True, metavar="MEASURES", help="The measures to enforce in turn."
)
@click.option(
    "--deltas", default="0.001,0.005,0.01,0.05,0.1,0.5", show_default=True, metavar="DELTAS", help="The deltas to try."
)
@shared.deciding
@shared.out
@click.option("--plot", type=shared.PATH, metavar="FILE", help="Draw the trade-off as .png, .svg or .pdf.")
@shared.solving
@shared.canonical
@shared.grounding
@shared.scheduler
@shared.quiet
def sweep(**options: Any) -> int:
    """Show what fairness costs, over measures and deltas.

    The model is grounded once. A run that is infeasible is a row, not an error.
    """
    return run_command("sweep", options)


@click.command(epilog=example("explain model.psl --data data/ --fairness rd --delta 0.01 'Presents(a12)'"))
@shared.model
@click.argument("atom")
@shared.data
@shared.spec
@shared.windows
@shared.deciding
@shared.policy
@click.option("--notice", is_flag=True, help="Write a notice for the person, which names nobody else.")
@click.option(
    "--top", type=click.IntRange(1), default=5, metavar="N", help="How many rules to show each way.  [default: 5]"
)
@shared.solving
@shared.canonical
@shared.grounding
@shared.quiet
def explain(**options: Any) -> None:
    """Say why ATOM has its value.

    It shows the value with and without fairness, the person's group, and the rules that push it up and down.
    With --decide or --policy, as given to infer, it starts with the outcome and what settled it.
    """
    with running("explain", options) as (result, console):
        console.emit_text(result.text)


@click.command(epilog=example("learn model.psl --data data/ > learned.psl"))
@shared.model
@shared.data
@shared.spec
@shared.windows
@click.option(
    "--holdout",
    type=float,
    default=0.2,
    show_default=True,
    metavar="SHARE",
    help="The share of the truth kept for checking.",
)
@click.option(
    "--metric",
    type=click.Choice(["auto", "auc", "categorical", "rmse"]),
    default="auto",
    show_default=True,
    help="What the held-out truth is judged by.",
)
@click.option("--steps", type=click.IntRange(1), default=60, metavar="N", help="The most steps to take.  [default: 60]")
@shared.seed
@shared.solving
@shared.grounding
@shared.quiet
def learn(**options: Any) -> int:
    """Fit the rule weights to the truth files.

    The model goes to standard output with only its weights changed.
    """
    return run_command("learn", options)
