#!/usr/bin/env bash
# Written for release 0.1, and never changed: every later release must run it. It works in an empty folder.
set -euo pipefail

# The cells of the named columns, on the rows of a table where one column has a value.
cells() {
    awk -F'\t' -v key="$1" -v value="$2" -v wanted="$3" '
        NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; if (!(key in at) || !(wanted in at)) exit 1; next }
        $at[key] == value { print $at[wanted] }' | paste -sd' '
}
same() { [ "$1" = "$2" ] || { echo "line ${BASH_LINENO[0]}: expected '$2', got '$1'" >&2; exit 1; }; }
code() { local status=0; "$@" >/dev/null 2>&1 || status=$?; echo $status; }

mkdir data
printf '3: Hire(P) = Merit(P) ^2\n1: !Hire(P) ^2\n' > model.psl
printf 'name: sex\ndecision: Hire(V)\nprotected: Female(V)\n' > fairness.yaml
printf 'p1\t0.2\np2\t0.4\np3\t0.8\np4\t1\n' > data/Merit_obs.tsv
printf 'p1\np2\n' > data/Female_obs.tsv
printf 'p1\np2\np3\np4\n' > data/Hire_targets.tsv
printf 'p1\t0\np2\t1\np3\t0\np4\t1\n' > data/Hire_truth.tsv
project=(model.psl --data data)

# Each score is 3/4 of the merit. The window then moves each group by half of the 0.4 that is too much.
fairpsl check "${project[@]}" -q > /dev/null
same "$(fairpsl ground "${project[@]}" -q | wc -l)" 9
same "$(fairpsl infer "${project[@]}" -q | cells name Hire value)" "0.150000 0.300000 0.600000 0.750000"
fairpsl infer "${project[@]}" --fairness rd --delta 0.05 --decide --budget 2 --seed 1 --baseline --solver clarabel \
    --tolerance 1e-6 --time-limit 600 --canonical --header no --encoding utf-8 --max-ground-rules 100 --out fair -q
same "$(cut -f2 fair/atoms/Hire.tsv | paste -sd' ')" "0.350000 0.500000 0.400000 0.550000"
same "$(cut -f2 fair/decisions/Hire.tsv | paste -sd' ')" "0 1 0 1"
same "$(cells basis score value < fair/fairness.tsv | cut -d' ' -f1)" 0.0500
same "$(cells group protected n < fair/groups.tsv)" 2
same "$(cells line 1 groundings < fair/rules.tsv)" 4
grep -q '"format": 1' fair/run.json

fairpsl infer "${project[@]}" -q > plain.tsv
same "$(fairpsl audit - --data data -q < plain.tsv | cells group protected rate)" 0.2250
same "$(fairpsl evaluate plain.tsv --data data -q | cells group all roc_auc)" 0.7500
same "$(fairpsl sweep "${project[@]}" --measures rd --deltas 0.05,0.5 -q | cells measure rd rd)" "0.0500 0.4500"
[[ $(fairpsl explain "${project[@]}" 'Hire(p1)' -q) == *0.150000* ]]
[[ $(fairpsl learn "${project[@]}" --steps 2 -q) == *'Hire(P) = Merit(P) ^2'* ]]
[[ $(fairpsl report fair -q) == *'<html'* ]]
fairpsl generate company --people 600 --seed 1 --out company -q
fairpsl infer company/model.psl --data company/data --out company/plain -q
fairpsl discover company/plain --data company/data --decision 'Promote(E)' --include Gender --out found -q
test -f found/patterns.tsv

same "$(code fairpsl audit plain.tsv --data data --fairness rd --delta 0.01)" 1
same "$(code fairpsl infer missing.psl --data data)" 2
printf 'Hire(P) >= 0.6 .\nHire(P) <= 0.4 .\n' > conflict.psl
same "$(code fairpsl infer conflict.psl --data data)" 3
same "$(code fairpsl infer "${project[@]}" --max-ground-rules 3)" 4
