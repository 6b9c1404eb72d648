"""What a database's encoding means for its text."""

import codecs

import psycopg
from psycopg import sql

from connections.stores.sql.postgres.server import PostgresSession

_UTF8 = (
    r"^(?:[\x01-\x7f]|[\xc2-\xdf][\x80-\xbf]"
    r"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]"
    r"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2})*$"
)
# The format function writes a value as COPY does, which a cast to text does not for every type.
_UTF8_OR_LATIN1 = sql.SQL(
    "CASE WHEN num_nulls({name}) = 1 THEN NULL WHEN format('%s', {name}) ~ {utf8} THEN format('%s', {name}) "
    "ELSE convert_from(convert(convert_to(format('%s', {name}), 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'SQL_ASCII') END"
)


def _encoding(session: PostgresSession) -> str:
    return session.info.parameter_status("server_encoding") or "UTF8"


def is_unchecked(session: PostgresSession) -> bool:
    """Return whether the database takes any bytes for text."""
    return _encoding(session) == "SQL_ASCII"


def code_page_of(session: PostgresSession) -> str:
    name = _encoding(session)
    if name in ("UTF8", "SQL_ASCII"):
        return ""
    try:
        return codecs.lookup(name.replace("WIN", "cp").replace("KOI8", "koi8_")).name
    except LookupError:
        return ""


def read_leniently(column: str) -> sql.Composable:
    """Return an expression that reads a SQL_ASCII value as UTF-8 if it is that, and otherwise as Latin-1."""
    return _UTF8_OR_LATIN1.format(name=sql.Identifier(column), utf8=_UTF8)


def has_bad_text(session: PostgresSession, rows: sql.Composable, column: str) -> bool:
    query = sql.SQL("SELECT count(convert_to({}::text, 'UTF8')) FROM {}").format(sql.Identifier(column), rows)
    try:
        with session.transaction(force_rollback=True):
            session.execute(query)
    except psycopg.DataError:
        return True
    return False
