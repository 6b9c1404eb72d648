"""The source's schema as statements, one object at a time, from pg_dump."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from connections.stores.sql.address import LOCK_WAIT_SECONDS
from connections.stores.sql.postgres.catalogue.objects import Node
from connections.stores.sql.postgres.catalogue.survey import Survey
from connections.stores.sql.postgres.errors import is_failed_log_in
from connections.stores.sql.postgres.server import PostgresServer
from governance.errors import Refusal

_HEADING = re.compile(
    r"^--\n-- TOC entry (?P<id>\d+) \(class (?P<catalogue>\d+) OID (?P<oid>\d+)\)\n"
    r"(?:-- Dependencies:(?P<needs>[ \d]*)\n)?"
    r"-- Name: (?P<name>.*); Type: (?P<kind>[A-Z ]+); Schema: (?P<schema>.*); Owner: .*\n(?:-- .+\n)*--\n",
    re.MULTILINE,
)
# Event triggers would fire on the target's own DDL, and user mappings hold passwords.
_NEVER_COPIED = {"EVENT TRIGGER", "USER MAPPING"}


@dataclass(frozen=True)
class DumpEntry:
    id: int
    node: Node
    needs: frozenset[int]
    kind: str
    name: str
    schema: str
    sql: str
    after_rows: bool

    @property
    def needs_its_owner(self) -> bool:
        """Only the owner may comment on an extension or on `public`, and that is often not the user who loads."""
        return self.kind == "COMMENT" and self.name.startswith(("EXTENSION ", "SCHEMA public"))

    def __str__(self) -> str:
        return f"{self.kind.lower()} {self.name if self.schema == '-' else f'{self.schema}.{self.name}'}"


@dataclass(frozen=True)
class SchemaDump:
    entries: list[DumpEntry]
    archive: bytes
    """It is pg_dump's own file, and so also has what the entries leave out."""


def dump_schema(server: PostgresServer, programs: Path, snapshot: str, survey: Survey) -> SchemaDump:
    omitted = ["--no-privileges", "--no-publications", "--no-subscriptions", "--no-security-labels"]
    omitted += [
        f"--exclude-table={_literal_pattern(member.schema)}.{_literal_pattern(member.name)}"
        for relation in survey.left_out
        for member in relation.members
    ]
    shared = [f"--snapshot={snapshot}", f"--lock-wait-timeout={LOCK_WAIT_SECONDS}s", f"--dbname={server.conninfo}"]
    # Only the archive format records what each object depends on.
    archive = _run(
        [
            programs / "pg_dump",
            "--schema-only",
            "--format=custom",
            "--encoding=UTF8",
            "--no-password",
            *omitted,
            *shared,
        ],
        server,
    )
    entries = []
    for section in ("pre-data", "post-data"):
        command: list[str | Path] = [
            programs / "pg_restore",
            "--verbose",
            "--no-owner",
            "--no-tablespaces",
            "--file=-",
            f"--section={section}",
        ]
        entries += _split(_run(command, server, archive).decode(), after_rows=section == "post-data")
    unwanted = {entry.id for entry in entries if entry.node in survey.excluded or entry.kind in _NEVER_COPIED}
    return SchemaDump(without(entries, unwanted), archive)


def without(entries: list[DumpEntry], ids: set[int]) -> list[DumpEntry]:
    """Leave out these entries, and also their comments and settings, which have no OID of their own."""
    return [entry for entry in entries if entry.id not in ids and (entry.node[1] or not entry.needs & ids)]


def _split(script: str, *, after_rows: bool) -> list[DumpEntry]:
    script = script[: script.rindex("-- Completed on ")]
    headings = list(_HEADING.finditer(script))
    if len(headings) != script.count("\n--\n-- TOC entry "):
        raise Refusal(
            "This pg_restore writes a format that maskgov does not know. Set MASKGOV_PG_BIN to another version."
        )
    ends = [heading.start() for heading in headings[1:]] + [len(script)]
    return [
        DumpEntry(
            id=int(heading["id"]),
            node=(int(heading["catalogue"]), int(heading["oid"])),
            needs=frozenset(map(int, (heading["needs"] or "").split())),
            kind=heading["kind"],
            name=heading["name"],
            schema=heading["schema"],
            sql=script[heading.end() : end],
            after_rows=after_rows,
        )
        for heading, end in zip(headings, ends, strict=False)
    ]


def _literal_pattern(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _run(command: Sequence[str | Path], server: PostgresServer, given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, env=server.environment, capture_output=True, check=False)
    if done.returncode:
        if is_failed_log_in(done.stderr):
            raise server.explain_log_in(done.stderr.decode(errors="replace"))
        causes = {b"permission denied": "a privilege is missing", b"timeout": "a table stayed locked"}
        cause = next(
            (cause for said, cause in causes.items() if said in done.stderr), f"it ended with status {done.returncode}"
        )
        raise Refusal(
            f"{Path(command[0]).name} could not read the schema: {cause}. "
            f"Run pg_dump --schema-only as {server.user} to see more."
        )
    return done.stdout
