"""The places that a copy can be pulled into. A database's driver is loaded only when a URL needs it."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from governance.errors import Refusal
from maskgov.client.pull.destinations.base import Destination
from maskgov.client.pull.destinations.sqlite import SqliteDatabase

_FORMS = "Write the database as postgresql://HOST/NAME, mysql://HOST/NAME, sqlite:///PATH or a SQLite file's path."
_URL = re.compile(r"(?s)(\w+)(?:\+\w+)?://(.*)")
_CREDENTIALS = re.compile(r"(?i)\b(?:password|dbname|host)\s*=|..:.*@|://")


def database_at(url: str) -> Destination:
    """Return the database. No refusal quotes the URL, which may hold a password."""
    if not (parts := _URL.fullmatch(url)):
        if _CREDENTIALS.search(url):
            raise Refusal(_FORMS)
        return SqliteDatabase(Path(re.sub(r"^(?:sqlite3?|file):", "", url)))
    scheme, rest = parts[1].lower(), parts[2]
    if scheme in ("postgresql", "postgres", "postgis"):
        from maskgov.client.pull.destinations.postgres import PostgresDatabase

        return PostgresDatabase(f"postgresql://{_with_plain_credentials(rest)}")
    if scheme in ("mysql", "mysql2", "mariadb"):
        from maskgov.client.pull.destinations.mysql import MysqlDatabase

        return MysqlDatabase(f"mysql://{_with_plain_credentials(rest)}")
    if scheme in ("sqlite", "sqlite3") and rest.startswith("/"):
        return SqliteDatabase(Path(unquote(rest[1:].partition("?")[0])))
    raise Refusal(_FORMS)


def _with_plain_credentials(rest: str) -> str:
    """Escape the user and the password, so that no part of them is taken for a host or a name, and then shown."""
    credentials, at, place = rest.rpartition("@")
    if "/" in credentials:
        raise Refusal("In the database's URL, write a / in the password as %2F, and an @ after the host as %40.")
    return quote(credentials, safe=":%") + at + place
