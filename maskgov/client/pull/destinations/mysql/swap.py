"""Puts the staged tables in the place of the earlier copy, and creates their views, routines and triggers.

MySQL renames all tables at once, but has no transaction for the rest. So a failure is undone by hand, and the work
runs in a process of its own, which finishes it even if pull is killed.
"""

import json
import os
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pymysql

import maskgov
from governance.errors import Refusal
from maskgov.client.pull.destinations.mysql import marks
from maskgov.client.pull.destinations.mysql.server import RETIRED, Address, Named, Session, quoted
from maskgov.client.pull.destinations.mysql.staging import Staged

SWAP_LOCK = "swap"
_READY = "ready"
_PROGRAM = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import main; main()"


def swap(address: Address, staged: Staged) -> None:
    """Have the other process swap. It gets its orders only once it holds the lock that the next pull waits for."""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, Path(maskgov.__file__).parents[1]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="ascii",
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as process:
        assert process.stdin and process.stdout  # noqa: S101, PT018
        print(json.dumps(address.model_dump()), file=process.stdin, flush=True)
        answer = process.stdout.readline()
        if answer.strip() == _READY:
            print(json.dumps(staged.model_dump()), file=process.stdin, flush=True)
            answer = process.stdout.readline()
    if not answer:
        raise Refusal("The process that puts the tables in place was stopped.")
    if error := json.loads(answer):
        raise pymysql.OperationalError(*error)


def main() -> None:
    """Swap as the standard input says, and answer with the server's error, if any."""
    error = None
    try:
        with closing(Session(Address.model_validate_json(_order()))) as session:
            session.connection.select_db(session.database)
            if not session.lock(SWAP_LOCK):
                return
            _answer(_READY)
            _swap(session, Staged.model_validate_json(_order()))
    except pymysql.Error as failure:
        error = failure.args
    _answer(json.dumps(error))


def _answer(line: str) -> None:
    with suppress(OSError):  # pull was killed
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


def _order() -> str:
    line = sys.stdin.readline()
    if not line.endswith("\n"):  # pull was killed
        sys.exit()
    return line


def _swap(session: Session, staged: Staged) -> None:
    earlier = [table.name for table in session.tables() if not table.is_hidden]
    moves = [(name, f"{RETIRED}{number}") for number, name in enumerate(earlier)]
    moves += [(hidden, name) for name, hidden in staged.tables.items()]
    programs = session.programs()
    recreation = [statement for program in programs for statement in _creating(session, program)]
    _rename(session, moves)
    try:
        session.drop(programs)
        _define(session, staged.definitions)
    except pymysql.Error:
        views = [table for table in session.tables() if table.kind == "VIEW" and not table.is_hidden]
        session.drop(views + session.programs())
        _rename(session, [(new, old) for old, new in reversed(moves)])
        _define(session, recreation)
        raise
    session.drop(session.tables(RETIRED))
    _define(session, staged.renamings)
    marks.settle(session)


def _rename(session: Session, moves: list[tuple[str, str]]) -> None:
    session.run("RENAME TABLE " + ", ".join(f"{quoted(old)} TO {quoted(new)}" for old, new in moves))


def _creating(session: Session, program: Named) -> list[str]:
    shown = session.run(f"SHOW CREATE {program.kind} {quoted(program.name)}")[0]
    return [f"SET sql_mode = '{shown[1]}'", shown[3 if program.kind == "EVENT" else 2]]


def _define(session: Session, statements: list[str]) -> None:
    try:
        for statement in statements:
            session.run(statement)
    finally:
        session.reset()
