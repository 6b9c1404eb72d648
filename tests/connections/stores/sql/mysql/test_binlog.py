import random
import struct
from contextlib import closing

import polars as pl
import pytest

from connections.catalogue import Column, selection
from connections.opening import access_policy
from connections.stores.cdc.changes import Operation, SchemaChanged
from connections.stores.loading import Follow
from connections.stores.reading import TableScan
from connections.stores.sql.mysql.feed import MysqlFeed
from connections.stores.sql.mysql.session import MysqlSession
from connections.stores.sql.mysql.statements import effect_of
from connections.stores.sql.mysql.store import MysqlStore
from connections.stores.sql.mysql.values import JSON, BinlogField, texts
from governance.errors import Refusal
from masking.columns import ColumnKind
from tests.support.servers import PASSWORD

EVERYTHING = selection([])
RNG = random.Random(1)
FLOATS = [f"{RNG.uniform(-9, 9):.{RNG.randint(0, 17)}f}e{power}" for power in range(-25, 26) for _ in range(3)]
MOMENTS = ["'0000-00-00 00:00:00'", "'1970-01-01 06:00:01.000001'", "'2038-01-19 03:14:07.987654'"]
TIMES = ["'-838:59:59'", "'-00:00:00.000001'", "'-00:00:01.5'", "'-12:34:56.789012'", "'100:00:00.099999'", "0"]
TEXTS = ["''", "'NULL'", "' a  '", r"'\0\Z\\0\'\n\t\r Zoë €'"]
SAMPLES = {
    **{
        f"{size}int{sign}": ["0", "1", "-1", "-99999999999999999999", "99999999999999999999"]
        for size in ("tiny", "small", "medium", "", "big")
        for sign in ("", " unsigned", "(9) zerofill")
    },
    **{
        f"decimal{size}": ["0", "-0.5", "0.000000001", "1000000000", "-12345678901234567890.12345678901234567891", "7"]
        for size in ("(65,30)", "(18,9)", "(4,4)", "(10,0)", "(10,2)", "(7,3) zerofill")
    },
    **dict.fromkeys(
        ["float", "float(12,3)", "double(30,4)", "double zerofill"], ("0", "-0e0", "-1e-60", "0.1", *FLOATS)
    ),
    "double": [
        "0",
        "-0e0",
        "'-0'",
        "1e15",
        "1e14",
        "123456789012345.6",
        "1234567890123456.5",
        "5e-324",
        "1.7e308",
        *FLOATS,
    ],
    **{f"bit({bits})": ["0", "1", "2561", "18446744073709551615"] for bits in (1, 8, 12, 64)},
    "year": ["0", "1901", "2155"],
    "date": ["'0000-00-00'", "'2024-00-00'", "'2023-02-31'", "'0001-01-01'", "'9999-12-31'"],
    **{f"datetime({digits})": [*MOMENTS, "'9999-12-31 23:59:59.999999'", "'2020-00-00'"] for digits in range(7)},
    **{f"timestamp({digits}) NULL": MOMENTS for digits in range(7)},
    **{f"time({digits})": TIMES for digits in range(7)},
    "enum('2', '1', 'it''s', 'a\\nb', '🙂')": ["1", "2", "3", "4", "5", "'other'"],
    "enum('é', 'ü') CHARSET latin1": ["1", "2"],
    f"enum({', '.join(repr(f'v{n}') for n in range(300))})": ["1", "300"],
    f"set({', '.join(repr(f'v{n}') for n in range(40))})": ["''", "'v0,v39'", "'v8'"],
    **dict.fromkeys(["char(20)", "char(255)", "varchar(20)", "varchar(300)", "tinytext", "longtext"], (*TEXTS, "'🙂'")),
    **{
        f"{kind}(20) CHARSET {name}": [*TEXTS, "'Жук'"]
        for kind in ("char", "varchar")
        for name in ("latin1", "cp1251", "ascii", "utf8mb3", "ucs2", "utf16", "utf16le", "utf32")
    },
    "text CHARSET latin1": [f"x'{bytes(range(256)).hex()}'"],
    **dict.fromkeys(["binary(4)", "varbinary(4)", "blob", "mediumblob"], ("''", "x'00ff2000'", "x'20'", "x'0020'")),
    "json": ['\'[1,  {"a": "é"}]\''],
    "geometry": ["POINT(1, 2)", "ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326)"],
    "uuid": [
        f"'{one}'" for one in ("123e4567-e89b-12d3-a456-426614174000", "018f3a2b-0000-7000-8000-0000000000a0", "0" * 32)
    ],
    "inet4": ["'10.0.0.0'", "'255.1.2.3'"],
    "inet6": [
        f"'{one}'"
        for one in [
            "::",
            "::1",
            "1::",
            "::1.2.3.4",
            "::ffff:0.0.0.0",
            "1:0:2:3:4:5:6:7",
            "10:0:0:1:0:0:0:a0",
            "1:0:0:2:3:0:0:4",
            "1:2:3:4:5:6:7:8",
        ]
    ],
}


class Log:
    """A source's binary log, from now on."""

    def __init__(self, source):
        self.source, self.store = source, MysqlStore(source.url, PASSWORD, access_policy())
        self.feed = self.store.feed(Follow(), "")
        self.since, self.catalogue = self.now()

    def now(self):
        with self.feed.snapshot(EVERYTHING, is_first=False) as snapshot:
            return snapshot.position, snapshot.reader.catalogue

    def after(self, *scripts):
        for script in scripts:
            self.source.run(script)
        since, (self.since, _) = self.since, self.now()
        keys = {table.name: table.primary_key for table in self.catalogue.tables}
        with self.feed.listen(self.catalogue, keys, since, self.since) as listener:
            chunks = [listener.take()]
            while chunks[-1].position != self.since:
                chunks.append(listener.take())
        return [changes for chunk in chunks for changes in chunk.changes]

    def tables_changed_by(self, *scripts):
        with pytest.raises(SchemaChanged) as changed:
            self.after(*scripts)
        return changed.value.tables


@pytest.fixture
def log(mariadb):
    return Log(
        mariadb.database("""CREATE TABLE a (n int PRIMARY KEY, word text); CREATE TABLE b (n int);
        CREATE TABLE c (n int) ENGINE=MyISAM; INSERT INTO a VALUES (1, 'x')""")
    )


@pytest.mark.parametrize("is_compressed", [False, True])
def test_every_type_comes_out_of_the_log_as_the_reader_gives_it(mariadb, is_compressed):
    columns = ", ".join(f"c{number} {spelling}" for number, spelling in enumerate(SAMPLES))
    log = Log(
        mariadb.database(f"""CREATE TABLE t (id int PRIMARY KEY, twice int AS (2 * id) VIRTUAL, {columns},
        thrice int AS (3 * id) STORED, hidden int INVISIBLE DEFAULT 4, long_key text UNIQUE)""")
    )
    rows = (
        f"({row}, {', '.join(some[row] if row < len(some) else 'NULL' for some in SAMPLES.values())})"
        for row in range(max(map(len, SAMPLES.values())))
    )
    names = ", ".join(f"c{number}" for number in range(len(SAMPLES)))
    mariadb.main.run(f"SET GLOBAL log_bin_compress = {is_compressed}")
    try:
        inserted = log.after(f"""SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30';
            INSERT INTO t (id, {names}) VALUES {", ".join(rows)}""")
        [table] = log.catalogue.tables
        with log.store.read(EVERYTHING) as reader:
            read = pl.concat(reader.read(TableScan(table, table.stored_columns)))
        changed = log.after("UPDATE t SET hidden = 5; TRUNCATE t /* " + "padding " * 50 + "*/")
    finally:
        mariadb.main.run("SET GLOBAL log_bin_compress = 0")

    assert log.feed.assess(log.catalogue, {}).problems == []
    assert changed[-1].operations[-1] == Operation.TRUNCATE
    for logged in (pl.concat(c.after for c in inserted), pl.concat(c.before for c in changed)):
        cells = zip(table.stored_columns, logged, read, strict=True)
        assert [(c.type, *pair) for c, a, b in cells for pair in zip(a, b, strict=True) if pair[0] != pair[1]] == []


def test_mysqls_binary_json_is_spelt_as_the_server_spells_it():
    column, field = Column(name="doc", type="json", kind=ColumnKind.JSON), BinlogField(JSON, -4)
    array = struct.pack("<HHBHBHBH", 3, 24, 4, 1, 12, 13, 11, 16) + "\2é".encode() + struct.pack("<d", 2)
    document = b"\0" + struct.pack("<HHHHBH", 1, 36, 11, 1, 2, 12) + b"a" + array

    assert texts([document, None, b""], field, column, None).to_list() == ['{"a": [true, "é", 2.0]}', None, "null"]


@pytest.mark.parametrize(
    ("script", "tables"),
    [
        ("SET binlog_format = STATEMENT; INSERT INTO b VALUES (1)", "abc"),
        ("SET binlog_row_image = MINIMAL; DELETE FROM a", "a"),
        ("ALTER TABLE a MODIFY word char(1); ALTER TABLE a MODIFY word text", "a"),
        ("RENAME TABLE b TO gone; CREATE TABLE b (n int)", "b"),
        ("XA START 'x'; INSERT INTO b VALUES (1); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'", "b"),
        (
            "BEGIN; DELETE FROM a; SAVEPOINT s; INSERT INTO c VALUES (1); INSERT INTO b VALUES (1); ROLLBACK TO "
            "s; COMMIT",
            "ab",
        ),
    ],
)
def test_what_the_log_does_not_show_as_rows_has_its_tables_copied_again(log, script, tables):
    assert log.tables_changed_by(script) == set(tables)


def test_only_what_was_committed_comes_out(mariadb, log):
    other = mariadb.database("CREATE TABLE a (n int); INSERT INTO a VALUES (1); TRUNCATE a; DROP TABLE a")
    changes = log.after(
        "BEGIN; INSERT INTO b VALUES (1); SAVEPOINT s; INSERT INTO b VALUES (2); ROLLBACK TO s; COMMIT",
        "XA START 'y'; INSERT INTO b VALUES (3); XA END 'y'; XA PREPARE 'y'; XA ROLLBACK 'y'; FLUSH BINARY LOGS",
        "XA START 'z'; INSERT INTO b VALUES (4); XA END 'z'; XA COMMIT 'z' ONE PHASE",
        f"CREATE TEMPORARY TABLE b (n int); TRUNCATE b; CREATE INDEX i ON a (n); DROP DATABASE {other.name}",
    )

    assert [(one.operations, one.after.rows()) for one in changes] == [(["c", "c"], [("1",), ("4",)])]


def test_an_xa_transaction_that_was_prepared_before_the_snapshot_is_not_missed(log):
    with log.source.connect() as session:
        for statement in ("XA START 'w'", "INSERT INTO b VALUES (1)", "XA END 'w'", "XA PREPARE 'w'"):
            session.query(statement)
        log.since, _ = log.now()
        session.query("XA COMMIT 'w'")

    assert "b" in log.tables_changed_by()


@pytest.mark.parametrize(
    ("sql", "default", "tables"),
    [
        ("/* a */ truncate `shop` . `a``b`", "other", {"a`b"}),
        ("TRUNCATE TABLE other.a", "shop", set()),
        ("/*!40000 ALTER TABLE a DISABLE KEYS */", "shop", {"a"}),
        ("ALTER TABLE other.p EXCHANGE PARTITION x WITH TABLE shop.a", "", {"a"}),
        ("CREATE TABLE IF NOT EXISTS n (a int COMMENT 'it\\'s TABLE b' REFERENCES c (d))", "shop", {"n"}),
        ("CREATE DEFINER=`u`@`%` PROCEDURE p() TRUNCATE TABLE a", "shop", set()),
        ("INSERT INTO mysql.rds_heartbeat2 VALUES (1)", "", set()),
        ("DROP DATABASE IF EXISTS shop", "", None),
        ("SET STATEMENT lock_wait_timeout = 1 FOR TRUNCATE a", "shop", {"a"}),
        ("SET STATEMENT max_statement_time=60 FOR INSERT INTO mysql.rds_heartbeat2(id) values (1)", "", set()),
        ("SET STATEMENT max_statement_time=60 FOR INSERT INTO a values (1)", "shop", None),
        ("UPDATE mysql.rds_configuration SET value = 24", "", set()),
        ("UPDATE mysql.db JOIN shop.a SET n = 1", "", None),
        ("SELECT `other`.`f`()", "other", None),
    ],
)
def test_a_statement_names_its_tables(sql, default, tables):
    assert effect_of(sql.encode(), default, "shop", str).tables == tables


def test_a_purged_position_is_named_and_the_distance_is_measured(log):
    since = log.since
    log.source.run("INSERT INTO a VALUES (2, repeat('x', 50000)); FLUSH BINARY LOGS")
    assert 50_000 < log.feed.behind(since) < 52_000

    log.since = "binlog.000000:4"
    with pytest.raises(Refusal, match=r"from binlog\.000000:4: it was purged"):
        log.after()


def test_a_position_that_a_reset_log_does_not_have_is_refused(log):
    log.source.run("INSERT INTO a VALUES (2, repeat('x', 5000))")
    file, offset = log.since.split(":")
    for log.since in (f"{file}:{int(offset) + 7}", f"{file}:{int(offset) + 10**6}"):
        with pytest.raises(Refusal, match="purged, reset or damaged"):
            log.after()


def test_a_snapshot_is_never_behind_a_log_that_has_just_begun(log):
    log.source.run("FLUSH BINARY LOGS")
    with log.feed.listen(log.catalogue, dict.fromkeys("abc", ()), log.since) as listener:
        log.since = listener.take().position

    assert log.after() == []


def test_a_connection_that_is_lost_as_it_starts_is_worth_another_try(mariadb):
    driver = mariadb.main.connect()
    mariadb.main.run(f"KILL {driver.thread_id()}")

    with pytest.raises(Refusal) as refused:
        MysqlSession(lambda: driver)
    assert refused.value.is_transient


def test_a_snapshot_can_be_pinned_by_locks_as_mysql_needs(log):
    session = log.store.connect(as_target=False)
    MysqlFeed(lambda: log.store.connect(as_target=False))._snapshot_under_lock(session, EVERYTHING)
    log.source.run("INSERT INTO b VALUES (1)")

    assert (":".join(map(str, session.binlog_position)), session.value("SELECT count(*) FROM b")) == (log.since, 0)
    session.close()


def test_a_log_that_is_kept_too_briefly_is_named(log, mariadb, request):
    def said():
        findings = log.feed.assess(log.catalogue, {})
        return [[text for text in texts if "binary log" in text] for texts in (findings.problems, findings.warnings)]

    undo = "DROP TABLE IF EXISTS rds_configuration; SET GLOBAL binlog_expire_logs_seconds = 0"
    request.addfinalizer(lambda: mariadb.main.run(undo))
    mariadb.main.run("SET GLOBAL binlog_expire_logs_seconds = 3600")
    assert "SET GLOBAL binlog_expire_logs_seconds" in said()[1][0]
    mariadb.main.run("CREATE TABLE rds_configuration (name text, value text) SELECT 'binlog retention hours' name")
    assert "CALL mysql.rds_set_configuration" in said()[0][0]
    mariadb.main.run("UPDATE rds_configuration SET value = '72'")
    assert said() == [[], []]


@pytest.mark.parametrize(("spelling", "code", "text"), [("double", "<d", "-0"), ("float", "<f", "0")])
def test_a_negative_zero_comes_out_of_the_log_as_mysqls_reader_gives_it(spelling, code, text):
    cell = struct.pack(code, -0.0)
    column = Column(name="n", type=spelling, kind=ColumnKind.FLOAT)
    assert texts([cell], BinlogField(4, len(cell)), column, None).to_list() == [text]


def test_mysql_is_asked_for_every_digit_of_a_float(mariadb):
    """Its plain cast cuts the 17th off. MariaDB's does not, and it has no cast to JSON."""
    with closing(MysqlStore(mariadb.main.url, PASSWORD, access_policy()).connect(as_target=False)) as session:
        columns = [Column(name="n", type=one, kind=ColumnKind.FLOAT) for one in ("float", "double", "double(9,2)")]
        assert not any("JSON" in session.selected(column) for column in columns)
        session.is_mariadb = False
        assert ["AS JSON" in session.selected(column) for column in columns] == [True, True, False]
