"""The rows of a read-only query on SQLite or PostgreSQL."""

import os
import re
import sqlite3
import ssl
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, Location, missing_extra
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.sources.catalog import Query
from fairpsl_cli.sources.cells import Cells
from fairpsl_cli.sources.typed import python_cells

_ROWS_AT_ONCE = 20_000
_ADDRESSES = "write sqlite:///people.db or postgresql://user@host:5432/name"
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)

# The names of the columns come as a first batch of one row.
Batches = Generator[Sequence[Sequence[Any]], None, None]


def query_cells(database: Database, query: Query, journal: Journal) -> tuple[Cells, list[int]]:
    """The cells, under a header on line 0, and the columns of whole numbers."""
    if re.fullmatch(r"\$\{\w+\}", query.address.text()):
        query = replace(
            query, address=replace(query.address, value=_expanded(query.address.text(), query.address.location))
        )
    scheme = query.address.text().partition(":")[0].partition("+")[0].lower()
    if scheme not in ("sqlite", "postgresql", "postgres"):
        raise InputError("this is not the address of a database that fairpsl reads", query.address.location, _ADDRESSES)
    with closing(_from_sqlite(query) if scheme == "sqlite" else _from_postgresql(query)) as batches:
        return python_cells(database, batches, query.label, journal, skip=-1)


def _expanded(text: str, place: Location) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"the environment variable {match[1]} is not set", place)
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _from_sqlite(query: Query) -> Batches:
    address = query.address
    path = query.folder / _expanded(address.text(), address.location).partition(":///")[2]
    if not path.is_file():
        raise InputError(f"there is no database file {path}", address.location, _ADDRESSES)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            # Read-only mode alone would let a statement attach, and so create, another file.
            connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            cursor = connection.execute(query.sql.text())
            yield [[column[0] for column in cursor.description or ()]]
            yield from iter(lambda: cursor.fetchmany(_ROWS_AT_ONCE), [])
    except sqlite3.Error as error:
        raise _failed(query, str(error)) from None


def _failed(query: Query, reason: str) -> InputError:
    return InputError(f"the query failed: {reason}", query.sql.location, "give one SELECT; it is run read-only")


def _from_postgresql(query: Query) -> Batches:
    place = query.address.location
    try:
        from pg8000.native import Connection, DatabaseError, Error
    except ImportError:
        raise missing_extra("sql", "reading from PostgreSQL", place) from None

    def reason(error: BaseException) -> str:
        # Saying goodbye to a server that has refused us can fail too, which would hide the refusal.
        while error.__context__ and not isinstance(error, DatabaseError):
            error = error.__context__
        detail = error.args[0] if error.args else error
        return str(detail.get("M") if isinstance(detail, dict) else getattr(error, "strerror", None) or detail)

    settings = _connection_settings(query.address.text(), place)
    try:
        connection = Connection(**settings)
    except (Error, OSError) as error:
        remedy = "check the address; a password may come from PGPASSWORD, or from ${NAME} in the address"
        raise InputError(f"cannot connect to the database: {reason(error)}", place, remedy) from None
    try:
        connection.run("START TRANSACTION READ ONLY")
        # A prepared statement is one statement, so no COMMIT inside it can end the read-only transaction.
        connection.prepare(f"DECLARE found NO SCROLL CURSOR FOR {query.sql.text().strip().rstrip(';')}").run()
        first = connection.run(f"FETCH {_ROWS_AT_ONCE} FROM found")
        yield from ([[column["name"] for column in connection.columns]], first)
        yield from iter(lambda: connection.run(f"FETCH {_ROWS_AT_ONCE} FROM found"), [])
    except (Error, OSError, KeyError) as error:
        raise _failed(query, reason(error)) from None
    finally:
        with suppress(Error, OSError):
            connection.close()


def _connection_settings(address: str, place: Location) -> dict[str, Any]:
    try:
        parts = urlsplit(re.sub(r"\$\{\w+\}", lambda match: quote(_expanded(match[0], place), safe=""), address))
        options = {key: values[-1] for key, values in parse_qs(parts.query).items()}
        port = int(options.get("port") or parts.port or 5432)
    except ValueError:
        raise InputError(
            "this address cannot be read", place, f"{_ADDRESSES}, and escape / ? # in a password"
        ) from None
    user, host = (
        unquote(parts.username or os.environ.get("PGUSER", "postgres")),
        unquote(options.get("host") or parts.hostname or "localhost"),
    )
    mode, tls = options.get("sslmode", "prefer"), None
    if mode.startswith("verify"):
        tls = ssl.create_default_context(cafile=options.get("sslrootcert"))
        tls.check_hostname = mode == "verify-full"
    return {
        "user": user,
        "password": unquote(parts.password or "") or options.get("password") or os.environ.get("PGPASSWORD", ""),
        "database": unquote(parts.path[1:]) or user,
        "ssl_context": tls or {"require": True, "disable": False}.get(mode),
        **({"unix_sock": f"{host}/.s.PGSQL.{port}"} if host.startswith("/") else {"host": host, "port": port}),
    }
