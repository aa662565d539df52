"""The options that are valid, but can do nothing beside the others that were given.

Released programs may pass them, so they get a warning and not an error.
"""

import re
from collections.abc import Iterator

from fairpsl_cli.api import requests
from fairpsl_cli.api.results import LoadedModel
from fairpsl_cli.sources.base.frames import is_frame

_READING_OPTIONS = ("encoding", "header", "skip_unlisted", "max_ground_rules")

# An option's name, and the reason, which follows "as".
Idle = Iterator[tuple[str, str]]


def idle_options(request: requests.Request) -> Idle:
    """The options that would do nothing in this request, whether or not they were given."""
    if isinstance(request, requests.ModelRequest):
        yield from _beside_a_loaded_model(request)
    if isinstance(request, requests.AnswerRequest | requests.SweepRequest):
        yield from _about_decisions(request)
    if isinstance(request, requests.ExplainRequest) and request.notice:
        yield "top", "a notice shows no rules"
    if isinstance(request, requests.AuditRequest | requests.DiscoverRequest) and request.inputs.data is None:
        yield from _about_one_table(request)
    if isinstance(request, requests.FitRequest):
        yield from _without_groups(request)


def _beside_a_loaded_model(request: requests.ModelRequest) -> Idle:
    if not isinstance(request.model, LoadedModel):
        return
    for name in _READING_OPTIONS:
        if getattr(request.inputs, name) != getattr(request.model._loader.inputs, name):
            yield name, "a loaded model keeps the one that `load` was given"


def _about_decisions(request: requests.AnswerRequest | requests.SweepRequest) -> Idle:
    if isinstance(request, requests.AnswerRequest) and request.policy is not None:
        yield "decide", "the policy decides. Its windows are measured on these people, and not enforced"
    elif not request.deciding.decide:
        yield "seed", "only decisions are drawn by lot, and none are made"


def _about_one_table(request: requests.AuditRequest | requests.DiscoverRequest) -> Idle:
    if isinstance(request, requests.DiscoverRequest):
        links = request.search.links
        if request.table.prediction:
            yield "hops", "no relation leads from one row of a table to another"
    else:
        links = request.auditing.links
    if links and _letters(request.table.cluster or "") not in _letters(" ".join(links)):
        yield "cluster", "the links that are given take its place"
    if is_frame(request.predictions) and request.table.ties is None and request.inputs.spec is None:
        yield "header", "a frame has names for its columns"
        yield "encoding", "a frame holds text already"


def _letters(text: str) -> str:
    """What a column's name shares with that of its predicate."""
    return re.sub(r"[\W_]", "", text).lower()


def _without_groups(request: requests.FitRequest) -> Idle:
    if request.people is not None and not request.columns.group and request.inputs.spec is None:
        for name in ("within", "min_group_size"):
            yield name, "there are no groups to compare"
