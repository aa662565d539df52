"""The public functions and the command line agree with the one declaration of each option."""

import inspect
from dataclasses import dataclass
from typing import get_type_hints

import pytest
from helpers import HIRING, INFER

import fairpsl_cli
from fairpsl_cli.api import commands
from fairpsl_cli.cli.main import cli
from fairpsl_cli.options import kinds
from fairpsl_cli.options.declaring import REQUIRED, filled, nested, option, options_of, tidied_values


def request_of(name):
    return get_type_hints(getattr(commands, name))["request"]


@pytest.mark.parametrize("name", [*cli.commands, "load"])
def test_a_function_has_the_declared_options_and_defaults(name):
    parameters = inspect.signature(getattr(fairpsl_cli, name)).parameters.values()
    defaults = {each.name: REQUIRED if each.default is each.empty else each.default for each in parameters}
    assert defaults == {each.name: each.default for each in options_of(request_of(name)).values()}


@pytest.mark.parametrize("name", [name for name in cli.commands if name != "generate"])
def test_a_command_has_the_flags_of_the_request_that_it_runs(name):
    declared = [each.name if each.is_argument else each.flag for each in options_of(request_of(name)).values()]
    assert [parameter.opts[0] for parameter in cli.commands[name].params] == [*declared, "--quiet"]


@pytest.mark.parametrize("name", [name for name in cli.commands if name != "generate"])
def test_help_starts_with_a_few_main_options(fairpsl, name):
    sections = fairpsl(name, "--help").succeeded().out.split("\n\n")
    first, *others = (section for section in sections if "\n  --" in section)
    assert first.startswith("Main options:") and first.count("\n  --") <= 10
    listed = "".join([first, *others])
    assert all(f"\n  {each.flag} " in listed for each in options_of(request_of(name)).values() if not each.is_argument)


@dataclass(frozen=True)
class Paint:
    colour: str = option("red", kinds.one_of("red", "blue"), "")
    coats: int = option(1, kinds.whole_number(1), "")


@dataclass(frozen=True, kw_only=True)
class Fence:
    paint: Paint = nested(without=["coats"])
    posts: tuple = option("oak", kinds.TEXTS, "")


def test_a_value_reaches_its_field_and_a_misspelt_name_is_refused():
    assert filled(Fence, tidied_values(Fence, {"colour": "blue"})) == Fence(paint=Paint("blue", 1), posts=("oak",))
    for name in ("color", "coats"):
        with pytest.raises(TypeError, match=f"declares no option {name}"):
            tidied_values(Fence, {name: 2})
    with pytest.raises(TypeError, match="declares no option post"):
        options_of(Fence, without=["post"])


def test_one_name_cannot_have_two_declarations():
    @dataclass(frozen=True, kw_only=True)
    class Shed:
        paint: Paint = nested()
        coats: int = option(2, kinds.NUMBER, "")

    with pytest.raises(TypeError, match="two different options named coats"):
        options_of(Shed)


def test_a_mistake_names_the_option_as_it_was_given(fairpsl):
    fairpsl("infer", "model.psl", "--time-limit", "0").failed(2, "--time-limit is 0\n", "a positive number of seconds")
    with pytest.raises(fairpsl_cli.InputError, match="`time_limit` is 0\n.*a positive number of seconds"):
        fairpsl_cli.infer("model.psl", time_limit=0)
    with pytest.raises(fairpsl_cli.InputError, match=r"`seed` is 2\.0\n.*a whole number"):
        fairpsl_cli.infer("model.psl", seed=2.0)


def test_a_refused_list_is_shown():
    with pytest.raises(fairpsl_cli.InputError, match=r"`deltas` is \[\]\n.*one or more numbers"):
        fairpsl_cli.sweep("model.psl", deltas=[])


def test_data_in_the_place_of_the_atom_is_named_as_the_mistake(fairpsl):
    with pytest.raises(fairpsl_cli.InputError, match="`atom` is 'data'\n.*right after the model"):
        fairpsl_cli.explain("model.psl", "data", "Hire(ann)")
    fairpsl("explain", "model.psl", "ann").failed(2, "ATOM is 'ann'", "such as 'Hire(p7)'")


def test_a_hint_names_only_what_applies(fairpsl, files):
    files({"people.csv": "sex,hired\nf,yes\nm,no\nf,no\nm,yes\n"})
    audit = ["audit", "people.csv", "--prediction", "hired", "--group", "sex"]
    fairpsl(*audit, "--fairness", "four-fifths", "--delta", "0.1").failed(2, "hint: leave out --delta")
    fairpsl(*audit, "--header", "no").failed(2, "read with no header, so give a position")
    search = ["discover", "people.csv", "--prediction", "hired"]
    fairpsl(*search, "--population", "sex=f").failed(2, "takes a formula", 'Sex(V, "TEXT")')


@pytest.mark.parametrize("group", [[], ["generate"]])
def test_no_summary_of_a_command_is_cut_off(fairpsl, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "80")
    summaries = fairpsl(*group, "--help").succeeded().out.partition("Commands:")[2]
    assert summaries and "..." not in summaries


def test_a_python_error_gives_the_keyword_of_each_flag_that_it_names():
    with pytest.raises(fairpsl_cli.InputError, match="--fairness needs a --delta") as raised:
        fairpsl_cli.infer("model.psl", fairness="rd")
    assert raised.value.__notes__ == ["In Python, --fairness is `fairness=`, --delta is `delta=`."]


STAFF = "id,sex,team,age,hired\n" + "".join(
    f"p{number},{'fm'[number % 2]},t{number % 12},{20 + number % 31},{int(number % 31 > 15)}\n" for number in range(120)
)
ONE_TABLE = ("staff.csv", "--prediction", "hired")


@pytest.mark.parametrize(
    ("command", "idle"),
    [
        (INFER, ("--seed", "3")),
        (("sweep", *INFER[1:], "--deltas", "0.1"), ("--seed", "3")),
        (("explain", *INFER[1:], "Hire(p1)", "--decide", "--notice"), ("--top", "1")),
        ((*INFER, "--policy", "policy.yaml"), ("--decide",)),
        (("audit", *ONE_TABLE, "--group", "sex", "--links", "none"), ("--cluster", "team")),
        (("discover", *ONE_TABLE), ("--hops", "1")),
        (("fit", "staff.csv", "--truth", "hired"), ("--min-group-size", "10")),
    ],
)
def test_an_option_that_can_do_nothing_gets_a_warning(fairpsl, files, command, idle):
    files(HIRING | {"staff.csv": STAFF})
    files({"policy.yaml": fairpsl("policy", *INFER[1:], "--budget", "50%").out})
    plain = fairpsl(*command).succeeded()
    warned = fairpsl(*command, *idle).succeeded()
    assert f"warning: {idle[0]} does nothing here" in warned.err and "does nothing" not in plain.err
    assert warned.out == plain.out


def test_an_option_that_does_something_gets_none(fairpsl, files):
    files(HIRING | {"staff.csv": STAFF})
    assert "does nothing" not in fairpsl(*INFER, "--decide", "--seed", "3").succeeded().err
    audit = ("audit", *ONE_TABLE, "--group", "sex", "--cluster", "team")
    assert "does nothing" not in fairpsl(*audit).succeeded().err


def test_a_text_to_keep_that_the_evidence_lacks_gets_a_warning(fairpsl, files):
    files(HIRING)
    fairpsl(*INFER, "--out", "out").succeeded()
    said = fairpsl("audit", "out", "--data", "data", "--keep", "zzz", "--keep", "p1").succeeded().err
    assert "--keep 'zzz' matches no constant" in said and "'p1' matches" not in said


def test_a_loaded_model_warns_of_a_reading_option_that_it_was_not_loaded_with(fairpsl, files):
    files(HIRING)
    loaded = fairpsl_cli.load("model.psl", "data", header="no")
    assert not loaded.infer(header="no").warnings
    [warning] = loaded.infer(max_ground_rules=1).warnings
    assert "`max_ground_rules` does nothing here" in warning


@pytest.mark.parametrize(
    ("command", "said", "not_said"),
    [
        (("policy", *INFER[1:], "--out", "p.yaml"), "writes to standard output", "--budget"),
        ((*INFER, "--group", "sex"), "but of fit, audit, discover", "--out"),
        (("policy", *INFER[1:], "--budget", "0.2"), "give a share (20%)", "give a count"),
        (("sweep", *INFER[1:], "--measures", "four-fifths"), "give one of: rd, rr, rc", "--fairness"),
        ((*INFER, "--fairness", "rd,none", "--delta", "0.1"), "none does not go with a measure", "unknown"),
        ((*INFER, "--table", "a=b.csv", "--table", "a=c.csv"), "--table is 'a=b.csv' and 'a=c.csv'", "("),
        (("explain", *INFER[1:], "Female(p3)"), "does not list them for Female", "match exactly"),
        (("explain", *INFER[1:], "Female(P3)"), "must match exactly", "does not list"),
        (("discover", *ONE_TABLE, "--group", "sex", "--include", "team"), "columns that are searched", "predicate"),
        (("fit", "staff.csv", "--truth", "hired", "--reference", "f"), "with --group", "the groups are"),
    ],
)
def test_a_hint_leads_to_the_real_mistake(fairpsl, files, command, said, not_said):
    files(HIRING | {"staff.csv": STAFF})
    outcome = fairpsl(*command)
    outcome.failed(2, said)
    assert not_said not in outcome.err


def test_the_classifier_names_its_own_parameters():
    rows = [[0], [1], [2], [3]]
    with pytest.raises(fairpsl_cli.InputError, match="`random_state` is -1"):
        fairpsl_cli.Classifier(random_state=-1).fit(rows, [0, 1, 0, 1])
    with pytest.raises(fairpsl_cli.InputError, match="needs a --delta") as raised:
        fairpsl_cli.Classifier("rd").fit(rows, [0, 1, 0, 1], list("aabb"))
    assert raised.value.__notes__ == ["In Python, --fairness is `fairness=`, --delta is `delta=`."]
