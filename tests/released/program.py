"""Written for release 0.1, and never changed: every later release must run it. It runs after `script.sh`."""

import json
from math import isclose
from pathlib import Path

import fairpsl_cli

result = fairpsl_cli.infer(
    "model.psl",
    Path("data"),
    spec="fairness.yaml",
    fairness="rd",
    delta=0.05,
    baseline=True,
    predicates=["Hire"],
    decide=True,
    budget=2,
    seed=1,
    solver="auto",
    tolerance=1e-6,
    time_limit=600,
    canonical=True,
    encoding="utf-8",
    header="no",
    skip_unlisted=False,
    max_ground_rules=100,
)
assert isinstance(result, fairpsl_cli.Result) and result.satisfied and result.canonical
assert result.values("Hire") == {("p1",): 0.35, ("p2",): 0.5, ("p3",): 0.4, ("p4",): 0.55}
assert result.baseline("Hire")["p1",] == 0.15
assert [person for (person,), yes in result.decisions("Hire").items() if yes] == ["p2", "p4"]
# Without fairness each person costs 3/4 of their merit squared, and each move of 0.2 adds 4 * 0.04.
assert isclose(result.objective, 0.75 * 1.84 + 4 * 0.16, rel_tol=1e-5) and result.bound <= result.objective
assert all(isinstance(each, str) for each in result.warnings)

gap = next(each for each in result.measurements if (each.basis, each.measure) == ("score", "rd"))
assert isinstance(gap, fairpsl_cli.Measurement)
assert (gap.pattern, gap.group, gap.reference, gap.n_group, gap.enforced) == (
    "sex",
    "protected",
    "unprotected",
    2,
    True,
)
assert isclose(gap.value, 0.05, abs_tol=1e-5) and isclose(gap.rate_group, 0.425, abs_tol=1e-5)

result.write("from-python")
assert json.loads(Path("from-python/run.json").read_text())["status"] == "optimal"

for model, kind, code in (("missing.psl", fairpsl_cli.InputError, 2), ("conflict.psl", fairpsl_cli.InfeasibleError, 3)):
    try:
        fairpsl_cli.infer(model, "data")
    except kind as error:
        assert isinstance(error, fairpsl_cli.FairPSLError) and error.exit_code == code
    else:
        raise AssertionError(model)
assert (fairpsl_cli.LimitError.exit_code, fairpsl_cli.OutputError.exit_code) == (4, 5)
