"""When two constants differ only in case or form: `Alice` and `alice`, `7` and `7.0`, `838` and `8.38e+02`."""

from fairpsl_cli.core.database import Database
from fairpsl_cli.evidence.doubts import in_plain_characters

# Spreadsheets write larger whole numbers with digits lost, so their form says nothing.
_LARGEST_EXACT = 1e15


def with_folded_names(database: Database, names: str) -> str:
    """For a query with the columns `id` and `name`, a table of `id`, `name` and the name without case or form."""
    is_ascii = "strlen(name) = length(name)"
    # The other names come to Python as one text, joined by NULs.
    [(ids, others)] = database.rows(
        f"SELECT list(id ORDER BY id), string_agg(name, chr(0) ORDER BY id) FROM ({names}) WHERE NOT {is_ascii}"
    )
    # DuckDB has no NFKC.
    normalised = in_plain_characters(others or "").casefold()
    lookup = database.create(
        "SELECT unnest(?::BIGINT[]) AS id, unnest(string_split(?, chr(0))) AS normal", [ids or [], normalised]
    )
    text = "lower(coalesce(normal, name))"
    spaced = f"CASE WHEN contains({text}, ' ') THEN trim(regexp_replace({text}, ' +', ' ', 'g')) ELSE {text} END"
    number = "TRY_CAST(replace(text, ',', '.') AS DOUBLE)"
    # The cases are: a word, which sorts after the digits; a whole number, which keeps every digit however long it is;
    # any other text that is no number of a safe size; and a number in another form.
    return database.create(
        f"""SELECT id, name, CASE
            WHEN text >= ':' THEN text
            WHEN regexp_full_match(text, '\\+?[0-9]+([.,]0*)?')
                THEN regexp_replace(text, '^\\+?0*([0-9]+?)([.,]0*)?$', '\\1')
            WHEN contains(text, '_') OR NOT coalesce(abs({number}) < {_LARGEST_EXACT}, false) THEN text
            ELSE regexp_replace({number}::VARCHAR, '\\.0$', '') END AS folded
        FROM (SELECT id, name, {spaced} AS text FROM ({names}) LEFT JOIN {lookup} USING (id))"""
    )
