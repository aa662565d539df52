import random
from fractions import Fraction
from itertools import permutations, product

import pytest
from helpers import HIRING, INFER, meets, read_atoms, read_json, tsv

import fairpsl_cli

NEAREST_SCORES = "1: Hire(P) = Score(P) ^2\n"


def scored(scores, women):
    people = [f"p{index}" for index in range(len(scores))]
    return HIRING | {
        "model.psl": NEAREST_SCORES,
        "data/Score_obs.tsv": tsv(zip(people, scores, strict=True)),
        "data/Female_obs.tsv": tsv(people[:women]),
        "data/Hire_targets.tsv": tsv(people),
    }


@pytest.mark.parametrize("seed", range(50))
def test_decisions_equal_brute_force(files, seed):
    rng = random.Random(seed)
    size = rng.randint(6, 9)
    people = range(size)
    women = rng.randint(2, size - 2)
    team = [index % 3 for index in range(size)]
    weights = [rng.choice([1, 1, 0.5, 0.25]) if seed % 3 == 0 else 1 for _ in people]
    windows = [(rng.choice(["rd", "rd", "rr", "rc"]), rng.choice(["0.1", "0.25", "0.5"])) for _ in range(2)]
    rivals, needs, sponsored = (rng.sample(list(permutations(people, 2)), rng.randint(0, 2)) for _ in range(3))
    budget, totals = rng.choice(
        [(None, None), ("3", [3]), ("50%", [size // 2]), ("2:4", [2, 3, 4]), ("0:100%", range(size + 1))]
    )
    folder = files(
        scored([rng.choice([0.2, 0.5, 0.5, 0.7, round(rng.random(), 3)]) for _ in people], women)
        | {
            # A sponsor has one unit of support, which is not a decision, and whom they sponsor needs 0.6 of it.
            "model.psl": NEAREST_SCORES + "Rival(A, B) & Hire(A) -> !Hire(B) .\nNeeds(A, B) & Hire(A) -> Hire(B) .\n"
            "0.6 * Hire(P) <= Support(S, P) .\nSupport(S, +P) <= 1 .\n",
            "fairness.yaml": f"patterns:\n- {{name: sex, decision: Hire(V), protected: Female(V), weight: Weight(V), measures: {{{': '.join(windows[0])}}}}}\n"
            f"- {{name: team, decision: Hire(V), groups: 'Team(V, T)', measures: {{{': '.join(windows[1])}}}}}\n",
            "data/Team.tsv": tsv((f"p{index}", f"t{team[index]}") for index in people),
            "data/Weight.tsv": tsv((f"p{index}", weights[index]) for index in people),
            "data/Rival.tsv": tsv((f"p{a}", f"p{b}") for a, b in rivals),
            "data/Needs.tsv": tsv((f"p{a}", f"p{b}") for a, b in needs),
            "data/Support_targets.tsv": tsv((f"s{n}", f"p{each}") for n, pair in enumerate(sponsored) for each in pair),
        }
    )

    def allowed(d):
        sexes = [
            sum(Fraction(weights[i]) * d[i] for i in part) / sum(Fraction(weights[i]) for i in part)
            for part in (people[:women], people[women:])
        ]
        teams = [Fraction(sum(d[i] for i in people if team[i] == t), team.count(t)) for t in range(3)]
        return (
            not any(d[a] and d[b] for a, b in rivals + sponsored)
            and all(d[a] <= d[b] for a, b in needs)
            and meets(windows[0][0], Fraction(windows[0][1]), *sexes)
            and all(meets(windows[1][0], Fraction(windows[1][1]), *pair) for pair in permutations(teams, 2))
            and (totals is None or sum(d) in totals)
        )

    feasible = list(filter(allowed, product((0, 1), repeat=size)))
    if not feasible:
        with pytest.raises(fairpsl_cli.InfeasibleError, match="no yes/no decisions"):
            fairpsl_cli.infer(folder / "model.psl", folder / "data", decide=True, budget=budget)
        return
    result = fairpsl_cli.infer(folder / "model.psl", folder / "data", decide=True, budget=budget)
    x = [Fraction(str(value)) for value in result.values("Hire").values()]

    def merit(d):
        return -abs(sum(d) - sum(x)) if budget is None else 0, sum(
            (2 * score - 1) * each for score, each in zip(x, d, strict=True)
        )

    chosen = tuple(map(int, result.decisions("Hire").values()))
    assert chosen in feasible
    assert merit(chosen) == max(map(merit, feasible))


def test_many_distinct_scores_match_a_search_over_the_two_counts(fairpsl, files):
    rng = random.Random(1)
    files(scored([round(rng.random() ** (2 if index < 700 else 1), 6) for index in range(2000)], 700))
    outcome = fairpsl(*INFER, "--fairness", "rc", "--delta", "0.03", "--decide", "--budget", "500")
    gains = {key: 2 * x - 1 for key, x in outcome.atoms("Hire").items()}
    chosen = outcome.atoms("Hire", "decision")
    women, men = (
        sorted((g for (p,), g in gains.items() if (int(p[1:]) < 700) == side), reverse=True) for side in (True, False)
    )
    counts = [k for k in range(500) if meets("rc", Fraction("0.03"), Fraction(k, 700), Fraction(500 - k, 1300))]
    best = max(sum(women[:k]) + sum(men[: 500 - k]) for k in counts)
    assert sum(gains[key] * d for key, d in chosen.items()) == pytest.approx(best, abs=1e-7)


def test_the_lottery_is_seeded_and_reaches_across_groups(fairpsl, files):
    files(scored([0.5] * 4, 2))
    winners = []
    for seed in [*range(16), 0]:
        outcome = fairpsl(*INFER, "--decide", "--budget", "1", "--seed", seed)
        assert "settled 4 with equal scores" in outcome.err
        winners += [person for person, decision in outcome.atoms("Hire", "decision").items() if decision]
    assert len(winners) == 17 and winners[0] == winners[-1]
    assert len(set(winners)) == 4


def test_whole_numbers_that_miss_delta_name_the_nearest_delta_and_budget(fairpsl, files):
    files(scored([0.5] * 6, 2))
    # With 2 places for 2 women and 4 men the gaps are 0.5, 0.25 and 1. With 3 places, 1 and 2 is exact parity.
    outcome = fairpsl(*INFER, "--fairness", "rd", "--delta", "0.1", "--decide", "--budget", "2")
    outcome.failed(3, "nearest delta that would do is 0.25", "nearest budget that would do is 3")


def test_selecting_nobody_to_meet_the_window_is_flagged(fairpsl, files):
    files(scored([0.4] * 12, 5))
    outcome = fairpsl(*INFER, "--fairness", "rd", "--delta", "0", "--decide", "--out", "out").succeeded()
    assert set(read_atoms("out/decisions/Hire.tsv").values()) == {0}
    assert "only far from the scores" in outcome.err
    assert read_json("out/run.json")["decisions"]["selected"] == {"Hire": 0}


def test_an_enforced_ratio_comes_out_defined(fairpsl, files):
    files(scored([0.05] * 4, 2))
    outcome = fairpsl(*INFER, "--fairness", "rc", "--delta", "0.1", "--decide").succeeded()
    assert sum(outcome.atoms("Hire", "decision").values()) == 2
    assert outcome.measure("rc", "decision-measure") == 1


def test_a_hard_rule_that_allows_neither_outcome_is_named(fairpsl, files):
    files(HIRING | {"model.psl": "Hire(P) = Merit(P) ."})
    fairpsl(*INFER, "--decide").failed(3, "Hire('p1') to be neither 0 nor 1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "2"], "add --decide"),
        (["--decide", "--budget", "0.5"], "counts will do too"),
        (["--decide", "--budget", "9"], "more than the 4 targets"),
        (["--decide", "--budget", "3:1"], "starts above"),
    ],
)
def test_bad_budgets(fairpsl, files, flags, message):
    files(HIRING)
    fairpsl(*INFER, *flags).failed(2, message)
