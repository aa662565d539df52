"""What each command does: it takes its request, calls the library, and wraps the result.

A command imports the part of the library that only it needs when it runs, so that the others start sooner.
"""

import warnings
from dataclasses import replace
from pathlib import Path

from fairpsl_cli.api import requests
from fairpsl_cli.api.calls import Call
from fairpsl_cli.api.opening import (
    as_predictions,
    loader_of,
    loader_with_workers,
    origin_of,
    policy_of,
    predictions_or_table,
    windows_of,
)
from fairpsl_cli.api.results import (
    Audit,
    Discovery,
    Explanation,
    Fitted,
    GroundRules,
    Learned,
    LoadedModel,
    Page,
    PolicyResult,
    Result,
    Stored,
    Sweep,
    Tabular,
    plot_format,
)
from fairpsl_cli.core.errors import InputError, LimitError
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.inference import pipeline
from fairpsl_cli.inference.instance import Loader, checked_for_inference, prepare
from fairpsl_cli.options.shared import names_from
from fairpsl_cli.options.solving import DecisionOptions
from fairpsl_cli.render.formats.folder import check_replaceable, write_example, write_folder
from fairpsl_cli.render.wording.summary import evaluation_summary, inference_warnings
from fairpsl_cli.render.wording.verdicts import could_turn, empty_pass
from fairpsl_cli.results.reading import read_run
from fairpsl_cli.results.record import files_of_run
from fairpsl_cli.sources import study as studies
from fairpsl_cli.sources.project.spec import named_measures

# A user's code calls a command through `public`, the public function and `invoke`.
_CALLERS_LEVEL = 5


def load(request: requests.ModelRequest, call: Call) -> LoadedModel:
    journal = call.journal
    inputs = loader_of(request, journal).inputs
    study = studies.load(studies.describe(inputs, journal), journal, [Role.TRUTH], with_background=True)
    instance = prepare(checked_for_inference(replace(study, patterns=[])), journal)
    return LoadedModel(Loader(inputs, instance), call.circumstances)


def infer(request: requests.InferRequest, call: Call) -> Result:
    if request.psl_layout and not request.out:
        raise InputError("--psl-layout writes files", remedy="add --out; `--out .` gives ./inferred-predicates")
    journal = call.journal
    loader = loader_of(request, journal, request.policy)
    with loader_with_workers(loader, request.scheduler, request.solving, journal) as loader:
        inference = _inference(loader, request, call)
    journal.warn_all(inference_warnings(inference))
    result = Result(inference, call.circumstances)
    if inference.stopped:
        raise _with_scores_kept(inference.stopped, result, request, call)
    if request.out:
        write_folder(request.out, result._run, request.psl_layout)
    return result


def _inference(loader: Loader, request: requests.InferRequest, call: Call) -> pipeline.Inference:
    solving = request.solving
    if fitted := policy_of(request, call.journal):
        from fairpsl_cli.policies.applying import infer_by_policy

        return infer_by_policy(loader, fitted, solving, call.journal, request.baseline, request.predicates)
    windows = windows_of(request.windows)
    deciding = request.deciding.if_deciding()
    return pipeline.infer(loader, windows, solving, call.journal, request.baseline, deciding, request.predicates)


def _with_scores_kept(cause: LimitError, result: Result, request: requests.InferRequest, call: Call) -> LimitError:
    """The error for a run that has scores, but stopped before its decisions.

    The scores never replace an earlier run in `--out`, since that run may have had decisions.
    """
    if request.out:
        folder = request.out / "scores-only" if files_of_run(request.out) else request.out
        write_folder(folder, result._run, request.psl_layout)
        where = f"in {folder}"
    elif call.from_command_line:
        where = "on standard output"
    else:
        where = "in this error's `result`"
    [reason] = cause._diagnostics
    message = f"{reason.message}. There are no decisions; the verified scores are {where}"
    error = LimitError(message, remedy=reason.remedy)
    error.result = result
    return error


def policy(request: requests.PolicyRequest, call: Call) -> PolicyResult:
    from fairpsl_cli.policies.fitting import fit_policy

    deciding = DecisionOptions.parse(request.rule.budget, request.rule.seed)
    loader = loader_of(request, call.journal)
    windows = windows_of(request.windows)
    fitted = fit_policy(loader, windows, request.solving, deciding, request.rule.confidence, call.journal)
    return PolicyResult(fitted, call.circumstances)


def fit(request: requests.FitRequest, call: Call) -> Fitted:
    from fairpsl_cli.fitting.fitting import budget_of, fit_past
    from fairpsl_cli.fitting.projects import Project
    from fairpsl_cli.render.wording.fits import fit_warnings

    journal = call.journal
    budget_of(request.rule)
    if request.out:
        check_replaceable(request.out, "fit")
    with journal.stage("load"):
        past, project_data = origin_of(request, journal)
    fitted = fit_past(past, request.rule, journal)
    journal.warn_all(fit_warnings(fitted.findings))
    result = Fitted(Project(fitted, past.names, project_data(fitted.rule.scorecard)), call.circumstances)
    if request.out:
        result.write(request.out)
    return result


def check(request: requests.ModelRequest, call: Call) -> Tabular:
    from fairpsl_cli.checking.checking import check_project

    counts = check_project(loader_of(request, call.journal).inputs, call.journal)
    return Tabular({"check": counts}, ["No mistakes found."], call.circumstances)


def ground(request: requests.GroundRequest, call: Call) -> GroundRules:
    from fairpsl_cli.checking.listing import list_ground_rules

    inputs = loader_of(request, call.journal).inputs
    study = studies.load(studies.describe(inputs, call.journal, with_spec=False), call.journal)
    blocks = list_ground_rules(study, call.journal)
    # A pipe may want only the first few, so on the command line they are made as they are written.
    return GroundRules(study, blocks if call.from_command_line else list(blocks), call.circumstances)


def sweep(request: requests.SweepRequest, call: Call) -> Sweep:
    from fairpsl_cli.inference.sweep import sweep as run_sweep

    if request.plot:
        plot_format(request.plot)
    measures = named_measures(names_from(request.measures) or [""])
    deciding = request.deciding.if_deciding()
    loader = loader_of(request, call.journal)
    with loader_with_workers(loader, request.scheduler, request.solving, call.journal) as loader:
        trade_off = run_sweep(loader, measures, list(request.deltas), request.solving, deciding, call.journal)
    result = Sweep(trade_off, call.circumstances)
    if request.out:
        result.write(request.out)
    if request.plot:
        result.plot(request.plot)
    return result


def explain(request: requests.ExplainRequest, call: Call) -> Explanation:
    from fairpsl_cli.explaining.explaining import explain_atom

    deciding = policy_of(request, call.journal) or request.deciding.if_deciding()
    if request.notice and not deciding:
        raise InputError("a notice is about a decision", remedy="add --decide or --policy, as the decision was made")
    loader = loader_of(request, call.journal, request.policy)
    windows = windows_of(request.windows)
    explained = explain_atom(
        request.atom, loader, windows, request.solving, deciding, request.top, call.journal, request.notice
    )
    if request.notice and not explained.outcome:
        raise InputError(f"{explained.fact.atom} is evidence, so no decision was made on it")
    return Explanation(explained, call.circumstances)


def learn(request: requests.LearnRequest, call: Call) -> Learned:
    from fairpsl_cli.learning.learning import learn_weights

    loader = loader_of(request, call.journal)
    learned = learn_weights(loader, windows_of(request.windows), request.solving, request.learning, call.journal)
    return Learned(learned, call.circumstances)


def audit(request: requests.AuditRequest, call: Call) -> Audit:
    from fairpsl_cli.auditing.auditing import audit_predictions

    windows = windows_of(request.windows)
    predictions = predictions_or_table(request, call)
    before = as_predictions(request.before)
    audited = audit_predictions(predictions, before, request.inputs, windows, request.auditing, call.journal)
    call.journal.warn_all(could_turn(audited.verdict))
    call.journal.warn_all(map(empty_pass, audited.verdict.met_emptily))
    result = Audit(audited, call.circumstances)
    if request.out:
        result.write(request.out)
    return result


def evaluate(request: requests.EvaluateRequest, call: Call) -> Tabular:
    from fairpsl_cli.evaluation.evaluating import evaluate_predictions

    predictions = as_predictions(request.predictions)
    evaluated = evaluate_predictions(predictions, request.inputs, request.predicates, request.threshold, call.journal)
    return Tabular({"evaluation": evaluated.table}, evaluation_summary(evaluated), call.circumstances)


def discover(request: requests.DiscoverRequest, call: Call) -> Discovery:
    from fairpsl_cli.discovery.discovering import discover_patterns

    search = request.search
    search = replace(search, include=names_from(search.include), exclude=names_from(search.exclude))
    discovered = discover_patterns(predictions_or_table(request, call), request.inputs, search, call.journal)
    result = Discovery(discovered, call.circumstances)
    if request.out:
        result.write(request.out)
    return result


def report(request: requests.ReportRequest, call: Call) -> Page:
    from fairpsl_cli.render.report.page import render_report

    if isinstance(request.results, Stored):
        return Page(render_report(request.results._run, Path("results"), request.cover))
    return Page(render_report(read_run(request.results), request.results, request.cover))


def generate(request: requests.GenerateRequest, call: Call) -> Path:
    from fairpsl_cli.generating.company import generate_company
    from fairpsl_cli.generating.lending import generate_lending
    from fairpsl_cli.generating.paper_review import generate_paper_review

    for name in requests.NOT_FOR_EXAMPLE[request.example]:
        if name in call.typed:
            # Released programs may pass it, and a folder's path has no `warnings` to say this in.
            warnings.warn(f"`{name}` does nothing for the example {request.example}", stacklevel=_CALLERS_LEVEL)
    if request.example == "company":
        files = generate_company(request.people, request.seed)
    elif request.example == "lending":
        files = generate_lending(request.people, request.seed)
    else:
        files = generate_paper_review(request.papers, request.theta1, request.theta2, request.seed)
    write_example(request.out, files)
    return request.out
