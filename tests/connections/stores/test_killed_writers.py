"""A writer is killed at each step of publishing, and `settle` leaves all of the copy or none."""

import json
import signal
import subprocess
import sys

import pytest

from connections.opening import access_policy
from connections.stores import store_for
from tests.support.sqlite import SqliteFile

WRITER = """
import json, os, sys
from pathlib import Path
from connections.catalogue import selection
from connections.stores import store_for
from connections.stores.access import AccessPolicy
from connections.stores.loading import Loading
from connections.stores.reading import TableScan
from connections.stores.sql.session import SqlSession

source, target, root, load, fatal = sys.argv[1:]
source, target = (store_for(url)(url, "", AccessPolicy([Path(root)])) for url in (source, target))
with source.read(selection([])) as reader, target.write(reader, Loading(load=load)) as writer:
    for table in reader.catalogue.tables:
        writer.load(table, reader.read(TableScan(table, table.stored_columns)))
    writer.complete()
    print(json.dumps(writer.receipt()), flush=True)
    run = SqlSession.run
    SqlSession.run = lambda self, sql: os.kill(os.getpid(), 9) if fatal in sql else run(self, sql)
    writer.publish()
    os.kill(os.getpid(), 9)
"""
SCRIPT = """CREATE TABLE t (word varchar(9) PRIMARY KEY); INSERT INTO t VALUES ('{0}');
CREATE VIEW v AS SELECT word, '{0}' AS age FROM t;"""
TRIGGER = "CREATE TRIGGER g BEFORE DELETE ON t FOR EACH ROW SET @age = '{0}';"


def kill_and_settle(world, source, target, load, fatal):
    command = [sys.executable, "-c", WRITER, source.url, target.url, world.files, load, fatal]
    killed = subprocess.run(command, capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    store, receipt = store_for(target.url)(target.url, "", access_policy()), json.loads(killed.stdout)
    assert store.settle(receipt) is store.settle(receipt)
    return store.settle(receipt)


@pytest.mark.parametrize(
    ("load", "fatal", "publishes"),
    [
        ("replace", "RENAME", False),
        ("replace", "DROP TRIGGER", True),
        ("replace", "CREATE TRIGGER", True),
        ("append", "COMMIT", False),
        ("append", "RENAME", True),
    ],
)
def test_mariadb(world, mariadb, load, fatal, publishes):
    source = mariadb.database((SCRIPT + TRIGGER).format("new") + "CREATE TABLE more (n int)")
    target = mariadb.target((SCRIPT + TRIGGER).format("old"))
    before = target.dump()

    assert kill_and_settle(world, source, target, load, fatal) is publishes

    if publishes:
        assert set(target.column("SHOW TABLES")) == {"t", "v", "more", "maskgov_journal"}
        assert ("new", "new" if load == "replace" else "old") in target.rows("SELECT * FROM v")
        assert ("'old'" in target.dump()) is (load == "append")
        assert len(target.rows("SHOW TRIGGERS")) == 1
    else:
        assert target.dump() == before


@pytest.mark.parametrize(("old", "fatal"), [("", "COMMIT"), (SCRIPT, "COMMIT"), (SCRIPT, "never")], ids=range(3))
def test_sqlite(world, old, fatal):
    source, target = SqliteFile(world, SCRIPT.format("new")), SqliteFile(world, old.format("old"))
    before = target.folder.contents()

    if kill_and_settle(world, source, target, "replace", fatal):
        assert (fatal, target.rows("SELECT * FROM v")) == ("never", [("new", "new")])
    else:
        assert (fatal, target.folder.contents()) == ("COMMIT", before)
