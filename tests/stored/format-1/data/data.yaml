tables: {people: people.csv}
observations:
  Merit: {table: people, args: [id], value: merit}
  Female: {table: people, args: [id], value: sex, true_if: f}
targets:
  Hire: {table: people, args: [id]}
