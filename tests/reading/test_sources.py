"""The same people give the same answer, wherever they are kept."""

import datetime
import json
import sqlite3
import sys
from contextlib import closing

import openpyxl
import pandas as pd
import polars as pl
import pytest
from servers import PASSWORD, running_postgresql

import fairpsl_cli

NAMES = ("id", "score", "band", "joined", "active")
DAY = datetime.date(2026, 1, 31)
ROWS = [(7, 0.2, 1.0, DAY, True), (8, 0.4, 1.0, DAY, True), (9, 0.6, 2.0, DAY, True), (10, 0.8, 2.0, DAY, True)]
ROWS += [(11, 1.0, None, DAY, True), (12, 0.5, 2.0, DAY, False)]
RULES = fairpsl_cli.Rules("1: Grant(V) = Score(V) ^2")
SPEC = {"decision": "Grant(V)", "groups": "Band(V, B)", "measures": {"rd": 0.1}}
CREATE = "CREATE TABLE people (id integer, score numeric, band double precision, joined date, active boolean)"


def manifest(table):
    return {
        "tables": {"people": table},
        "observations": {
            "Score": {"table": "people", "args": ["id"], "value": "score"},
            "Band": {"table": "people", "args": ["id", "band"]},
            "Active": {"table": "people", "args": ["id"], "value": "active", "where": {"joined": "2026-01-31"}},
        },
        "targets": {"Grant(V)": "Active(V)"},
    }


@pytest.fixture(scope="module")
def postgresql():
    """The address of a server of our own, on a socket in a private folder."""
    with running_postgresql() as server:
        server.run(CREATE)
        for row in ROWS:
            server.run("INSERT INTO people VALUES (:a, :b, :c, :d, :e)", **dict(zip("abcde", row, strict=True)))
        yield f"postgresql://auditor:${{SECRET}}@/postgres?host={server.folder}"


@pytest.fixture
def kept(tmp_path, monkeypatch, request):
    """Stores the people in the given way, and returns the table for a manifest."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", PASSWORD)
    frame = pd.DataFrame(ROWS, columns=NAMES)

    def store(way):
        match way:
            case "csv":
                frame.astype({"band": "Int64"}).to_csv("people.csv", index=False)
                return {"file": "people.csv"}
            case "parquet":
                frame.to_parquet("people.parquet")
                return {"file": "people.parquet"}
            case "excel":
                book = openpyxl.Workbook()
                book.active.append(["About this book"])
                sheet = book.create_sheet("Staff")
                for row in [["Staff in 2026"], [], NAMES, *ROWS]:
                    sheet.append(row)
                book.save("people.xlsx")
                return {"file": "people.xlsx", "sheet": "Staff", "skip": 1}
            case "sqlite":
                with closing(sqlite3.connect("people.db")) as connection, connection:
                    connection.execute(CREATE)
                    connection.executemany(
                        "INSERT INTO people VALUES (?, ?, ?, ?, ?)", [(*row[:3], str(DAY), row[4]) for row in ROWS]
                    )
                return {"database": "sqlite:///people.db", "query": "SELECT * FROM people;"}
            case "postgresql":
                return {"database": request.getfixturevalue(way), "query": "SELECT *, 1::int AS one FROM people;"}
        return frame if way == "pandas" else pl.from_pandas(frame)

    return store


@pytest.mark.parametrize("way", ["csv", "parquet", "pandas", "polars", "excel", "sqlite", "postgresql"])
def test_the_same_answer(kept, way):
    result = fairpsl_cli.infer(RULES, manifest(kept(way)), spec=SPEC)
    # The bands' means, 0.3 and 0.7, each move by 0.15. Person 11 has no band, and 12 is not active.
    assert result.values("Grant") == pytest.approx(
        {("7",): 0.35, ("8",): 0.55, ("9",): 0.45, ("10",): 0.65, ("11",): 1}
    )
    assert list(result.frame("groups")["group"]) == ["1", "2", "unknown", "outside"] and not result.warnings
    assert set(result.frame("Grant")["arg1"]) == {str(each) if way == "csv" else each for each in range(7, 12)}


@pytest.mark.parametrize(
    ("way", "change", "message"),
    [
        ("excel", {"sheet": "Staf"}, "has no sheet 'Staf'"),
        ("excel", {"sheet": None}, "with `sheet`: Sheet, Staff"),
        ("excel", {"skip": None}, "people.xlsx:3: error: this row has 5 cells"),
        ("csv", {"sheet": "Staff"}, "is for a workbook"),
        ("sqlite", {"database": "sqlite:///other.db"}, "there is no database file"),
        ("sqlite", {"database": f"mysql://auditor:{PASSWORD}@/staff"}, "not the address of a database"),
        ("sqlite", {"query": "SELECT * FROM staff"}, "no such table: staff"),
        ("sqlite", {"query": "DELETE FROM people RETURNING *"}, "read-only"),
        ("sqlite", {"query": "VACUUM INTO 'copy.db'"}, "read-only"),
        ("sqlite", {"database": f"postgresql://auditor:{PASSWORD}@/staff?host=/no/such/folder"}, "cannot connect"),
        ("sqlite", {"database": "postgresql://auditor:${UNSET_NAME}@/staff"}, "variable that is not set"),
        ("postgresql", {"query": "SELECT * FROM staff"}, 'relation "staff" does not exist'),
        ("postgresql", {"query": "SELECT 1; COMMIT; DELETE FROM people"}, "read-only"),
        ("postgresql", {"query": "SELECT * FROM people FOR UPDATE"}, "in a read-only transaction"),
    ],
)
def test_mistakes_are_located_and_show_no_password(fairpsl, files, kept, tmp_path, way, change, message):
    table = {key: value for key, value in (kept(way) | change).items() if value is not None}
    files({"model.psl": RULES.text, "data.yaml": json.dumps(manifest(table))})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = fairpsl("infer", "model.psl", "--data", "data.yaml")
    outcome.failed(2, message, "people.xlsx:" if "xlsx:" in message else "data.yaml:1:")
    assert PASSWORD not in outcome.err and before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_password_is_in_no_result_and_may_come_from_the_environment(kept, tmp_path, monkeypatch):
    table = kept("postgresql")
    written = table | {"database": table["database"].replace("${SECRET}", PASSWORD)}
    result = fairpsl_cli.infer(RULES, manifest(written), spec=SPEC, out="out")
    assert PASSWORD not in fairpsl_cli.report(result) + (tmp_path / "out/run.json").read_text()
    bare = manifest(table | {"database": table["database"].replace(":${SECRET}", "")})
    for password in (None, "wrong"):
        monkeypatch.setenv("PGPASSWORD", password) if password else monkeypatch.delenv("PGPASSWORD", raising=False)
        with pytest.raises(fairpsl_cli.InputError, match="cannot connect to the database: .*password"):
            fairpsl_cli.infer(RULES, bare)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(fairpsl_cli.infer(RULES, bare).values("Grant")) == 5


def test_a_missing_extra_gives_its_install_command(kept, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(fairpsl_cli.InputError, match=r"pip install '.\[excel\]'"):
        fairpsl_cli.infer(RULES, manifest(kept("excel")))


@pytest.mark.parametrize("rows", [3, 40_000], ids=["one-buffer", "several"])
def test_a_mistake_after_empty_lines_has_its_own_line(fairpsl, files, rows):
    filled = "".join(f"{'p' * 220}{number}\t0.5\n" for number in range(rows))
    project = {"model.psl": "1: Score(V) -> Hire(V)\n", "data/Hire_targets.tsv": "ann\n"}
    files(project | {"data/Score.tsv": f"\n\n{filled}\n\t\nann\t7\n"})
    fairpsl("check", "model.psl", "--data", "data").failed(2, f"Score.tsv:{rows + 5}", "value 7 is outside")
