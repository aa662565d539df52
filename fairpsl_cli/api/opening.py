"""From a request's options to what the library takes: a loader, windows, a policy or predictions."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpsl_cli.api.calls import Call
from fairpsl_cli.api.requests import AnswerRequest, AuditRequest, DiscoverRequest, FitRequest, ModelRequest
from fairpsl_cli.api.results import Fitted, LoadedModel, Result
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.inference.instance import Loader
from fairpsl_cli.options.auditing import TableOptions
from fairpsl_cli.options.declaring import options_of
from fairpsl_cli.options.fitting import LabelOptions
from fairpsl_cli.options.shared import names_from
from fairpsl_cli.options.solving import SolverOptions, WindowOptions
from fairpsl_cli.results.record import Run
from fairpsl_cli.sources.project.spec import requested_windows

if TYPE_CHECKING:
    from fairpsl_cli.fitting.projects import Origin
    from fairpsl_cli.policies.rule import Policy


def loader_of(request: ModelRequest, journal: Journal, policy: Path | Mapping[str, Any] | None = None) -> Loader:
    """The loader of a request's model and evidence. A `policy` holds its own patterns, so it serves as the spec."""
    model = request.model
    spec = policy or request.inputs.spec
    if isinstance(model, Fitted):
        folder = Path(model)
        tables = model._project.data.frames if request.inputs.data is None else {}
        replaced = tuple((tables | dict(request.inputs.table)).items())
        data = request.inputs.data or folder
        return Loader(replace(request.inputs, model=folder / "model.psl", data=data, table=replaced, spec=spec))
    if not isinstance(model, LoadedModel):
        return Loader(replace(request.inputs, model=model, spec=spec))
    if request.inputs.data is not None or request.inputs.table:
        raise InputError("a loaded model has its data", remedy="leave out `data` and `table`, or call load again")
    journal.hashes.update(model._hashes)
    journal.warn_all(model._warnings)
    loader = model._loader
    if spec is None:
        return loader
    return replace(loader, inputs=replace(loader.inputs, spec=spec))


@contextmanager
def loader_with_workers(loader: Loader, scheduler: Any, solving: SolverOptions, journal: Journal) -> Iterator[Loader]:
    """The loader, which with a `scheduler` shares its ground rules out to that one's workers until the block ends."""
    if scheduler is None:
        yield loader
        return
    from fairpsl_cli.workers.pool import connected
    from fairpsl_cli.workers.sharing import share_out

    if solving.solver not in ("auto", "native"):
        raise InputError("only the native solver runs on a cluster", remedy="leave out --solver, or --scheduler")
    with connected(scheduler, journal) as workers:
        yield replace(loader, share_out=partial(share_out, workers))


def windows_of(options: WindowOptions) -> tuple[Window, ...] | None:
    """The windows that replace those of the spec, or None to keep those."""
    return requested_windows(names_from(options.fairness) or None, options.delta)


def policy_of(request: AnswerRequest, journal: Journal) -> "Policy | None":
    if request.policy is None:
        return None
    from fairpsl_cli.policies.reading import read_policy

    is_given = {
        "--spec": request.inputs.spec is not None,
        "--fairness": bool(request.windows.fairness),
        "--delta": request.windows.delta is not None,
        "--budget": request.deciding.budget is not None,
        "--seed": request.deciding.seed != 0,
    }
    for flag in is_given:
        if is_given[flag]:
            remedy = f"leave it out, or give {flag} to the command that made the policy, `fit` or `policy`"
            raise InputError(f"{flag} does not go with --policy, which has its own", remedy=remedy)
    return read_policy(request.policy, journal)


def as_predictions(given: Any) -> Any:
    """Predictions as the library reads them. A result of `infer` stands for the folder that it would write."""
    return given._run if isinstance(given, Result) else given


def predictions_or_table(request: AuditRequest | DiscoverRequest, call: Call) -> Any:
    """The predictions or, if there is neither evidence nor a spec, the project of one table that holds everything."""
    given = as_predictions(request.predictions)
    is_results = isinstance(given, Run) or (isinstance(given, Path) and given.is_dir())
    is_search = isinstance(request, DiscoverRequest)
    if request.inputs.data is None and request.inputs.spec is None and not is_results:
        from fairpsl_cli.sources.one_table.single_table import table_project

        if given is None:
            raise InputError("there is nothing to audit", remedy="give a table, or predictions and --data")
        if request.inputs.table:
            raise InputError("--table replaces a table of a manifest", remedy="give the manifest with --data")
        table = request.table
        if isinstance(request, DiscoverRequest):
            table = replace(table, within=request.search.within)
        return table_project(given, table, request.inputs, call.typed, call.journal, is_search)
    # An option that the command also has apart from the table needs no table.
    general = request.search if isinstance(request, DiscoverRequest) else request.auditing
    remedy = "give the table with neither --data nor --spec; with --out, it writes both for you"
    _refuse_given(request.table, options_of(type(general)), remedy)
    return given


def _refuse_given(options: TableOptions | LabelOptions, allowed: Collection[str], remedy: str) -> None:
    """Refuses the options about one table that were given where there is none."""
    defaults = type(options)()
    for name, option in options_of(type(options)).items():
        value = getattr(options, name)
        default = getattr(defaults, name)
        # A frame cannot be compared with None, only told from it.
        is_given = value is not None if default is None else value != default
        if is_given and name not in allowed:
            raise InputError(f"{option.flag} is for one table that holds everything", remedy=remedy)


def origin_of(request: FitRequest, journal: Journal) -> "Origin":
    """The labelled people of one table, or of --data."""
    from fairpsl_cli.fitting.comparisons import Comparisons
    from fairpsl_cli.fitting.from_manifest import manifest_origin
    from fairpsl_cli.fitting.from_table import table_origin

    inputs = request.inputs
    comparisons = Comparisons(windows_of(request.windows), request.comparing)
    if (request.people is None) == (inputs.data is None):
        raise InputError("fit takes either one table or --data", remedy="try: fairpsl fit people.csv --truth COLUMN")
    if request.people is None:
        remedy = "with --data, the manifest and the spec say that"
        _refuse_given(request.columns, (), remedy)
        _refuse_given(request.labels, ("ignore", "use"), remedy)
        return manifest_origin(request.labels, inputs, comparisons, journal)
    if inputs.table:
        raise InputError("--table replaces a table of a manifest", remedy="give the manifest with --data")
    return table_origin(request.people, request.labels, request.columns, inputs, comparisons, journal)
