patterns:
  - {name: sex, decision: Earns(V), groups: "Sex(V, S)"}
  - {name: occupation, decision: Earns(V), groups: "Occupation(V, O)"}
