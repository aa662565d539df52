"""Reading a results folder back, with the people reduced to counts."""

import csv
import io
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.fairness.measuring import GRANTED_ABOVE, Measurement
from fairpsl_cli.results.record import read_record
from fairpsl_cli.sources.files import read_bytes, read_text

BINS = 20
_MOVED = 0.001
_MOST_MOVERS = 5

Row = dict[str, str]
GroupKey = tuple[str, str, str]


def _unescaped(cell: str) -> str:
    return re.sub(r"^'(?=\s*[=+@-])", "", cell)


@dataclass
class People:
    """By pattern, stratum and group: histograms of scores, and who gained and lost against the baseline."""

    histograms: dict[GroupKey, dict[str, list[int]]] = field(default_factory=dict)
    changes: dict[GroupKey, dict[str, Any]] = field(default_factory=dict)
    movers: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.record = read_record(folder)

    def table(self, name: str) -> list[Row]:
        if name not in self.record["files"]:
            return []
        text = read_text(self._folder / name, Journal(), limits.TABLE_BYTES).content
        rows = csv.DictReader(io.StringIO(text), delimiter="\t", restval="")
        return [{key: _unescaped(cell) for key, cell in row.items() if key} for row in rows]

    def measurements(self) -> list[Measurement]:
        def typed(cell: str, kind: Any) -> Any:
            if kind is str:
                return cell
            return None if cell == "NA" else cell == "true" if cell in ("true", "false") else float(cell)

        return [
            Measurement(*(typed(row[each.name], each.type) for each in fields(Measurement)))
            for row in self.table("fairness.tsv")
        ]

    def people(self) -> People:
        people, path = People(), self._folder / "members.tsv"
        if path.name not in self.record["files"]:
            return people
        database, content = Database(), read_bytes(path, Journal(), limits.TABLE_BYTES)
        names = content[: content.find(b"\n")].decode(errors="replace").split("\t")
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
        dialect = "auto_detect=false, header=true, delim='\t', quote='\"', escape='\"', hive_partitioning=false"
        reader = f"read_csv({literal(str(database.scratch_file(content)))}, {dialect}, columns={{{columns}}})"
        arguments = ", ".join(name for name in names if re.fullmatch(r"arg\d+", name))
        table = database.read(
            f"""SELECT pattern, coalesce(stratum, '') AS stratum, "group" AS class, [{arguments}] AS who,
            TRY_CAST(score AS DOUBLE) AS score, TRY_CAST(baseline AS DOUBLE) AS baseline FROM {reader}""",
            path,
        )

        def key(row: tuple[Any, ...]) -> GroupKey:
            return _unescaped(row[0]), _unescaped(row[1]), _unescaped(row[2])

        for basis in ("baseline", "score"):
            place = f"least(floor({basis} * {BINS} + 1e-9), {BINS - 1})::INTEGER"
            for row in database.rows(
                f"SELECT pattern, stratum, class, {place}, count(*) FROM {table} WHERE {basis} >= 0 GROUP BY ALL"
            ):
                people.histograms.setdefault(key(row), {}).setdefault(basis, [0] * BINS)[row[3]] += row[4]
        compared = f"FROM (SELECT *, score - baseline AS change FROM {table} WHERE change IS NOT NULL)"
        counts = {
            "gained": f"count_if(change > {_MOVED})",
            "lost": f"count_if(change < -{_MOVED})",
            "same": f"count_if(abs(change) <= {_MOVED})",
            "up": f"count_if(score > {GRANTED_ABOVE} AND baseline <= {GRANTED_ABOVE})",
            "down": f"count_if(score <= {GRANTED_ABOVE} AND baseline > {GRANTED_ABOVE})",
            "mean": "avg(change)",
        }
        for row in database.rows(
            f"SELECT pattern, stratum, class, {', '.join(counts.values())} {compared} GROUP BY ALL"
        ):
            people.changes[key(row)] = dict(zip(counts, row[3:], strict=True))
        for row in database.rows(
            f"""SELECT pattern, stratum, class, who, baseline, score {compared} WHERE abs(change) > {_MOVED}
            QUALIFY row_number() OVER (PARTITION BY pattern, change > 0 ORDER BY abs(change) DESC, who)
                <= {_MOST_MOVERS}
            ORDER BY change DESC, who"""
        ):
            who = ", ".join(map(_unescaped, filter(None, row[3])))
            people.movers.setdefault(key(row)[0], []).append(
                {"who": who, "group": key(row)[2], "before": row[4], "after": row[5]}
            )
        return people
