tables: {people: {file: people.csv, skip: 1}}
observations:
  Sex: {table: people, args: [id, sex]}
  Points: {table: people, args: [id], value: points, range: [0, 100]}
targets: {Hire: {table: people, args: [id]}}
