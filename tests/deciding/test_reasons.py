"""Every reason that `explain` gives is held against brute force, on small random models.

The checks read the printed sentences. They take the scores and the decisions from `infer`, and nothing else.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from random import Random

import pytest
import yaml
from helpers import tsv

import fairpsl_cli

PEOPLE = ["p1", "p2", "p3", "p4", "p5"]
NEAR = 1e-7
# Each hard rule, and whether a set of selected people keeps it, given the one listed `Pair(a, b)`.
HARD_RULES = {
    "Pair(A, B) & Hire(A) -> Hire(B) .": lambda chosen, a, b: a not in chosen or b in chosen,
    "Pair(A, B) & Hire(A) -> !Hire(B) .": lambda chosen, a, b: not {a, b} <= chosen,
    "Pair(A, B) & !Hire(A) -> Hire(B) .": lambda chosen, a, b: bool({a, b} & chosen),
    "Pair(A, B) & Hire(B) -> Hire(A) .": lambda chosen, a, b: b not in chosen or a in chosen,
    "Pair(A, B) -> !Hire(A) .": lambda chosen, a, b: a not in chosen,
    "Pair(A, B) -> Hire(B) .": lambda chosen, a, b: b in chosen,
    "Hire(+P) <= 3 .": lambda chosen, a, b: len(chosen) <= 3,
    "Hire('p5') + Hire('p4') <= 1.5 .": lambda chosen, a, b: not {"p5", "p4"} <= chosen,
}
SUBSETS = [
    frozenset(person for person, chosen in zip(PEOPLE, bits, strict=True) if chosen)
    for bits in product([False, True], repeat=len(PEOPLE))
]


@dataclass
class World:
    rules: list[str]
    pair: tuple[str, str]
    merit: dict[str, float]
    tags: dict[str, float]
    women: set[str]
    delta: Fraction | None
    adverse: bool
    # Under a linear rule, a window tends to make unequal scores equal.
    power: str
    budget: tuple[int, int] | None

    @staticmethod
    def drawn(seed):
        rng = Random(seed)
        low = rng.randint(0, 4)
        merits = rng.sample([0.1, 0.25, 0.4, 0.65, 0.8, 0.95], rng.choice([2, 3, 6]))
        return World(
            rules=rng.sample(list(HARD_RULES), rng.choice([0, 1, 1, 2])),
            pair=tuple(rng.sample(PEOPLE, 2)),
            merit={person: rng.choice(merits) for person in PEOPLE},
            # Each is one person's alone, so it shows if it leaks. Tags are too high for their rule to move a score.
            tags={person: 0.99123 + index / 1000 for index, person in enumerate(PEOPLE)},
            women=set(rng.sample(PEOPLE, 2)),
            delta=rng.choice([None, Fraction(1, 5), Fraction(2, 5)]),
            adverse=rng.random() < 0.3,
            power=rng.choice(["", "^2", "^2"]),
            budget=rng.choice([None, (low, low), (low, low), (low, 5)]),
        )

    def files(self):
        spec = {"decision": "Hire(V)", "protected": "Female(V)"}
        if self.delta:
            spec["measures"] = {"rd": float(self.delta)}
        if self.adverse:
            spec["outcome"] = "adverse"
        weighted = [
            f"1: Hire(V) = Merit(V) {self.power}",
            "1: Pair(A, B) & Hire(B) -> Tag(A) ^2",
            "1: Hire(V) -> Tag(V) ^2",
        ]
        return {
            "model.psl": "\n".join(weighted + self.rules),
            "fairness.yaml": yaml.safe_dump(spec),
            "data/Merit_obs.tsv": tsv(self.merit.items()),
            "data/Tag_obs.tsv": tsv((person, f"{tag:.5f}") for person, tag in self.tags.items()),
            "data/Pair_obs.tsv": tsv([self.pair]),
            "data/Female_obs.tsv": tsv(sorted(self.women)),
            "data/Hire_targets.tsv": tsv(PEOPLE),
        }

    def keeps_rules(self, chosen):
        return all(HARD_RULES[rule](chosen, *self.pair) for rule in self.rules)

    def keeps_window(self, chosen):
        gap = Fraction(len(chosen & self.women), 2) - Fraction(len(chosen - self.women), 3)
        return self.delta is None or abs(gap) <= self.delta

    def peers(self, person):
        return {each for each in PEOPLE if (each in self.women) == (person in self.women)}

    def best(self, scores, totals, rules=True, window=True):
        """The best sets with a total in the range, or else as near to it as can be."""
        allowed = [
            each
            for each in SUBSETS
            if (not rules or self.keeps_rules(each)) and (not window or self.keeps_window(each))
        ]
        nearest = top(allowed, lambda each: -max(totals[0] - len(each), len(each) - totals[1], 0))
        return top(nearest, lambda each: gain(each, scores))

    def totals(self, scores):
        return self.budget or (sum(scores.values()),) * 2


def gain(chosen, scores):
    return sum(2 * scores[person] - 1 for person in chosen)


def top(sets, merit):
    most = max(map(merit, sets))
    return [each for each in sets if merit(each) >= most - NEAR]


def by_person(values):
    return {person: value for (person,), value in values.items()}


def claims_of(text, lead):
    """The line that names the causes, and the sentences under it."""
    named, claims = re.search(rf"(?m)^{lead}: (.*)\n((?:  .*\n)*)", text + "\n").groups()
    return named, [line.strip() for line in claims.splitlines()]


@dataclass
class Decided:
    """One way of deciding everyone at once. `totals` gives the range of totals that some scores call for."""

    world: World
    chosen: set[str]
    scores: dict[str, float]
    earlier: dict[str, float]
    totals: object
    window: bool

    def best(self, scores=None, totals=None, rules=True, window=True):
        scores = scores or self.scores
        return self.world.best(scores, totals or self.totals(scores), rules, window and self.window)

    def check(self, person, claim):
        """Asserts the claim, and returns its kind. A sentence that is not known here fails."""
        world = self.world
        selected = person in self.chosen
        extreme = 0 if selected else 1
        among = world.peers(person) if re.search(r" in (your group|\w*protected)", claim) else set(PEOPLE)
        rivals = [each for each in among if (each in self.chosen) != selected]
        own = self.scores[person]

        def reverses(sets):
            return any((person in each) != selected for each in sets)

        def leads(scores, rival):
            return scores[person] > scores[rival] if selected else scores[person] < scores[rival]

        for quoted in re.findall(r'be "([a-z ]+)"|give "([a-z ]+)"', claim):
            assert "".join(quoted) == ("not selected" if selected else "selected")
        for number in re.findall(r"(?:score, |instead of )(\d\.\d+)", claim):
            assert float(number) == pytest.approx(own, abs=5.1e-4)

        if "whatever the score or total" in claim:
            assert ("require" if selected else "rule out") in claim
            assert not reverses(filter(world.keeps_rules, SUBSETS))
            return "forced"
        if claim.startswith("It was set at"):
            assert claim.endswith("everyone." if selected else "nobody.")
            assert self.totals(self.scores | {person: extreme}) == (5 if selected else 0,) * 2
            return "no choice"
        if "another draw" in claim:
            assert any(self.scores[each] == own and self.earlier[each] == self.earlier[person] for each in rivals)
            assert reverses(top(self.best(), lambda each: gain(each, self.earlier)))
            return "lottery"
        if "scores before fairness" in claim:
            assert claim.endswith("higher." if selected else "lower.")
            assert any(self.scores[each] == own and leads(self.earlier, each) for each in rivals)
            assert reverses(self.best())
            return "earlier score"
        if "than that of everyone" in claim:
            assert ("is higher" if selected else "is lower") in claim
            assert rivals and all(leads(self.scores, each) for each in rivals)
            beyond = self.scores | {person: -0.01 if selected else 1.01}
            same_total = (len(self.chosen),) * 2
            assert reverses(self.best(beyond, same_total)) or reverses(self.best(self.scores | {person: extreme}))
            return "rank"
        if claim.startswith("Without the hard rules"):
            assert not all(map(world.keeps_rules, self.best(rules=False)))
            assert reverses(self.best(rules=False))
            return "hard rule"
        if claim.startswith("Without fairness"):
            assert reverses(world.best(self.earlier, (len(self.chosen),) * 2, window=False))
            return "fairness"
        if "selected as possible" in claim:
            assert ("as few" if selected else "as many") in claim
            assert reverses(self.best(totals=(5 * extreme,) * 2))
            return "total"
        assert f"score at {extreme} instead of" in claim
        if claim.startswith("With no limit on how the groups differ"):
            assert reverses(self.best(self.scores | {person: extreme}, window=False))
            return "score and window"
        assert reverses(self.best(self.scores | {person: extreme}))
        return "score"


def check_privacy(world, person, notice, own_numbers):
    """No other id, and no number but the person's own."""
    assert not [other for other in PEOPLE if other != person and other in notice]
    assert f"Merit('{person}'): {world.merit[person]}" in notice
    assert f"Tag('{person}'): {world.tags[person]:.5f}" in notice
    allowed = [*own_numbers, world.merit[person], world.tags[person]]
    for number in re.findall(r"\d+\.\d+", notice):
        rounding = 0.51 * 10.0 ** -len(number.partition(".")[2])
        assert any(abs(float(number) - each) <= rounding for each in allowed), notice
    assert ("adverse outcome" in notice) == world.adverse


def check_decided(world, seed, files, kinds):
    files(world.files())
    model = fairpsl_cli.load("model.psl", "data")
    options = {"decide": True, "seed": seed, "budget": world.budget and "{}:{}".format(*world.budget)}
    try:
        result = model.infer(**options)
    except fairpsl_cli.InfeasibleError:
        return
    scores = by_person(result.values("Hire"))
    earlier = by_person(model.infer(fairness="none").values("Hire"))
    chosen = {person for person, selected in by_person(result.decisions("Hire")).items() if selected}
    fair = Decided(world, chosen, scores, earlier, world.totals, window=True)
    for person in Random(seed).sample(PEOPLE, 3):
        notice = model.explain(f"Hire({person})", notice=True, **options).text
        assert ("You were selected" in notice) == (person in chosen)
        claims = claims_of(notice, "What settled it")[1]
        kinds.update([fair.check(person, claim) for claim in claims] or ["none"])
        check_privacy(world, person, notice, [scores[person], earlier[person]])
        if world.delta:
            without = "you would have been selected" in notice or ("same outcome" in notice and person in chosen)
            if without != (person in chosen):
                assert "the fairness requirement" in claims_of(notice, "What settled it")[0]
            assert without in {person in each for each in world.best(earlier, (len(chosen),) * 2, window=False)}

    if world.delta:
        same_total = {"budget": len(chosen), "fairness": "none"}
        plain = {each for each, yes in by_person(model.infer(**options | same_total).decisions("Hire")).items() if yes}
        unfair = Decided(world, plain, earlier, earlier, lambda _: (len(chosen),) * 2, window=False)
        text = model.explain(f"Hire({person})", **options).text
        for claim in claims_of(text, "Without fairness")[1]:
            if not claim.startswith(("The nearest", "The draw", "line ")):
                unfair.check(person, claim)


def check_policy(seed, files, kinds):
    world = World.drawn(seed)
    world.delta = Fraction(2, 5)
    files(world.files())
    model = fairpsl_cli.load("model.psl", "data")
    try:
        scores = by_person(model.infer(fairness="none").values("Hire"))
        document = yaml.safe_load(model.policy(seed=seed).text)
    except fairpsl_cli.InfeasibleError:
        return
    # The steps are drawn and not fitted, to have every shape of them.
    rng = Random(seed)
    entries = {entry["group"]: entry for entry in document["cutoffs"]}
    for entry in entries.values():
        entry["cutoff"] = rng.choice([0.3, 0.7, "never"])
        entry["lottery"] = rng.choice([[], [{"from": 0.2, "share": rng.choice([0, 0.5, 0.5])}]])
    files({"policy.yaml": yaml.safe_dump(document)})
    decisions = by_person(model.infer(policy="policy.yaml").decisions("Hire"))
    chosen = {person for person, selected in decisions.items() if selected}

    def chance(entry, score):
        if entry["cutoff"] != "never" and score >= entry["cutoff"]:
            return 1
        return max([band["share"] for band in entry["lottery"] if score >= band["from"]], default=0)

    for person in rng.sample(PEOPLE, 3):
        notice = model.explain(f"Hire({person})", policy="policy.yaml", notice=True).text
        check_privacy(world, person, notice, [scores[person], 0.2, 0.3, 0.7])
        entry = entries["protected" if person in world.women else "unprotected"]
        selected = person in chosen
        own = chance(entry, scores[person])
        can_reverse = world.keeps_rules(chosen ^ {person})
        claims = claims_of(notice, "What settled it")[1]
        assert can_reverse == (not any("hard rule" in claim or "whatever" in claim for claim in claims))
        for claim in claims:
            if "whatever the score or total" in claim:
                assert all((person in each) == selected for each in filter(world.keeps_rules, SUBSETS))
                kinds["forced"] += 1
            elif "The policy alone gives" in claim:
                assert own != selected
                kinds["overruled"] += 1
            elif "If the policy gave" in claim:
                kinds["held"] += 1
            elif "a chance of" in claim:
                assert 0 < own < 1 and f"{own:.0%}" in claim
                kinds["lottery"] += 1
            elif "no cut-off" in claim:
                assert not selected and chance(entry, 1) == 0
                kinds["never"] += 1
            else:
                cutoff = float(re.fullmatch(r"Your score, .* the cut-off in your group, (.*)\.", claim)[1])
                assert own == selected and ("reaches" in claim) == selected == (scores[person] >= cutoff)
                assert chance(entry, cutoff - 1e-6 if selected else cutoff) != own
                kinds["cut-off"] += 1


@pytest.fixture
def files(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return files


def test_the_reasons_of_decide_are_true_and_a_notice_has_one_persons_facts(files):
    kinds = Counter()
    # The later seeds have the rarer reasons.
    for seed in [*range(8), 19, 46, 53]:
        check_decided(World.drawn(seed), seed, files, kinds)
    # The window lifts the scores of both women to 0.6, and has room for one of them.
    merit = dict(zip(PEOPLE, [0.1, 0.25, 0.65, 0.8, 0.95], strict=True))
    lifted = replace(World.drawn(0), rules=[], merit=merit, women={"p1", "p2"}, delta=Fraction(1, 5), power="")
    check_decided(replace(lifted, budget=(3, 3)), 0, files, kinds)
    assert kinds.keys() >= {"forced", "lottery", "earlier score", "rank", "hard rule", "fairness", "total", "score"}
    # A weaker reason is always true, so it must stay rare.
    assert kinds["none"] <= 0.05 * kinds.total()


def test_the_reasons_of_a_policy_are_true_and_a_notice_has_one_persons_facts(files):
    kinds = Counter()
    for seed in range(0, 24, 3):
        check_policy(seed, files, kinds)
    assert kinds.keys() == {"forced", "overruled", "held", "lottery", "never", "cut-off"}
