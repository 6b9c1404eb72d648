"""Checks that a source logs every change that a stream needs, and words the SQL that is missing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from connections.catalogue import Catalogue, Column
from connections.stores.cdc.changes import Keys
from connections.stores.findings import Findings
from connections.stores.sql.mysql.change_buffer import FollowedTables
from connections.stores.sql.mysql.references import read_references
from connections.stores.sql.mysql.session import MysqlSession
from connections.stores.sql.mysql.values import TYPES, Decoding, by_table
from connections.stores.sql.types import base_of
from governance.errors import Refusal, listing
from governance.extras import require_extra

NO_LOG = "The source keeps no binary log. Set log_bin in its configuration, and restart it."
_SETTINGS = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
}
_RDS_RETENTION = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'"
_KEEP_ON_RDS = "CALL mysql.rds_set_configuration('binlog retention hours', 72);"
_LEAST_HOURS = 24
_UTF8 = ("utf8", "utf8mb3", "utf8mb4")
_WIDE = {"ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le", "utf32": "utf-32-be"}
_CHARSETS = """SELECT table_name, column_name, character_set_name FROM information_schema.columns
WHERE table_schema = DATABASE() AND character_set_name <> 'binary'"""
_VERSIONED = (
    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type LIKE 'SYSTEM V%'"
)


def log_status(session: MysqlSession) -> Sequence[Any]:
    """Return the file and offset of the log's end, and the settings binlog_do_db and binlog_ignore_db."""
    version = tuple(int(part) for part in session.version().split()[1].split(".")[:2])
    is_renamed = not session.is_mariadb and version >= (8, 2)
    return tuple(session.rows("SHOW BINARY LOG STATUS" if is_renamed else "SHOW MASTER STATUS")[0])


def _decodings(session: MysqlSession, charsets: set[str]) -> dict[str, Decoding]:
    """Return a decoding for each character set that can be read. The server says what a single byte stands for."""
    found: dict[str, Decoding] = dict.fromkeys(_UTF8)
    found |= {name: partial(bytes.decode, encoding=codec) for name, codec in _WIDE.items()}
    for name, *_, widest in session.rows("SHOW CHARACTER SET") if charsets - found.keys() else ():
        if name in charsets and widest == 1:
            each = (f"CONVERT(CONVERT(x'{byte:02x}' USING {name}) USING utf8mb4)" for byte in range(256))
            found[name] = by_table("".join(text or "?" for text in session.rows(f"SELECT {', '.join(each)}")[0]))
    return found


def read_followed(session: MysqlSession, catalogue: Catalogue, keys: Keys, unreadable: list[str]) -> FollowedTables:
    has_json = any(base_of(column.type) == "json" for table in catalogue.tables for column in table.columns)
    if has_json and not session.is_mariadb:  # MariaDB logs JSON as text
        require_extra("mysql-replication")
    tables = {table.name: table for table in catalogue.tables}
    charsets = [row for row in session.rows(_CHARSETS) if row[0] in tables]
    known = _decodings(session, {charset for *_, charset in charsets})
    decodings: dict[str, dict[str, Decoding]] = {name: {} for name in tables}
    for table, column, charset in charsets:
        decodings[table][column] = known.get(charset)
        unreadable += [f"{table}.{column} ({charset})"] if charset not in known else []
    database = session.fold(session.value("SELECT DATABASE()"))
    copied = [name for name in tables if name in keys]
    return FollowedTables(
        database, tables, frozenset(copied), decodings, read_references(session, copied), session.fold
    )


def _has_unreadable_type(column: Column) -> bool:
    is_old_or_packed = column.type.endswith(("COMPRESSED*/", "mariadb-5.3 */", "binary format */"))
    return is_old_or_packed or column.type == "year(2)" or not TYPES.fullmatch(base_of(column.type))


def unreadable_tables(session: MysqlSession, catalogue: Catalogue) -> set[str]:
    """Return the tables whose rows cannot be read from the log."""
    names = {table.name for table in catalogue.tables}
    charsets = [row for row in session.rows(_CHARSETS) if row[0] in names]
    known = _decodings(session, {charset for *_, charset in charsets})
    found = {table for table, _, charset in charsets if charset not in known}
    found |= {table.name for table in catalogue.tables if any(map(_has_unreadable_type, table.columns))}
    return found | {name for (name,) in session.rows(_VERSIONED) if name in names}


def assess_source(session: MysqlSession, catalogue: Catalogue) -> Findings:
    keys = {table.name: table.row_key_among(table.stored_columns) for table in catalogue.tables}
    findings = Findings(matched_on=keys)
    findings.problems += _server_problems(session, findings.warnings)
    _check_retention(session, findings)
    unreadable = [
        f"{table.name}.{column.name} ({column.type})"
        for table in catalogue.tables
        for column in table.columns
        if _has_unreadable_type(column)
    ]
    followed = read_followed(session, catalogue, findings.matched_on, unreadable)
    engines = session.engines()
    if unreadable:
        findings.problems.append(
            f"The changes of {listing(unreadable)} cannot be read. Give them a plain type and utf8mb4, or leave their "
            "tables out."
        )
    if loose := [name for name in followed.tables if engines.get(name, "InnoDB") != "InnoDB"]:
        statements = " ".join(f"ALTER TABLE {session.table(name)} ENGINE=InnoDB;" for name in loose)
        findings.problems.append(f"No snapshot of {listing(loose)} matches a place in the log. Run: {statements}")
    if versioned := [name for (name,) in session.rows(_VERSIONED) if name in followed.tables]:
        findings.problems.append(f"System-versioned tables cannot be followed. Leave out {listing(versioned)}.")
    if hidden := [f"{one.parent} to {one.child}" for one in followed.references if one.parent not in engines]:
        findings.problems.append(
            f"Cascades from another database, or from a table that the user cannot see, cannot be followed: "
            f"{listing(hidden)}. Grant SELECT, or leave the child out."
        )
    slow = followed.reached(one for one in followed.references if not followed.can_trace(one))
    if slow and not _logs_cascades(session):
        findings.warnings.append(
            f"Cascades are not in the binary log, and those into {listing(sorted(slow))} go by texts or through "
            "tables that are not copied. Whenever one may have acted, these tables are copied again."
        )
    return findings


def _logs_cascades(session: MysqlSession) -> bool:
    """Only MySQL from 9.6 has this setting."""
    return [value for _, value in session.rows("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'")] == ["OFF"]


def _check_retention(session: MysqlSession, findings: Findings) -> None:
    """Amazon RDS has a setting of its own, and without it removes each log as soon as it can."""
    on_rds: Sequence[Any] = ()
    with suppress(Refusal), session.explaining("Asking how long the log is kept"):  # elsewhere there is no such table
        on_rds = session.rows(_RDS_RETENTION)
    if on_rds:
        hours = float(on_rds[0][0] or 0)
        if not hours:
            findings.problems.append(f"Amazon RDS removes the source's binary log within minutes. Run: {_KEEP_ON_RDS}")
        way_out = _KEEP_ON_RDS
    elif session.value("SELECT @@basedir").startswith("/rdsdbbin/"):
        findings.warnings.append(
            "The source's user cannot see how long Amazon RDS keeps the binary log, which by default is minutes. "
            f"Run: {_KEEP_ON_RDS}"
        )
        return
    else:
        expiry = dict(session.rows("SHOW GLOBAL VARIABLES LIKE 'binlog_expire_logs_seconds'"))
        hours = int(expiry.get("binlog_expire_logs_seconds", 0)) / 3600
        way_out = "SET GLOBAL binlog_expire_logs_seconds = 259200;"
    if 0 < hours < _LEAST_HOURS:
        findings.warnings.append(
            f"The source keeps its binary log for less than a day, and a stream cannot outlast that. Run: {way_out}"
        )


def _server_problems(session: MysqlSession, warnings: list[str]) -> Iterator[str]:
    settings = dict(session.rows("SHOW GLOBAL VARIABLES WHERE variable_name RLIKE '^(binlog_|log_|gtid_slave_pos)'"))
    if settings["log_bin"] != "ON":
        yield NO_LOG
    if "binlog_row_metadata" not in settings:
        yield "The source is too old to be followed. That needs MariaDB 10.5 or MySQL 8."
    if wrong := [name for name, wanted in _SETTINGS.items() if settings.get(name, wanted) != wanted]:
        statements = " ".join(f"SET GLOBAL {name} = '{_SETTINGS[name]}';" for name in wrong)
        yield f"The source does not log whole rows. Run, and put in its configuration too: {statements}"
    if settings.get("log_slave_updates") == "OFF" and settings.get("gtid_slave_pos", True):
        yield "The source does not log what it gets as a replica. Set log_slave_updates, or follow the primary."
    needed = ["REPLICATION SLAVE", "BINLOG MONITOR" if session.is_mariadb else "REPLICATION CLIENT"]
    lacking = [(name, "*.*") for name in needed if not session.holds(name, " ON *")]
    database = session.value("SELECT DATABASE()")
    if not session.is_mariadb and not session.holds("LOCK TABLES"):
        lacking.append(("LOCK TABLES", f"{session.quote(database)}.*"))
    if lacking:
        statements = " ".join(f"GRANT {name} ON {where} TO {session.account()};" for name, where in lacking)
        yield f"The source's user may not read its changes. Run: {statements}"
    elif settings["log_bin"] == "ON":
        only, ignored = (session.fold(names).split(",") if names else [] for names in log_status(session)[2:4])
        if session.fold(database) not in only if only else session.fold(database) in ignored:
            yield f"The binary log leaves {database} out. Remove binlog_do_db and binlog_ignore_db, and restart."
        elif only or ignored:
            warnings.append(
                "The binary log leaves some databases out. A TRUNCATE from a session that uses one of those is missed."
            )
