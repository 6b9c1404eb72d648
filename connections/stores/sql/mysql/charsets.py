"""The character sets of a database's columns."""

import codecs
from typing import NamedTuple

from connections.stores.sql.mysql.connection import MysqlConnection

_COLUMNS = """SELECT table_name, column_name, character_set_name, collation_name FROM information_schema.columns
WHERE table_schema = DATABASE() AND character_set_name IS NOT NULL"""
# Those that Python knows by another name, or where it means something else by this one.
_CODECS = {
    "latin1": "cp1252",
    "latin7": "iso8859-13",
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "macce": "mac-latin2",
    "eucjpms": "euc-jp",
}


class Charset(NamedTuple):
    name: str
    collation: str

    @property
    def code_page(self) -> str:
        if self.name.startswith(("utf", "ucs")):
            return ""
        try:
            return codecs.lookup(_CODECS.get(self.name, self.name)).name
        except LookupError:
            return ""


def read_charsets(session: MysqlConnection) -> dict[tuple[str, str], Charset]:
    return {(table, column): Charset(name, collation) for table, column, name, collation in session.rows(_COLUMNS)}
