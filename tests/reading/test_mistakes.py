"""Each mistake gets a located message, an exit code, no traceback and no output."""

import pytest
from helpers import HIRING, INFER, in_a_process, tsv

SPEC = "decision: Hire(V)\n"
RULES = {
    "1: Merit(P) -> Hire(P": "model.psl:1:22: error: syntax error",
    "-1: Merit(P) -> Hire(P)": "cannot be negative",
    "1: Merit(P) -> Hire(P) .": "not both",
    "1: Merit(P) -> Hire(P, P)\n1: !Hire(P)": "model.psl:2:5: error: Hire has 1 argument here, but 2",
    "1: Hire(P)": "variable P is not bound",
    "1: !Merit(P) -> Hire(P)": "variable P is not bound",
    "1: Merit(P) & (P == Q) -> Hire(Q)": "variable Q is not bound",
    "1: !(Merit(P) & Hire(P))": "only an atom or a comparison can be negated",
    "1: Merit(P) & Hire(P)": "joins its literals with |",
    "1: Merit(P) | Female(P) -> Hire(P)": "joins its literals with &",
    "1: -Hire(P) <= 1": "-1 * P(X)",
    "1: Hire(P) * 2 <= 1": "goes before its atom",
    "1: 2 * (Hire(P) + Merit(P)) <= 1": "multiply each atom",
    "1: !Hire(P) + Merit(P) <= 1": "1 - P(X)",
    "1: Hire(P) < 1": "no strict inequality",
    "1: Hire(P) == Merit(P)": "syntax error",
    "1: @min[1, 2] * Hire(P) <= 1": "@Min[a, b]",
    "1: Hire(+P) + Merit(+P) <= 1": "used more than once",
    "1: Hire(+P) <= 1 {P: Hire(P)}": "a filter can use only closed predicates",
    "1: Hire(+P) + Merit(+Q) <= 1 {P: Female(Q)}": "no other summation variable",
    "1: Merit(P) -> Hire(P) {P: Female(P)}": "only an arithmetic rule",
    "1: Hire(+P) / |P| <= 1 {P: P == 'x'}": "division by zero",
    "1: Merit(P) -> Hire('\\q')": "unknown escape",
    "1: Merit(P) -> Hire(‘p1’)": "typographic quote",
    "1: !Hire(P) /* unfinished": "never ends",
    "// nothing": "there is no rule here",
}
SPECS = {
    SPEC
    + "protectd: Female(V)": "fairness.yaml:2:1: error: unknown key 'protectd'\n    protectd: Female(V)\n    ^\n  hint: did you mean protected?",
    SPEC + "protected: !Female(V)": "put quotes around the formula",
    SPEC + "protected: ! Female(V)": "put quotes around the formula",
    SPEC + "protected: exists U: Female(U)": "put quotes around a formula",
    SPEC + "protected: Female(U)": "fairness.yaml:2:19: error: variable U is free",
    SPEC + "protected: 'exists U: !Female(U) & Female(V)'": "nothing says what U ranges over",
    SPEC + "protected: Femal(V)": "did you mean Female?",
    SPEC + "protected: V == 'nobody'": "the protected group is empty",
    SPEC + "protected: V != 'nobody'": "the unprotected group is empty",
    SPEC + "protected: Merit(V)": "Merit('p1') is 0.2",
    SPEC + "protected: Hire(V)": "Hire('p1') is inferred",
    SPEC + "protected: Female(V)\nmeasures: {rd: 1.5}": "outside [0, 1]",
    SPEC + "protected: Female(V)\nmeasures: {rc: [1.2, 0.8]}": "expected a delta",
    SPEC + "protected: Female(V)\nprotected: Merit(V)": "appears twice",
    SPEC: "needs either `protected` or `groups`",
    "decision: Female(V)\nprotected: Female(V)": "has no targets",
    "": "the key 'decision' is missing",
}
FLAGS = {
    "--fairness rd": "needs a --delta",
    "--delta 0.1": "needs a measure",
    "--fairness none --delta 0.1": "needs a measure",
    "--fairness rd --delta 1.5": "outside [0, 1]",
    "--fairness rd --delta nan": "outside [0, 1]",
    "--fairness rd,none --delta 0.1": "none does not go with a measure",
    "--solver clarabell": "did you mean clarabel?",
    "--predicate Hir": "did you mean Hire?",
    "--spec fairnes.yaml": "did you mean fairness.yaml?",
    "--encoding klingon": "unknown encoding",
    "--tolerance 0": "--tolerance",
    "--frobnicate": "No such option",
}


@pytest.mark.parametrize("rule", RULES)
def test_in_the_model(fairpsl, files, rule):
    files(HIRING | {"model.psl": rule})
    fairpsl(*INFER).failed(2, "model.psl:", RULES[rule])


@pytest.mark.parametrize("spec", SPECS)
def test_in_the_spec(fairpsl, files, spec):
    files(HIRING | {"fairness.yaml": spec})
    fairpsl(*INFER).failed(2, "fairness.yaml:", SPECS[spec])


@pytest.mark.parametrize("flags", FLAGS)
def test_in_the_options(fairpsl, files, flags):
    files(HIRING)
    fairpsl(*INFER, *flags.split()).failed(2, FLAGS[flags])


def test_fairness_with_no_spec(fairpsl, files):
    files(HIRING | {"fairness.yaml": None})
    fairpsl(*INFER, "--fairness", "rd", "--delta", "0.1").failed(2, "no fairness spec", "data/fairness.yaml")


def test_a_misnamed_file_gets_a_suggestion(fairpsl, files):
    files(HIRING | {"data/Hire_targets.tsv": None, "data/Hire_target.tsv": "p1\n"})
    fairpsl(*INFER).failed(2, "did you mean Hire_targets?")


def test_check_reports_everything_at_once(fairpsl, files):
    model = "1: Merit(P) -> Hire(Q)\n1: Merit(P) ->\n2: Merrit(P) -> Hire(P)\n"
    files(
        HIRING
        | {"model.psl": model, "data/Merit_obs.tsv": "p1\t0.5\np2\t7\n", "fairness.yaml": SPEC + "protect: Female(V)"}
    )
    fairpsl("check", *INFER[1:]).failed(
        2, "model.psl:1:21", "model.psl:2:15", "model.psl:3:4", "Merit_obs.tsv:2", "fairness.yaml:2:1"
    )


LIMITS = {
    "nesting of a rule": ({"model.psl": f"1: {'(' * 500}!Hire(P){')' * 500}"}, "nested deeper"),
    "nesting of a formula": ({"fairness.yaml": f"{SPEC}protected: '{'!' * 900}Female(V)'"}, "nested deeper"),
    "length of a rule": ({"model.psl": f"1: {'Merit(P) & ' * 5000}Merit(P) -> Hire(P)"}, "longer than the limit"),
    "nesting of YAML": ({"fairness.yaml": "[" * 50_000}, "nested deeper"),
    "size of YAML": ({"fairness.yaml": "# padding\n" * 200_000}, "over the limit of 1 MiB"),
    "aliases": (
        {"fairness.yaml": "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))},
        "aliases expanded",
    ),
    "columns": ({"data/Female_obs.tsv": "p1" + "\tx" * 5000}, "4,096 columns"),
    "cross product": (
        {"model.psl": "1: Many(A) & Many(B) & Many(C) -> Hire('p1')", "data/Many.tsv": tsv(range(3000))},
        "27,000,000,000 rows",
    ),
    "cross product in a sum": (
        {"model.psl": "1: Many(A) + Many(B) <= Hire(+P)", "data/Many.tsv": tsv(range(9000))},
        "--max-ground-rules",
    ),
    "groups": (
        {
            "fairness.yaml": SPEC + "groups: Tag(V, T)",
            "data/Tag.tsv": tsv((i, i) for i in range(3000)),
            "data/Hire_targets.tsv": tsv(range(3000)),
        },
        "limit is 2,000",
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_past_a_limit(files, limit):
    """In a process of its own, capped at 3 GiB of data and 30 seconds of processor time."""
    contents, message = LIMITS[limit]
    outcome = in_a_process(*INFER, folder=files(HIRING | contents), caps={"RLIMIT_DATA": 3 * 2**30, "RLIMIT_CPU": 30})
    outcome.failed(4, message)


def test_the_limit_on_ground_rules_can_be_set(fairpsl, files):
    files(HIRING)
    fairpsl(*INFER, "--max-ground-rules", "7").failed(4, "model.psl:2:1", "8 ground rules")
    fairpsl(*INFER, "--max-ground-rules", "8").succeeded()


def test_a_row_of_infers_output_that_was_cut_short(fairpsl, files):
    files(HIRING | {"cut.tsv": "kind\tname\tvalue\natom\tHire\t\t\n"})
    fairpsl("audit", "cut.tsv", "--data", "data", "--spec", "fairness.yaml").failed(2, "cut.tsv:2", "has no argument")
