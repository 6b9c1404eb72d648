"""Words PostgreSQL's errors from their codes and names. Their own text quotes rows, so it is never kept."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg

from connections.stores.errors import BrokenConstraint
from governance.errors import Refusal, TransientRefusal

_ADVICE = {
    "0A000": "The server does not support that here. after_load may not end the transaction.",
    "22P02": "A value does not fit the type of its column in the target.",
    "2D000": "It may not end the transaction that publishes the copy.",
    "42601": "Correct its syntax.",
    "42703": "It names a column that the target lacks.",
    "42P01": "It names a table that the target lacks.",
    "22001": "A masked value is too long for its column. Choose another technique.",
    "22003": "A masked number is too large for its column. Choose another technique.",
    "22021": "Some text is not valid in the database's encoding.",
    "22P05": "Some text cannot be written in the database's encoding. Use a UTF8 target.",
    "23502": "A column that must have a value got none. Choose a technique other than nullify.",
    "23503": "A masked row has no parent. Give both columns the same technique.",
    "23505": "Two rows have the same value. Choose a one-to-one technique, such as key. If the target "
    "has these rows already, load with upsert.",
    "23514": "A masked row breaks this check or fits no partition. Choose a technique whose results satisfy it.",
    "23P01": "Masked rows overlap where they must not. Give their dates one subject.",
    "25006": "The database is read-only.",
    "2BP01": "Something else in the target depends on it.",
    "40001": "The replica cancelled the read. Turn on hot_standby_feedback there, or run again.",
    "42501": "The user lacks a privilege.",
    "42704": "It needs a role, collation or type that the target lacks.",
    "42710": "The target already has something of that name.",
    "42P07": "The target already has something of that name.",
    "53100": "The server's disk is full.",
    "53200": "The server ran out of memory or of locks. With hundreds of tables, raise max_locks_per_transaction.",
    "55006": "Another session is using it.",
    "55P03": "Another session held a lock for too long. Run again when it has finished.",
}
_TRANSIENT = ("40001", "40P01", "53300", "55006", "55P03")
_LOST = "The connection was lost. Run again when the server is reachable."


class BadText(Refusal):
    """Some text cannot be converted between the database's encoding and UTF-8."""


class UnknownValue(Refusal):
    """A text is none of those that its column's type takes."""


def describe(sqlstate: str | None, doing: str, place: str = "") -> Refusal:
    if not sqlstate or sqlstate.startswith(("08", "57P")):
        return TransientRefusal(f"{doing} failed. {_LOST}")
    try:
        name = re.sub("(?<=[a-z])(?=[A-Z])", " ", psycopg.errors.lookup(sqlstate).__name__).lower()
    except KeyError:
        name = "error"
    advice = _ADVICE.get(sqlstate, "The server's own log has the details.")
    said = f"{doing} failed: {name} ({sqlstate}){place}. {advice}"
    if sqlstate in ("22021", "22P05"):
        return BadText(said)
    if sqlstate == "22P02":
        return UnknownValue(said)
    if sqlstate in _TRANSIENT:
        return TransientRefusal(said)
    return BrokenConstraint(said) if sqlstate.startswith("23") else Refusal(said)


@contextmanager
def explaining(doing: str, columns: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if not error.sqlstate and not isinstance(error, psycopg.OperationalError):
            raise  # our own mistake, which the log will place
        diagnosis = error.diag
        in_context = (
            name
            for name in columns
            if re.search(rf"(?m)^COPY .*?, line \d+, column {re.escape(name)}:", diagnosis.context or "")
        )
        names = {
            "table": diagnosis.table_name,
            "column": diagnosis.column_name or next(in_context, None),
            "constraint": diagnosis.constraint_name,
        }
        raise describe(
            error.sqlstate, doing, "".join(f", {what} {name}" for what, name in names.items() if name)
        ) from None


def is_failed_log_in(said: bytes) -> bool:
    """Tell from what psql or pg_dump printed whether it could not log in."""
    return bool(re.match(rb"\w+: error: (connection to (server at|database)|could not (connect|translate))", said))


def explain_connection_error(said: str, location: str, user: str, database: str) -> Refusal:
    causes: dict[str, str | Refusal] = {
        "no password supplied": f"{location} wants a password for {user}. Enter it on the connection.",
        "authentication failed": f"{location} refused the log-in of {user}. Check the user name and password.",
        'role ".*" (does not exist|is not permitted)': f"{location} has no user {user} who may log in.",
        'database ".*" does not exist|no such database': (
            f"{location} has no database {database}. Create it, or correct the address."
        ),
        "unsupported startup parameter": f"{location} is a connection pooler. Give PostgreSQL's own host and port.",
        "too many connections for": TransientRefusal(
            f"{location} allows {user} or {database} no more connections. Raise that CONNECTION LIMIT, or try later."
        ),
        "permission denied for database": f"{user} lacks the CONNECT privilege on {database}.",
        "start walsender|start WAL sender": f"{user} may not read changes. Run: ALTER ROLE {user} REPLICATION;",
        "pg_hba.conf": f"{location} does not admit {user} from this machine. Add a line to its pg_hba.conf.",
        "resolve host|translate host": f"The host of {location} is not known. Check its spelling.",
        "invalid .* value|bad value": "An option in the address has a value that PostgreSQL does not know.",
        "SSL|certificate": (
            f"TLS with {location} failed: it offers none, or its certificate is not trusted for this name. Name the "
            "server's certificate authority in sslrootcert, or choose an sslmode that checks less, such as require."
        ),
        "too many|slots are reserved": TransientRefusal(f"{location} has no free connection. Try again later."),
        "timeout": TransientRefusal(f"{location} did not answer in time. Check the host, the port and any firewall."),
    }
    for pattern, cause in causes.items():
        if re.search(pattern, said):
            return Refusal(cause) if isinstance(cause, str) else cause
    return TransientRefusal(
        f"Could not connect to {location}. Check the host and port, and that the server is running."
    )
