"""Keeps the mark of a MySQL database as the comment of an empty procedure, which no migration tool looks at.

A procedure cannot change together with the tables. So the next mark is written beforehand, under another name, and
counts from the moment when the staged tables take their real names.
"""

from maskgov.client.pull.destinations.base import Mark
from maskgov.client.pull.destinations.mysql.server import HIDDEN, RETIRED, STAGED, Named, Session

_PRESENT = HIDDEN
_NEXT = f"{HIDDEN}_next"
_LONGEST_SWAP_SECONDS = 600
_PLACE = "SELECT CONCAT_WS('/', @@port, @@datadir, DATABASE())"
_COMMENT = """SELECT routine_comment FROM information_schema.routines
WHERE routine_schema = DATABASE() AND routine_name = %s"""
_TABLES_MADE_BY = """SELECT 1 FROM information_schema.tables
WHERE table_schema = DATABASE() AND UNIX_TIMESTAMP(create_time) <= %s LIMIT 1"""


def present_mark(session: Session) -> Mark | None:
    """Return the mark. Tables that were loaded from a dump, here or elsewhere, are younger than it, and void it."""
    mark = _read(session, _PRESENT)
    return mark if mark and session.run(_TABLES_MADE_BY, mark.tables_made[1]) else None


def write_next_mark(session: Session, mark: Mark) -> None:
    _write(session, _NEXT, mark, _now(session) + _LONGEST_SWAP_SECONDS)


def settle(session: Session) -> None:
    """Make the next mark the present one if its tables are in place, and drop all else that is hidden."""
    mark = _read(session, _NEXT)
    if mark and not session.tables(STAGED):
        _write(session, _PRESENT, mark, min(mark.tables_made[1], _now(session)))
    if mark:
        session.drop([Named("PROCEDURE", _NEXT)])
    session.drop(session.tables(STAGED) + session.tables(RETIRED))


def remove_mark(session: Session) -> None:
    session.drop([Named("PROCEDURE", _PRESENT)])


def _now(session: Session) -> int:
    return int(session.run("SELECT UNIX_TIMESTAMP()")[0][0])


def _read(session: Session, name: str) -> Mark | None:
    rows = session.run(_COMMENT, name)
    return Mark.read(rows[0][0], session.run(_PLACE)[0][0]) if rows else None


def _write(session: Session, name: str, mark: Mark, made_by: int) -> None:
    mark = mark.model_copy(update={"place": session.run(_PLACE)[0][0], "tables_made": (0, made_by)})
    session.drop([Named("PROCEDURE", name)])
    session.run(f"CREATE PROCEDURE {name}() COMMENT %s DO 0", mark.model_dump_json(ensure_ascii=True))
