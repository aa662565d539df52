tables:
  table:
    file: ../people.csv
    skip: 1
    missing: ['?']
observations:
  Sex:
    table: table
    args: [id, sex]
  Team:
    table: table
    args: [id, team]
targets:
  Decision:
    table: table
    args: [id]
truth:
  Decision:
    table: table
    args: [id]
    value: good
    true_if: ['yes']
