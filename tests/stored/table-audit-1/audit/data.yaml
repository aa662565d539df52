tables:
  table: {file: ../people.csv}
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
