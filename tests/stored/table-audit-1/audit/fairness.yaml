patterns:
- name: sex
  decision: Decision(V)
  groups:
  - Sex(V, G)
  links:
  - Team(V, C)
  outcome: adverse
  measures:
    rc:
    - 0.8
    - null
