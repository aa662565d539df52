"""The forms that name a column, numbers as spreadsheets show them, and texts that nearly match."""

import pandas as pd
import pytest
from helpers import INFER, tsv

import fairpsl_cli
from fairpsl_cli.evidence.doubts import is_marker, sort_labels, sort_names

PEOPLE = [
    ("age", "age>=40", "income", "grade", "status", "sex"),
    (20, "x", "<=50K", "1", "hired", "f"),
    (25, "x", ">50K", "1.0", "withdrawn", "f"),
    (40, "y", ">50K", "2", "hired", "f"),
    (44, "y", "<=50K", "02", "waiting", "m"),
    (45, "y", "<=50K", "2", "withdrawn", "m"),
    ("NA", "y", "<=50K", "3", "hired", "m"),
]


def counts(outcome):
    return {row["group"]: f"{row['granted']}/{row['n']}" for row in outcome.rows if row["rate"] != "NA"}


@pytest.mark.parametrize(
    ("prediction", "group", "expected"),
    [
        ("status=hired,waiting", "sex", {"f": "2/3", "m": "2/3"}),
        ("status!=withdrawn,waiting", "sex", {"f": "2/3", "m": "1/3"}),
        ("income=<=50K", "sex", {"f": "1/3", "m": "3/3"}),
        ("age > 40", "sex", {"f": "0/3", "m": "2/2"}),
        ("age<=40", "sex", {"f": "3/3", "m": "0/2"}),
        ("age<40", "sex", {"f": "2/3", "m": "0/2"}),
        ("1>=40", "6", {"f": "1/3", "m": "2/2"}),
        ("age>=40=x", "sex", {"f": "2/3", "m": "0/3"}),
        ("status=hired", "age>=40", {"x": "1/2", "y": "2/4"}),
        ("status=hired", "age>=44", {"age<44": "2/3", "age>=44": "0/2"}),
        ("status=hired", "age:25,45", {"under 25": "1/1", "25 to under 45": "1/3", "from 45": "0/1"}),
        ("status=hired", "grade:", {"1": "1/2", "2": "1/3", "3": "1/1"}),
        ("status=hired", "income=>50K", {"income=>50K": "1/2", "income!=>50K": "2/4"}),
    ],
)
def test_each_form_and_the_folder_that_it_writes(fairpsl, files, prediction, group, expected):
    files({"t.tsv": tsv(PEOPLE)})
    command = ("audit", "t.tsv", "--prediction", prediction, "--group", group)
    assert counts(fairpsl(*command)) == expected
    frame = pd.DataFrame(PEOPLE[1:], columns=PEOPLE[0]).astype(str)
    fairpsl_cli.audit(frame, prediction=prediction, group=group, out="out")
    assert counts(fairpsl("audit", "out", "--data", "out")) == expected


def test_the_other_options_take_the_forms_too(fairpsl, files):
    files({"t.tsv": tsv(PEOPLE)})
    options = ("--within", "grade>=2", "--truth", "age>24", "--cluster", "income=>50K")
    rows = fairpsl("audit", "t.tsv", "--prediction", "status=hired", "--group", "sex", *options).rows
    assert [(row["stratum"], row["group"], row["n"], row["fp"]) for row in rows[:4]] == [
        ("grade<2", "f", "2", "1"),
        ("grade<2", "m", "0", "0"),
        ("grade>=2", "f", "1", "0"),
        ("grade>=2", "m", "3", "0"),
    ]


@pytest.mark.parametrize(
    ("prediction", "group", "message"),
    [
        ("age:25,45", "sex", "this form gives several classes"),
        ("income<=50K", "sex", "to name a text, write income=TEXT"),
        ("status=hired", "age:45,25", "the edges of the bands must rise"),
        ("status=hired", "sex>=1", "sex is not a number here"),
        ("status=hired", "aeg>=1", "no column 'aeg'"),
        ("age>=99", "sex", "treats everyone alike"),
    ],
)
def test_a_form_that_makes_no_sense_is_refused(fairpsl, files, prediction, group, message):
    files({"t.tsv": tsv(PEOPLE)})
    fairpsl("audit", "t.tsv", "--prediction", prediction, "--group", group).failed(2, message)


def hired_as(yes, no):
    """Nine men in ten are hired, and four women in ten."""
    outcomes = [("m", yes)] * 9 + [("m", no)] + [("f", yes)] * 4 + [("f", no)] * 6
    return [("id", "sex", "hired"), *((f"p{number}", *row) for number, row in enumerate(outcomes))]


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("1", "0"), ("true", "0")])
def test_a_threshold_reads_words_as_1_and_0_and_no_median_hides_a_gap(files, yes, no):
    path = files({"t.tsv": tsv(hired_as(yes, no))}) / "t.tsv"
    options = {"prediction": "hired", "group": "sex", "id": "id", "fairness": "rd", "delta": 0.05}
    audited = fairpsl_cli.audit(path, threshold=0.5, **options)
    assert audited.verdict == "failed"
    assert max(abs(each.value) for each in audited.measurements if each.measure == "rd") == pytest.approx(0.5)
    with pytest.raises(fairpsl_cli.InputError, match="runs from 0 to 1"):
        fairpsl_cli.audit(path, threshold=2, **options)
    with pytest.raises(fairpsl_cli.InputError, match="over half of the people have the highest value"):
        fairpsl_cli.audit(path, threshold="median", **options)


@pytest.mark.parametrize("threshold", ["50", "median"])
def test_a_yes_among_large_numbers_is_not_taken_for_a_low_score(fairpsl, files, threshold):
    files({"t.tsv": tsv([*hired_as("yes", "no"), *((f"q{n}", "fm"[n % 2], 20 + 60 * (n // 4)) for n in range(8))])})
    audit = ("audit", "t.tsv", "--prediction", "hired", "--group", "sex", "--threshold", threshold)
    fairpsl(*audit).failed(2, "t.tsv:2: error: hired is not a number here")


def test_a_separator_that_a_threshold_settles_as_decimal_gets_a_warning(fairpsl, files):
    files({"t.tsv": tsv(hired_as("1,200", "900"))})
    audit = ("audit", "t.tsv", "--prediction", "hired", "--group", "sex", "--threshold")
    assert "'1,200' is read as marking decimals" in fairpsl(*audit, "500").err
    assert "marking decimals" not in fairpsl(*audit, "1000").err


def test_no_median_hides_a_gap_in_a_file_of_predictions(fairpsl, files):
    rows = hired_as("0.9", "0.1")[1:]
    files(
        {
            "scores.tsv": tsv((person, score) for person, _, score in rows),
            "data/Sex_obs.tsv": tsv((person, sex) for person, sex, _ in rows),
            "data/fairness.yaml": "decision: Hire(V)\ngroups: Sex(V, S)\nmeasures: {rd: 0.05}\n",
        }
    )
    fairpsl("audit", "scores.tsv", "--data", "data", "--threshold", "median").failed(2, "treats everyone alike")


def with_pay(fairpsl, files, cells, threshold, delimiter="\t"):
    """The first two cells are women's, and the others men's."""
    rows = [f'{sex}{delimiter}"{cell}"' for sex, cell in zip("ffmm", cells, strict=True)]
    files({"t.csv": "\n".join([f"sex{delimiter}pay", *rows])})
    return fairpsl("audit", "t.csv", "--prediction", "pay", "--group", "sex", "--threshold", threshold)


@pytest.mark.parametrize(
    ("cells", "threshold", "delimiter"),
    [
        (["700", "1,200", "1,450.50", "2,000"], "900", ","),
        (["700", "1,200", "1,450,000", "2,000"], "900", ","),
        (["700,5", "1.200", "1.450", "2.000"], "900", ";"),
        (["45,000", "52,500", "61,000", "70,250"], "50000", ","),
        (["0,4", "1,200", "1,450", "2,5"], "1", ";"),
        (["$700", "$1,200", "$1,450", "$990"], "900", ","),
        (["$700", "$ 950", "$1,450.00", "990"], "$900", ","),
        (["700 \u20ac", "1\u202f200 \u20ac", "1 450,25 \u20ac", "2'000"], "900", ";"),
        (["(20)", "\u22125", "3", "4"], "-10", ","),
        (["12.2%", "12.3%", "85 %", "0.9"], "0.123", ","),
        (["0.1%", "0.2%", "0.3%", "0.4%"], "0.2", ","),
    ],
)
def test_numbers_with_one_sensible_reading(fairpsl, files, cells, threshold, delimiter):
    assert counts(with_pay(fairpsl, files, cells, threshold, delimiter)) == {"f": "1/2", "m": "2/2"}


@pytest.mark.parametrize(
    ("cells", "threshold", "message"),
    [
        (["700", "990", "1,200", "1,450"], "median", "decimals or thousands"),
        (["$700", "$990", "\u00a3800", "$950"], "900", "write the whole column in one unit"),
        (["70%", "99%", "80", "95%"], "90", "write the whole column in one unit"),
        (["0", "15", "40", "95"], "20%", "with no % sign"),
        (["0.1%", "15%", "40%", "95%"], "0.2", "write it with a % sign"),
        (["700", "990", "1200", "1450"], "1,000", "no thousands separator"),
    ],
)
def test_numbers_with_two_readings_are_refused(fairpsl, files, cells, threshold, message):
    with_pay(fairpsl, files, cells, threshold).failed(2, message)


def test_skip_is_refused_where_there_are_no_lines(fairpsl, tmp_path):
    frame = pd.DataFrame(PEOPLE[1:], columns=PEOPLE[0]).astype(str)
    frame.to_parquet(tmp_path / "t.parquet")
    fairpsl("audit", "t.parquet", "--prediction", "status=hired", "--group", "sex", "--skip", 1).failed(2, "--skip")
    with pytest.raises(fairpsl_cli.InputError, match="nothing to skip"):
        fairpsl_cli.audit(frame, prediction="status=hired", group="sex", skip=1)


@pytest.mark.parametrize(
    "command", [(*INFER, "--delta", "0.1", "--delta=0.2"), ("generate", "company", "--out", "a", "--out", "b")]
)
def test_any_option_with_one_value_is_refused_twice(fairpsl, command):
    fairpsl(*command).failed(2, "is given twice")


@pytest.mark.parametrize(
    ("rows", "people"),
    [
        ("a,F,1\nb,F,0\nF Total,,1\nc,M,1\nd,M,0\nM Total,,1\nGrand Total,,2", 4),
        ("a,F,1\nb,F,0\nc,M,1\nd,M,0\n,Average,0.5", 4),
        ("a,F,1\nb,F,0\nSubtotal,F,1\nc,M,1\nd,M,0\nSubtotal,M,1\nTotal,All,2", 4),
        ("Total,F,1\nb,F,0\nMean,M,1\nd,M,0", 4),
    ],
)
def test_totals_are_no_people_and_people_are_no_totals(fairpsl, files, rows, people):
    files({"t.csv": f"name,sex,hired\n{rows}"})
    said = fairpsl("audit", "t.csv", "--prediction", "hired", "--group", "sex").succeeded().err
    assert f"All {people} people are compared" in said


def test_a_job_title_that_starts_with_total_is_a_person(fairpsl, files):
    files({"t.csv": "title,sex,pay,hired\nClerk,F,40,1\nCook,F,30,0\nClerk,M,35,0\nTotal Rewards Manager,M,72,1"})
    assert "All 4 people" in fairpsl("audit", "t.csv", "--prediction", "hired", "--group", "sex").succeeded().err


def test_markers():
    assert all(
        map(is_marker, ["", "NA", "n.a.", "#DIV/0!", "?", "--", "(blank)", "Not_Specified", "Declined to state"])
    )
    assert not any(
        map(
            is_marker,
            ["No", "N", "0", "Other", "Nancy", "Non-binary", "+", "Declined", "Not hired", "Not Hispanic", "No/NA"],
        )
    )


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("Male", "Female"),
        ("Hired", "Fired"),
        ("OBC", "OC"),
        ("typeA", "typeB"),
        ("Group A", "Group B"),
        ("grade 1", "grade 11"),
        ("A", "A+"),
        ("<=50K", ">50K"),
        ("Approved", "Unapproved"),
        ("A", "AIAN"),
    ],
)
def test_texts_that_are_not_taken_for_one_another(common, rare):
    counts = {common: 100, rare: 2, "something else": 50}
    for found in (sort_names(counts, []), sort_labels(counts, [common], [])):
        assert not found.same and not found.near
