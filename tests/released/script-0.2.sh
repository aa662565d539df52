#!/usr/bin/env bash
# Written for release 0.2, and never changed: every later release must run it. It works in an empty folder.
set -euo pipefail

# The cells of one column of a table.
column() { awk -F'\t' -v wanted="$1" 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next } { print $at[wanted] }'; }
first_two() { head -2 | paste -sd' '; }
same() { [ "$1" = "$2" ] || { echo "line ${BASH_LINENO[0]}: expected '$2', got '$1'" >&2; exit 1; }; }
code() { local status=0; "$@" >/dev/null 2>&1 || status=$?; echo $status; }

cat > people.csv <<'END'
Hiring, first round
id,sex,team,points,band,good
p1,f,x,10,low,no
p2,f,y,20,low,yes
p3,f,x,30,low,no
p4,f,y,70,high,yes
p5,m,x,40,low,no
p6,m,y,50,mid,?
p7,m,x,60,mid,yes
p8,m,y,80,high,yes
END
table=(people.csv --skip 1 --id id --group sex --missing '?')

# One of the four women has 50 points, and three of the four men.
same "$(fairpsl audit "${table[@]}" --prediction points --threshold 50 -q | column rate | first_two)" "0.2500 0.7500"
same "$(fairpsl audit "${table[@]}" --prediction band=mid,high --adverse -q | column rate | first_two)" "0.7500 0.2500"
same "$(code fairpsl audit "${table[@]}" --prediction band=high --fairness four-fifths)" 0
same "$(code fairpsl audit "${table[@]}" --prediction points --threshold median --truth good=yes --cluster team \
    --min-group-size 2% --fairness four-fifths --out audit)" 1
same "$(column tpr < audit/audit.tsv | first_two)" "0.5000 1.0000"
grep -q '"verdict": "failed"' audit/run.json
[[ $(fairpsl report audit --title Hiring --author Audit --date today --description Trial -q) == *Hiring* ]]

printf '1: Hire(V) = Points(V) ^2\n' > model.psl
printf 'name: sex\ndecision: Hire(V)\ngroups: Sex(V, G)\n' > fairness.yaml
cat > data.yaml <<'END'
tables: {people: {file: people.csv, skip: 1}}
observations:
  Sex: {table: people, args: [id, sex]}
  Points: {table: people, args: [id], value: points, range: [0, 100]}
targets: {Hire: {table: people, args: [id]}}
END
# Half of each sex are the two best women and the two best men.
fairpsl policy model.psl --data . --fairness rd --delta 0 --budget 50% -q > policy.yaml
fairpsl infer model.psl --data . --policy policy.yaml --out decided -q
same "$(cut -f2 decided/decisions/Hire.tsv | paste -sd' ')" "0 0 1 1 0 0 1 1"
