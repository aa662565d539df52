"""Written for release 0.2, and never changed: every later release must run it. It runs after `script-0.2.sh`."""

import pandas as pd

import fairpsl_cli as fairpsl

people = pd.read_csv("people.csv", skiprows=1)
audit = fairpsl.audit(people, prediction="points", threshold=50, group="sex", id="id", fairness="four-fifths")
assert (audit.verdict, audit.satisfied) == ("failed", False)
assert audit.frame().rate.tolist()[:2] == [0.25, 0.75]
assert {"audit", "fairness", "groups", "members"} <= set(audit.tables)
assert "<html" in fairpsl.report(audit)

data = {
    "tables": {"people": people},
    "observations": {
        "Sex": {"table": "people", "args": ["id", "sex"]},
        "Points": {"table": "people", "args": ["id"], "value": "points", "range": [0, 100]},
    },
    "targets": {"Hire(V)": "Sex(V, S)"},
}
spec = {"decision": "Hire(V)", "groups": "Sex(V, S)", "measures": {"rd": 0}}
model = fairpsl.load(fairpsl.Rules("1: Hire(V) = Points(V) ^2"), data, spec=spec)
for result in (model.infer(decide=True, budget="50%"), model.infer(policy=model.policy(budget="50%"))):
    assert result.frame("Hire").query("decision == 1").arg1.tolist() == ["p3", "p4", "p7", "p8"]
assert model.explain("Hire(p3)", decide=True, budget="50%").selected
