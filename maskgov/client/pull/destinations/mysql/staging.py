"""Loads a dump's tables under hidden names in the database itself, where any user who may fill it has the rights."""

import re
from collections.abc import Iterator
from typing import BinaryIO
from uuid import uuid4

from pydantic import BaseModel

from maskgov.client.pull.destinations.mysql.server import STAGED, Session, quoted
from maskgov.client.pull.destinations.scripts import unreadable

_NAME = r"`(?:[^`]|``)+`|[\w$]+"
_INSERT = re.compile(rb"INSERT INTO (`(?:[^`]|``)+`|\S+)")
_CREATE = re.compile(rf"CREATE TABLE ({_NAME})")
_CONSTRAINT = re.compile(rf"(?m)^  CONSTRAINT ({_NAME}) ((FOREIGN KEY|CHECK) .*?)(?=,?$)")
_PARENT = re.compile(rf"(FOREIGN KEY .*?\) REFERENCES )({_NAME})")
_CONSTRAINTS = """SELECT constraint_type, constraint_name FROM information_schema.table_constraints
WHERE constraint_schema = DATABASE() AND (constraint_type = 'FOREIGN KEY' OR VERSION() NOT LIKE '%MariaDB%')"""


class Staged(BaseModel):
    """This is what remains to be done once the rows are in."""

    tables: dict[str, str] = {}
    """The hidden name of each table."""
    definitions: list[str] = []
    """The statements that create views, routines and triggers, and set their modes."""
    renamings: list[str] = []
    """The statements that give constraints the names that the earlier copy still has."""


class Stager:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._staged = Staged()
        self._taken = {(kind, name.lower()) for kind, name in session.run(_CONSTRAINTS)}

    def load(self, script: BinaryIO) -> Staged:
        for statement, is_definition in _statements(script):
            if is_definition or (self._staged.tables and statement.startswith(b"SET ")):
                self._staged.definitions.append(statement.decode())
            elif insert := _INSERT.match(statement):
                head = f"INSERT INTO {self._hidden(insert[1].decode())}"
                self._session.run(head.encode() + statement[insert.end() :])
            elif statement.startswith(b"CREATE TABLE "):
                self._create(statement.decode())
            elif statement.startswith(b"SET "):
                self._session.run(statement)
            else:
                raise unreadable()
        self._session.reset()
        return self._staged

    def _hidden(self, written: str) -> str:
        tables = self._staged.tables
        return tables.setdefault(_unquoted(written), f"{STAGED}{len(tables)}")

    def _create(self, statement: str) -> None:
        if not (head := _CREATE.match(statement)):
            raise unreadable()
        body = _CONSTRAINT.sub(lambda found: self._constraint(head[1], found), statement[head.end() :])
        self._session.run(f"CREATE TABLE {self._hidden(head[1])}{body}")

    def _constraint(self, table: str, found: re.Match[str]) -> str:
        """Point a foreign key at the hidden parent. A constraint's name must be unique in the whole database."""
        name, clause, kind = found.groups()
        if (kind, _unquoted(name).lower()) in self._taken:
            name = quoted(f"{STAGED}{uuid4().hex}")
            self._staged.renamings.append(f"ALTER TABLE {table} DROP {kind} {name}, ADD {found[0]}")
        if parent := _PARENT.match(clause):
            clause = parent[1] + self._hidden(parent[2]) + clause[parent.end() :]
        return f"  CONSTRAINT {name} {clause}"


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def _statements(script: BinaryIO) -> Iterator[tuple[bytes, bool]]:
    """Yield each statement, and whether it has a delimiter of its own. In a dump, no value spans lines."""
    ending = b";\n"
    lines: list[bytes] = []
    for line in script:
        if not lines and line.startswith(b"DELIMITER "):
            ending = line.removeprefix(b"DELIMITER ")
        elif line.endswith(ending):
            yield b"".join([*lines, line.removesuffix(ending)]).rstrip(b" "), ending != b";\n"
            lines.clear()
        elif lines or not line.startswith(b"-- "):
            lines.append(line)
    if lines:
        raise unreadable()
