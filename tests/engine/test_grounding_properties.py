"""The grounder against enumeration of every substitution, on random small models.

Two programs are the same if they cost the same, and break hard rules by the same amounts, at random points.
"""

import random
from itertools import product

import numpy as np
import pytest
from helpers import tsv

from fairpsl_cli import InputError
from fairpsl_cli.core.arrays import sort_order
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.grounding.grounder import ground
from fairpsl_cli.inference.instance import Loader
from fairpsl_cli.options.inputs import Inputs

CONSTANTS = ["10", "9", "a"]
ARITY = {"C": 1, "D": 2, "P": 1, "Q": 2}
OPEN = ("P", "Q")
COMPARE = {"==": lambda a, b: a == b, "!=": lambda a, b: a != b, "%": lambda a, b: a < b}
TARGET = "target"


def random_world(rng):
    """The value of each listed atom, or TARGET."""
    world = {("P", ("a",)): TARGET}
    for name, arity in ARITY.items():
        choices = [0, 1, 1, 0.3, 0.7, None]
        if name in OPEN:
            choices += [TARGET] * 8
        for arguments in product(CONSTANTS, repeat=arity):
            value = rng.choice(choices)
            if value is not None:
                world.setdefault((name, arguments), value)
    return world


def ground_with_fairpsl(files, world, rule, skip_unlisted=False):
    contents = {"model.psl": rule}
    for name in ARITY:
        atoms = {arguments: value for (each, arguments), value in world.items() if each == name}
        contents[f"data/{name}_obs.tsv"] = tsv((*key, value) for key, value in atoms.items() if value != TARGET)
        if name in OPEN:
            contents[f"data/{name}_targets.tsv"] = tsv(key for key, value in atoms.items() if value == TARGET)
    folder = files(contents)
    inputs = Inputs(folder / "model.psl", folder / "data", header="no", skip_unlisted=skip_unlisted)
    study = Loader(inputs).study(None, Journal())
    return ground(study.rules, study.evidence, inputs, Journal())


def assert_same(program, world, rng, distances_at, rules=1):
    targets = sorted(atom for atom, value in world.items() if value == TARGET)
    for _ in range(3):
        x = np.array([rng.choice([0, 1, rng.random(), rng.random()]) for _ in targets], dtype=float)
        expected = distances_at(world | dict(zip(targets, x, strict=True)))
        for rule in range(rules):
            found = [d for block in program.blocks if block.rule == rule for d in block.distances(x) if d > 1e-9]
            assert sorted(found) == pytest.approx(sorted(d for d in expected[rule] if d > 1e-9))


def random_atom(rng, variables):
    name = rng.choice(list(ARITY))
    return name, tuple(rng.choice([*variables * 4, f"'{rng.choice(CONSTANTS)}'"]) for _ in range(ARITY[name]))


def variables_of(atoms):
    return sorted({term for _, terms in atoms for term in terms if term[0] not in "'+"})


def bind(atom, substitution):
    name, terms = atom
    return name, tuple(substitution.get(term, term.strip("'")) for term in terms)


def text(atom, negated=False):
    name, terms = atom
    plain = f"({f' {name} '.join(terms)})" if name in COMPARE else f"{name}({', '.join(terms)})"
    return f"!{plain}" if negated else plain


def compares_true(comparison, substitution):
    operator, (left, right) = bind(comparison, substitution)
    return COMPARE[operator](left, right)


def substitutions(variables):
    return (dict(zip(variables, values, strict=True)) for values in product(CONSTANTS, repeat=len(variables)))


def enumerate_clause(literals, comparisons, world):
    """The groundings, and whether any needs an open atom that is not listed."""
    groundings = []
    unlisted = False
    for substitution in substitutions(variables_of(atom for atom, _ in literals)):
        bound = [(bind(atom, substitution), negated) for atom, negated in literals]
        if any(compares_true(each, substitution) != negated for each, negated in comparisons):
            continue
        if any(negated and atom not in world for atom, negated in bound):
            continue
        if any(atom[0] in OPEN and atom not in world for atom, _ in bound):
            unlisted |= not any(world.get(atom) == (0 if negated else 1) for atom, negated in bound)
        elif any(world.get(atom) == TARGET for atom, _ in bound):
            groundings.append(bound)
    return groundings, unlisted


@pytest.mark.parametrize("seed", range(70))
def test_logical_rules(files, seed):
    rng = random.Random(seed)
    world = random_world(rng)
    binding = [random_atom(rng, ["X", "Y", "Z"]) for _ in range(rng.randint(0, 3))]
    variables = variables_of(binding)
    others = [random_atom(rng, variables) for _ in range(rng.randint(not binding, 2))]
    comparisons = []
    for _ in range(rng.randint(0, 2) if variables else 0):
        operator = rng.choice(list(COMPARE))
        left = rng.choice(variables)
        right = rng.choice([*variables, "'9'", "'b'"])
        negated = rng.random() < 0.5
        comparisons.append(((operator, (left, right)), negated))
    # Rules that differ only in their signs share a join.
    variants = ([(atom, True) for atom in binding] + [(atom, rng.random() < 0.4) for atom in others] for _ in range(3))
    clauses = list({frozenset(each): list(dict.fromkeys(each)) for each in variants}.values())
    bodies = [" | ".join(text(atom, negated) for atom, negated in each + comparisons) for each in clauses]
    model = "\n".join(rng.choice(["1: {}", "2: {} ^2", "{} ."]).format(body) for body in bodies)

    expected = [enumerate_clause(each, comparisons, world) for each in clauses]
    unlisted = any(needs for _, needs in expected)
    if unlisted:
        with pytest.raises(InputError, match="neither a target nor observed"):
            ground_with_fairpsl(files, world, model)

    def distances_at(values):
        return [
            [1 - sum(abs(negated - values.get(atom, 0)) for atom, negated in each) for each in groundings]
            for groundings, _ in expected
        ]

    assert_same(ground_with_fairpsl(files, world, model, unlisted), world, rng, distances_at, len(clauses))


# Each is a clause's atoms, and whether each is negated. `D` lists the rows of `Q`, and `C` those of `P`.
TWIN_CLAUSES = [
    [("D", "XY", True), ("Q", "XY", False)],
    [("D", "XY", True), ("Q", "XY", True), ("P", "X", False)],
    [("D", "XY", True), ("Q", "YX", True), ("C", "Y", True), ("P", "Y", False)],
    [("D", "XX", True), ("Q", "XX", True), ("P", "X", False)],
    [("D", "XY", True), ("D", "YZ", True), ("Q", "XY", True), ("Q", "YZ", True), ("P", "Z", False)],
    [("D", "XY", True), ("D", "YZ", True), ("D", "XZ", True), ("Q", "XY", True), ("Q", "XZ", False)],
]


@pytest.mark.parametrize("listed_as", [[1], [1, 0.3, 0.7], [1, 1, 0]])
@pytest.mark.parametrize("clause", TWIN_CLAUSES)
def test_a_predicate_that_lists_the_rows_of_another(files, clause, listed_as):
    """The join searches only one of two such atoms, and leaves out a literal that is false on every row."""
    rng = random.Random(0)
    world = {("P", (each,)): TARGET for each in CONSTANTS}
    for pair in rng.sample(list(product(CONSTANTS, repeat=2)), 7):
        world["Q", pair] = rng.choice([TARGET, TARGET, 0.6])
    for name, arguments in list(world):
        world[{"P": "C", "Q": "D"}[name], arguments] = rng.choice(listed_as)
    literals = [((name, tuple(variables)), negated) for name, variables, negated in clause]
    groundings, _ = enumerate_clause(literals, [], world)
    assert groundings

    def distances_at(values):
        return [[1 - sum(abs(negated - values[atom]) for atom, negated in each) for each in groundings]]

    rule = "1: " + " | ".join(text(atom, negated) for atom, negated in literals)
    assert_same(ground_with_fairpsl(files, world, rule), world, rng, distances_at)


def sum_terms(atom, substitution, filters, world):
    """The atoms that a summand stands for, or None if it has no listed row."""
    summed = [term for term in atom[1] if term[0] == "+"]
    every = [substitution | each for each in substitutions(summed)]
    if not any(bind(atom, each) in world for each in every):
        return None
    if atom[0] in OPEN:
        every = [each for each in every if bind(atom, each) in world]
    else:
        rows = [arguments for name, arguments in world if name == atom[0]]
        rows = [row for row in rows if all(t[0] != "'" or t.strip("'") == c for t, c in zip(atom[1], row, strict=True))]
        every = [each for each in every if all(each[v] in {row[atom[1].index(v)] for row in rows} for v in summed)]
    return [bind(atom, each) for each in every if all(filters[v][1](each) for v in summed if v in filters)]


def random_filter(rng, variable, ordinary, world):
    """A filter's text, and a function from a substitution to its truth."""
    name = variable.removeprefix("+")
    other = rng.choice([*ordinary, "'9'"])

    def true(atom, each):
        return world.get(bind(atom, each), 0) > 0

    return rng.choice(
        [
            (f"C({name})", lambda each: true(("C", (variable,)), each)),
            (f"!D({other}, {name})", lambda each: not true(("D", (other, variable)), each)),
            (
                f"D({name}, {other}) | C({name})",
                lambda each: true(("D", (variable, other)), each) or true(("C", (variable,)), each),
            ),
            (
                f"{name} != {other} & !C({name})",
                lambda each: each[variable] != each.get(other, other.strip("'")) and not true(("C", (variable,)), each),
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(70))
def test_arithmetic_rules(files, seed):
    rng = random.Random(seed)
    world = random_world(rng)
    atoms = []
    for index in range(rng.randint(1, 3)):
        name, terms = random_atom(rng, ["X", "Y"])
        atoms.append((name, tuple(f"+S{index}{i}" if rng.random() < 0.35 else term for i, term in enumerate(terms))))
    ordinary = variables_of(atoms)
    summed = [term for _, terms in atoms for term in terms if term[0] == "+"]
    filters = {variable: random_filter(rng, variable, ordinary, world) for variable in summed if rng.random() < 0.5}
    scales = [(rng.choice([1, 2, -1, -0.5]), rng.choice([None, *summed])) for _ in atoms]
    relation = rng.choice(["<=", ">=", "="])
    bound = rng.choice([0, 0.5, 1])
    distinct = len(ordinary) == 2 and rng.random() < 0.4
    parts = []
    for atom, (factor, counted) in zip(atoms, scales, strict=True):
        division = f" / @Max[1, |{counted.removeprefix('+')}|]" if counted else ""
        parts.append(f"({factor} * {text(atom)}{division})")
    if distinct:
        parts.append("(X != Y)")
    rule = rng.choice(["1: {}", "{} ."]).format(f"{' + '.join(parts)} {relation} {bound}")
    rule += "".join(f" {{{variable[1:]}: {condition}}}" for variable, (condition, _) in filters.items())

    def distances_at(values):
        for substitution in substitutions(ordinary):
            sums = [sum_terms(atom, substitution, filters, world) for atom in atoms]
            if None in sums or (distinct and substitution["X"] == substitution["Y"]):
                continue
            if any(world.get(each) == TARGET for terms in sums for each in terms):
                sizes = {term: len(terms) for atom, terms in zip(atoms, sums, strict=True) for term in atom[1]}
                pairs = zip(sums, scales, strict=True)
                left = sum(
                    k * sum(values.get(each, 0) for each in terms) / max(1, sizes.get(by, 1))
                    for terms, (k, by) in pairs
                )
                yield {"<=": left - bound, ">=": bound - left, "=": abs(left - bound)}[relation]

    assert_same(ground_with_fairpsl(files, world, rule), world, rng, lambda values: [list(distances_at(values))])


@pytest.mark.parametrize("seed", range(3))
def test_triangles_of_a_sparse_graph(files, seed):
    """Most searches for the third tie fail, so this join skips rows by their hashes."""
    linked = np.random.default_rng(seed).random((150, 150)) < 0.1
    folder = files(
        {
            "model.psl": "1: Tie(A, B) & Tie(B, C) & Tie(A, C) -> P(A)",
            "data/Tie_obs.tsv": tsv(np.argwhere(linked).tolist()),
            "data/P_targets.tsv": tsv([each] for each in range(150)),
        }
    )
    study = Loader(Inputs(folder / "model.psl", folder / "data")).study((), Journal())
    program = ground(study.rules, study.evidence, study.inputs, Journal())
    assert program.ground_rules == (linked.astype(int) @ linked * linked).sum() > 0


@pytest.mark.parametrize("largest", [1, 50, 2**53, 2**54, 2**63 - 1])
@pytest.mark.parametrize("count", [0, 1, 512, 1000])
def test_sort_order_is_a_stable_sort(largest, count):
    keys = np.random.default_rng(0).choice([0, largest // 2, largest], count)
    assert sort_order(keys).tolist() == sorted(range(count), key=keys.__getitem__)
