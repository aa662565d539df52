"""Weights from data, by hand and against the same model with a constant weight for each value."""

import random
import re
from itertools import permutations

import pytest
from helpers import INFER, read_json, read_table, tsv
from test_lazy import both  # noqa: F401

import fairpsl_cli
from fairpsl_cli import Rules

# With x = Grant(a) and y = Grant(b), the cost is (1 - x)² + y² + 2 · 0.25 · (x - y)², so x = 0.75 and y = 0.25.
PAIR = {
    "model.psl": "1: Grant(V) = Score(V) ^2\n2 * Tie(A, B): Grant(A) -> Grant(B) ^2\n",
    "data/Score_obs.tsv": "a\t1\nb\t0\n",
    # Nobody is listed, which would be an error if a tie of 0 gave a ground rule.
    "data/Tie_obs.tsv": "a\tb\t0.25\nb\ta\t0\na\tnobody\t0\n",
    "data/Grant_targets.tsv": "a\nb\n",
}
LEVELS = [0.001, 0.25, 0.5, 1]
# Each rule with a strength, and with that strength as a condition, in which {0} picks the ties of one value.
RULES = [
    ("Grant(A) -> Grant(B)", "Tie{0}(A, B) & Grant(A) -> Grant(B)"),
    ("Score(B) -> Grant(A)", "Tie{0}(A, B) & Score(B) -> Grant(A)"),
    ("Grant(B)", "Tie{0}(A, B) -> Grant(B)"),
    ("Tie(A, B) & Grant(A) -> !Grant(B)", "Tie{0}(A, B) & Tie(A, B) & Grant(A) -> !Grant(B)"),
    ("Grant(A) & Grant(B) -> Tie(A, B)", "Tie{0}(A, B) & Grant(A) & Grant(B) -> Tie(A, B)"),
    ("Grant(A) = Grant(B)", "Grant(A) + 0 * Tie{0}(A, B) = Grant(B)"),
    ("2 * Grant(A) <= Score(B)", "2 * Grant(A) + 0 * Tie{0}(A, B) <= Score(B)"),
]


def twin_projects(seed, rules, power):
    """`model.psl` has strengths, and `constant.psl` has a rule for each of their values."""
    rng = random.Random(seed)
    people = [f"p{index}" for index in range(12)]
    ties = [(*pair, rng.choice([0, *LEVELS])) for pair in rng.sample(list(permutations(people, 2)), 40)]
    scaled = [f"0.5 * Tie(A, B): {rule}{power}" for rule, _ in rules]
    constant = [
        f"{0.5 * level}: {rule.format(index)}{power}" for _, rule in rules for index, level in enumerate(LEVELS)
    ]
    project = {
        "model.psl": "\n".join(["1: Grant(V) = Score(V) ^2", *scaled]),
        "constant.psl": "\n".join(["1: Grant(V) = Score(V) ^2", *constant]),
        "fairness.yaml": "decision: Grant(V)\nprotected: Female(V)\nmeasures: {rd: 0.01}\n",
        "data/Tie_obs.tsv": tsv(ties),
        "data/Score_obs.tsv": tsv((each, round(rng.random(), 3)) for each in people),
        "data/Female_obs.tsv": tsv(people[:6]),
        "data/Grant_targets.tsv": tsv(people),
    }
    for index, level in enumerate(LEVELS):
        project[f"data/Tie{index}_obs.tsv"] = tsv((a, b) for a, b, value in ties if value == level)
    return project


def assert_like_constant_weights(found):
    expected = fairpsl_cli.infer("constant.psl", "data", spec="fairness.yaml")
    assert found.objective == pytest.approx(expected.objective, rel=2e-5, abs=2e-5)
    assert found.values("Grant") == pytest.approx(expected.values("Grant"), abs=1e-3)
    ours = found.frame("rules", "pandas")
    theirs = expected.frame("rules", "pandas")
    assert ours.groundings.sum() == theirs.groundings.sum()
    assert ours.cost.sum() == pytest.approx(found.objective, abs=1e-4)


def faintly_tied(strength, power, size=12):
    """A ring of people with scores, and `lone`, whom only two faint ties hold, to a person whose score is 1."""
    people = [f"p{index}" for index in range(size)]
    ties = [(people[index - 1], people[index], 0.1) for index in range(size)]
    ties += [("p0", "lone", strength), ("lone", "p0", strength), ("p1", "p5", strength)]
    return {
        "model.psl": f"1: Grant(V) = Score(V){power}\n0.5 * Tie(A, B): Grant(A) -> Grant(B){power}\n",
        "data/Tie_obs.tsv": tsv(ties),
        "data/Score_obs.tsv": tsv((each, (10 - index % 7) / 10) for index, each in enumerate(people)),
        "data/Grant_targets.tsv": tsv([*people, "lone"]),
    }


def assert_the_lone_person_follows(values):
    assert values["p0"] > 0.9
    assert values["lone"] == pytest.approx(values["p0"], abs=1e-3)


def test_a_pair_by_hand(fairpsl, files):
    files(PAIR)
    assert fairpsl(*INFER).atoms("Grant") == pytest.approx({("a",): 0.75, ("b",): 0.25}, abs=1e-5)
    fairpsl(*INFER, "--out", "out").succeeded()
    assert read_json("out/run.json")["objective"] == pytest.approx(0.25, abs=1e-5)
    _, rule = read_table("out/rules.tsv")
    assert rule["text"] == "2 * Tie(A, B): Grant(A) -> Grant(B) ^2"
    assert [float(rule[key]) for key in ("weight", "groundings", "violated", "cost")] == [2, 1, 1, 0.125]
    ground = fairpsl("ground", "model.psl", "--data", "data").succeeded().out
    assert re.findall(r".*Tie.*", ground) == ["2\t2 * Tie('a', 'b'): Grant('a') -> Grant('b') ^2"]


def test_a_condition_on_a_sum_by_hand(fairpsl, files):
    # In team s each has the cost (1 - x)², and they share 0.5 · (2x - 1)², so x = 0.75.
    files(
        {
            "model.psl": "1: Grant(V) = 1 ^2\n1 * Small(T): Grant(+P) <= 1 ^2 {P: Member(P, T)}\n",
            "data/Small_obs.tsv": "s\t0.5\nt\t0\n",
            "data/Member_obs.tsv": "a\ts\nb\ts\nc\tt\nd\tt\ne\tu\nf\tu\n",
            "data/Grant_targets.tsv": tsv("abcdef"),
        }
    )
    assert list(fairpsl(*INFER).atoms("Grant").values()) == pytest.approx([0.75, 0.75, 1, 1, 1, 1], abs=1e-4)


@pytest.mark.parametrize("rule", ["!Grant(V)", "Grant(V) <= 0"])
def test_a_strength_with_no_variable(fairpsl, files, rule):
    model = f"1: Grant(V) = Score(V) ^2\n4 * Tie('a', 'b'): {rule} ^2\n9 * Tie('b', 'a'): {rule} ^2\n"
    files(PAIR | {"model.psl": model})
    assert fairpsl(*INFER).atoms("Grant") == pytest.approx({("a",): 0.5, ("b",): 0}, abs=1e-5)


@pytest.mark.parametrize("power", ["", " ^2"])
@pytest.mark.parametrize("rules", [*([rule] for rule in RULES), RULES])
def test_it_equals_a_constant_weight_for_each_value(fairpsl, files, both, rules, power):  # noqa: F811
    files(twin_projects(len(rules[0][0]), rules, power))
    full, lazy = both(lambda: fairpsl_cli.infer("model.psl", "data", spec="fairness.yaml"))
    native = fairpsl_cli.infer("model.psl", "data", spec="fairness.yaml", solver="native")
    for found in (full, lazy, native):
        assert_like_constant_weights(found)


def test_a_join_that_only_looks_up_the_strength_may_be_shared(fairpsl, files):
    project = twin_projects(0, [("Grant(A) & Grant(B) -> Tie(A, B)", RULES[4][1])], " ^2")
    for name in ("model.psl", "constant.psl"):
        project[name] += "\n0.1: Grant(A) & Grant(B) -> Tie(A, B) ^2"
    files(project)
    assert_like_constant_weights(fairpsl_cli.infer("model.psl", "data", spec="fairness.yaml"))


def test_decisions_and_sweeps_equal_those_of_constant_weights(fairpsl, files):
    files(twin_projects(1, RULES[:2], " ^2"))
    options = ("--data", "data", "--spec", "fairness.yaml")
    models = ("model.psl", "constant.psl")
    ours, theirs = (fairpsl("infer", model, *options, "--decide").atoms("Grant", "decision") for model in models)
    assert ours == theirs and len(ours) == 12
    ours, theirs = ([float(row["objective"]) for row in fairpsl("sweep", model, *options).rows] for model in models)
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("power", ["", " ^2"])
@pytest.mark.parametrize("strength", [1e-6, 1e-8])
@pytest.mark.parametrize(("solver", "size"), [("auto", 12), ("native", 12), ("auto", 6000)])
def test_a_faint_tie_settles_a_person_whom_nothing_else_holds(fairpsl, files, both, solver, size, strength, power):  # noqa: F811
    files(faintly_tied(strength, power, size))

    def run():
        values = fairpsl_cli.infer("model.psl", "data", solver=solver, out="out").values("Grant")
        assert_the_lone_person_follows(values)
        record = read_json("out/run.json")
        assert record["canonical"] and not record["warnings"]

    both(run)


@pytest.mark.parametrize("power", ["", " ^2"])
@pytest.mark.parametrize("solver", ["auto", "native"])
def test_a_vanishing_tie_changes_nothing_and_draws_a_warning(fairpsl, files, solver, power):
    project = twin_projects(2, RULES[:1], power)
    project["data/Tie_obs.tsv"] = project["data/Tie_obs.tsv"].replace("\t0\n", "\t5e-324\n", 1)
    files(project)
    fairpsl(*INFER, "--spec", "fairness.yaml", "--solver", solver, "--out", "out").succeeded()
    assert read_json("out/run.json")["canonical"]
    outcome = fairpsl(*INFER, "--solver", solver)
    assert "Tie has 1 value below 1e-08" in outcome.err
    expected = fairpsl("infer", "constant.psl", "--data", "data").atoms("Grant")
    assert outcome.atoms("Grant") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("rule", "column", "message"),
    [
        ("1 * Grant(A): Score(A) -> Grant(A)", 5, "must be observed, and Grant has targets"),
        ("1 * Tie(A, +B): Grant(A) <= 0.5", 12, "cannot have the summation variable B"),
        ("1 * Tie(A, +B): !Grant(A)", 12, "cannot have the summation variable B"),
        ("1 * Tie(A, B): Grant(+B) <= 0.5", 12, "cannot have the summation variable B"),
        ("1 * Score(A): Grant(A) .", 24, "a hard rule has no weight to scale"),
        ("Score(A): Grant(A) .", 9, "a hard rule has no weight to scale"),
        ("Score(A) * 2: Grant(A)", 10, "a number times one atom"),
        ("1 * !Score(A): Grant(A)", 14, "a number times one atom"),
        ("1 * Score(A) * Score(B): Grant(A)", 24, "a number times one atom"),
        ("-1 * Score(A): Grant(A)", 1, "cannot be negative"),
        ("1 * Score(A): Grant(B)", 21, "variable B is not bound"),
        ("1 * Scor(A): Grant(A)", 5, "Scor"),
    ],
)
def test_mistakes_are_located(fairpsl, files, rule, column, message):
    files(PAIR | {"model.psl": f"1: Grant(V) = Score(V) ^2\n{rule}\n"})
    fairpsl("check", "model.psl", "--data", "data").failed(2, f"model.psl:2:{column}", message)


def test_a_weight_is_told_from_the_end_of_the_rule_before_it(fairpsl, files):
    rules = ["1: A(X) <= 0.5 * B(X)", "0.5 * B(X): A(X) <= 2", "3 * C(X, 'a: b'): A(X)", "A(+X) <= 1 ."]
    files({"model.psl": " ".join(rules)})
    assert [row["detail"] for row in fairpsl("check", "model.psl").rows] == rules


def test_the_strength_is_part_of_a_rule_and_of_a_policy(fairpsl, files):
    files({"model.psl": "1 * A(X): !C(X)\n1 * B(X): !C(X)\n1: !C(X)\n2 * a(X): !C(X)\n"})
    outcome = fairpsl("check", "model.psl")
    assert len(outcome.rows) == 3 and "repeats the one on line 1" in outcome.err
    project = twin_projects(0, RULES[:1], " ^2")
    files(project | {"other.psl": project["model.psl"].replace("Tie(A, B)", "Tie(B, A)")})
    files({"policy.yaml": fairpsl("policy", "model.psl", "--data", "data", "--budget", "50%").succeeded().out})
    fairpsl(*INFER, "--policy", "policy.yaml").succeeded()
    assert "other rules or weights" in fairpsl("infer", "other.psl", "--data", "data", "--policy", "policy.yaml").err


@pytest.mark.parametrize(
    ("rule", "force"),
    [
        # 2 · 0.5 · (0.75 - 0.25), and then the whole weight of a linear rule, from a kept row and from a folded one.
        ("2 * Tie(A, B): Grant(A) -> Grant(B) ^2", "+0.5000"),
        ("1.2 * Tie(A, B): Grant(A) -> Grant(B)", "+0.3000"),
        ("1.2 * Tie(A, B): Grant(B)", "+0.3000"),
    ],
)
def test_an_explanation_has_the_scaled_force_and_the_strength(fairpsl, files, rule, force):
    files(PAIR | {"model.psl": f"1: Grant(V) = Score(V) ^2\n{rule}\n"})
    text = fairpsl("explain", "model.psl", "--data", "data", "Grant(b)").succeeded().out
    assert re.search(rf"\{force}  line 2: [\d.]+ \* Tie\('a', 'b'\): .*\n +Tie\('a', 'b'\) = 0.25", text)


def test_equal_rows_share_a_force_by_their_strengths(fairpsl, files):
    model = "1: Grant(V) = Score(V) ^2\n1 * Link(A, B, K): Grant(A) -> Grant(B) ^2\n"
    files(PAIR | {"model.psl": model, "data/Link_obs.tsv": "a\tb\tkin\t0.4\na\tb\twork\t0.1\n"})
    text = fairpsl("explain", "model.psl", "--data", "data", "Grant(b)").succeeded().out
    assert "+0.4000  line 2: 1 * Link('a', 'b', 'kin')" in text
    assert "+0.1000  line 2: 1 * Link('a', 'b', 'work')" in text


def test_a_notice_shows_no_strength_of_anybody_else(fairpsl, files):
    model = "1: Grant(V) = Score(V) ^2\n2 * Tie(A, B): Grant(A) -> Grant(B) ^2\n1 * Need(A): Tie(A, B) -> Grant(B)\n"
    files(
        {
            "model.psl": f"{model}1 * Debt(V): !Grant(V) ^2\n",
            "data/Score_obs.tsv": "ann\t1\nbob\t0\n",
            "data/Tie_obs.tsv": "ann\tbob\t0.271\n",
            "data/Need_obs.tsv": "ann\t0.314\n",
            "data/Debt_obs.tsv": "ann\t0.161\nbob\t0.577\n",
            "data/Grant_targets.tsv": "ann\nbob\n",
        }
    )
    text = fairpsl("explain", "model.psl", "--data", "data", "--decide", "--notice", "Grant(bob)").succeeded().out
    assert "Debt('bob'): 0.577" in text and re.search("not shown: .*Need.*Tie", text)
    assert not re.search(r"\bann\b|0\.271|0\.314|0\.161", text)


def test_learning_fits_the_number_and_keeps_the_atom(fairpsl, files):
    # The cost (1 - x)² + w · debt · x² is least at 1 / (1 + w · debt), and the truth is that of w = 3.
    debts = {f"p{index}": (index + 1) / 40 for index in range(40)}
    files(
        {
            "data/Debt_obs.tsv": tsv(debts.items()),
            "data/Grant_targets.tsv": tsv(debts),
            "data/Grant_truth.tsv": tsv((each, 1 / (1 + 3 * debt)) for each, debt in debts.items()),
        }
    )
    model = Rules("1: Grant(V) = 1 ^2\n0.5  *  Debt(V): !Grant(V) ^2 // why\n")
    learned = fairpsl_cli.learn(model, "data", metric="rmse")
    match = re.fullmatch(
        r"(\S+): Grant\(V\) = 1 \^2\n(\S+)  \*  Debt\(V\): !Grant\(V\) \^2 // why\n", learned.rules.text
    )
    assert float(match[2]) / float(match[1]) == pytest.approx(3, rel=0.05)
    assert list(learned.frame("weights", "pandas").text) == ["Grant(V) = 1 ^2", "Debt(V): !Grant(V) ^2"]


def test_rules_given_as_a_path_are_recognised():
    with pytest.raises(fairpsl_cli.InputError, match="looks like rules"):
        fairpsl_cli.check("1 * Debt(V): !Grant(V)")
