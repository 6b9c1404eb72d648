import sqlite3

import pytest

from connections.catalogue import selection
from connections.opening import read_source
from connections.stores.reading import TableScan
from governance.errors import Refusal
from tests.support.dumps import dump_of, restore_sqlite
from tests.support.sqlite import SqliteFile
from tests.support.world import kept

SHOP = """
PRAGMA user_version = 41;
CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT UNIQUE ON CONFLICT IGNORE,
    loud TEXT GENERATED ALWAYS AS (upper(email)) STORED, CHECK (id > 0));
CREATE TABLE visit (person INT REFERENCES PERSON ON DELETE CASCADE, "a:b %s" TEXT, PRIMARY KEY (person, "a:b %s"))
    WITHOUT ROWID;
CREATE UNIQUE INDEX folded ON person (lower(email));
CREATE VIEW busy AS SELECT * FROM visits;
CREATE VIEW visits AS SELECT email FROM person JOIN visit ON person = id;
INSERT INTO person (id, email) VALUES (1001, 'ida.quill@northmail.org'), (1002, 'tom.reed@northmail.org');
INSERT INTO visit VALUES (1001, 'x'), (1002, 'y');
CREATE TRIGGER welcome AFTER INSERT ON person BEGIN INSERT INTO visit VALUES (new.id, 'first'); END;
"""
RULES = {"person": {"id": "key", "email": "email"}, "visit": kept("a:b %s")}
DEFINED = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_stat%' ORDER BY 1"


@pytest.fixture
def file(world):
    return lambda script="": SqliteFile(world, script)


def test_the_copy_has_the_whole_schema_and_no_original(world, file):
    search = """CREATE VIRTUAL TABLE finder USING fts5(email, content='person', content_rowid='id');
        INSERT INTO finder (finder) VALUES ('rebuild');
        CREATE VIRTUAL TABLE memo USING fts4(email); INSERT INTO memo (rowid, email) SELECT id, email FROM person;
        CREATE VIRTUAL TABLE blind USING fts5(email, content=''); INSERT INTO blind SELECT email FROM person;
        CREATE TABLE page_content (words); CREATE VIRTUAL TABLE page USING fts5(words, content=page_content); ANALYZE"""
    source, target = file(SHOP + search), file()
    rules = RULES | {"memo": {"rowid": "key", "email": "email"}, "page_content": kept("words")}
    job = world.job(source, target, rules, load="replace")

    for _ in range(2):
        world.succeed(job)

    assert target.rows(DEFINED) == source.rows(DEFINED)
    assert list(target.folder.contents()) == ["data.db"]
    assert b"northmail" not in target.path.read_bytes().lower()
    assert target.rows("PRAGMA integrity_check") == [("ok",)]
    assert target.rows("PRAGMA user_version") == [(41,)]
    assert len(target.rows("SELECT * FROM busy")) == 2
    assert len(target.rows("SELECT * FROM finder('example') JOIN memo ON memo.rowid = finder.rowid")) == 2
    assert target.column("SELECT seq FROM sqlite_sequence") == target.column("SELECT max(id) FROM person")

    restored = restore_sqlite(dump_of(world, source, rules, "sql.gz")[1], file())
    for query in (DEFINED, "PRAGMA user_version", "SELECT * FROM sqlite_sequence", "SELECT * FROM finder('example')"):
        assert restored.rows(query) == target.rows(query)


@pytest.mark.parametrize("is_dump", [False, True])
def test_values_keep_their_storage_class(world, file, is_dump):
    source, target = file("CREATE TABLE t (n INTEGER PRIMARY KEY, anything, code)"), file()
    values = [None, "", "7", 7, 7.0, 0.1 + 0.2, 5e-324, float("inf"), -(2**63), b"", b"\0\xff", "a\0b", "\\x00", " i"]
    values += [float("-inf"), 1e21, "it's\r\n.quit\n", "\n.quit\ngo\n;\n"]
    with source.connect() as session:
        session.executemany(
            "INSERT INTO t VALUES (?, ?, ?)", [(n, v, ["4711", 4711][n % 2]) for n, v in enumerate(values)]
        )

    rules = {"t": kept("n", "anything", code="key")}

    if is_dump:
        restore_sqlite(dump_of(world, source, rules, "sql")[1], target)
    else:
        world.mask(source, target, rules)

    assert repr(target.column("SELECT anything FROM t ORDER BY n")) == repr(values)
    text, number = target.column("SELECT code FROM t ORDER BY n LIMIT 2")
    assert (type(text), type(number)) == (str, int)
    assert int(text) == number != 4711


def test_what_needs_a_table_that_is_left_out_stays_behind(world, file):
    source, target = file(SHOP), file()

    run = world.mask(source, target, {"visit": kept("a:b %s", person="key")}, tables=["visit"])

    assert target.column("SELECT name FROM sqlite_master") == ["visit"]
    assert "view visits, view busy" in str(run.notes.warnings)
    target.run("PRAGMA foreign_keys = ON; INSERT INTO visit VALUES (1, 'z')")


@pytest.mark.parametrize(
    ("change", "after_load", "said"),
    [
        ("INSERT INTO visit VALUES (5, 'lost')", "", "no parent in person: 1"),
        ("", "DELETE FROM person", "no parent in person: 2"),
        ("", "ATTACH ':memory:' AS other", "may not end the transaction, attach"),
        ("", "PRAGMA writable_schema = ON", "set a pragma"),
        ("CREATE VIEW v AS SELECT 'ida.quill@northmail.org'", "", "view v"),
        ("INSERT INTO visit VALUES (1001, CAST(x'ff' AS TEXT))", "", "not valid in its character set"),
    ],
)
def test_a_failed_run_leaves_no_file(world, file, change, after_load, said):
    target = file()

    assert said in world.failure(file(SHOP + change), target, RULES, after_load=after_load)
    assert target.folder.contents() == {}


def test_a_duplicate_is_an_error_whatever_the_table_says(world, file):
    source, target = file(SHOP), file()
    world.mask(source, target, RULES)
    target.run("DROP TRIGGER welcome; DELETE FROM visit; UPDATE person SET id = id + 10000")

    assert "same value" in world.failure(source, target, RULES, load="append")


def test_replace_refuses_what_depends_on_the_tables(world, file):
    target = file("CREATE TABLE Person (id INTEGER PRIMARY KEY); CREATE TABLE note (p REFERENCES person)")
    target.run("CREATE VIEW mine AS SELECT * FROM person")

    assert "table note, view mine" in world.refusal(file(SHOP), target, RULES, load="replace")


def test_the_source_is_one_snapshot_and_cannot_be_written(world, file):
    source = file(f"PRAGMA journal_mode = WAL; {SHOP}")
    with read_source(world.job(source, file(), RULES).source, selection([])) as reader:
        source.run("DELETE FROM person")
        person = reader.catalogue.tables[0]

        assert sum(map(len, reader.read(TableScan(person, person.stored_columns)))) == 2
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            reader.session.driver.execute("DELETE FROM visit")


def test_wrong_files_are_named(world, file, tmp_path):
    source, text, link, outside = file(SHOP), file(), file(), file()
    text.path.write_text("id,email\n" * 100)
    link.path.symlink_to(source.path)
    outside.path.symlink_to(tmp_path / "elsewhere.db")

    assert "There is no file" in world.refusal(file(), file(), RULES)
    assert "no SQLite database" in world.refusal(text, file(), RULES)
    assert "under another name" in world.refusal(source, link, RULES)
    assert "Create its folder" in world.refusal(source, f"sqlite:///{world.files}/none/x.db", RULES)
    with pytest.raises(Refusal, match="The file must be inside"):
        world.job(source, outside, RULES)
