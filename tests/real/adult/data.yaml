tables:
  people: {file: adult.data, header: false, missing: ["?"]}
observations:
  Schooling: {table: people, args: [$row], value: 5, range: [1, 16]}
  Occupation: {table: people, args: [$row, 7]}
  Race: {table: people, args: [$row, 9]}
  Sex: {table: people, args: [$row, 10]}
targets:
  Earns: {table: people, args: [$row]}
truth:
  Earns: {table: people, args: [$row], value: 15, true_if: ">50K"}
