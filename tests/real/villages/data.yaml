tables:
  households: households.csv
observations:
  Household: {table: households, args: [hhid]}
  Village: {table: households, args: [hhid, village]}
  Caste: {table: households, args: [hhid, castesubcaste]}
  Religion: {table: households, args: [hhid, hohreligion]}
  Latrine: {table: households, args: [hhid, latrine]}
  Electricity: {table: households, args: [hhid, electricity]}
  Leader: {table: households, args: [hhid], value: leader}
  Tie: {file: ties.csv, args: [a, b], symmetric: true}
targets:
  Joins(H): Household(H)
truth:
  Joins: {table: households, args: [hhid], value: microfinance}
