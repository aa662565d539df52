patterns:
- name: sex
  decision: Decision(V)
  groups:
  - Sex(V, G)
  min_group_size: 2%
  links:
  - Team(V, C)
  measures:
    rc:
    - 0.8
    - null
