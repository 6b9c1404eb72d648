import re
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from connections.catalogue import selection
from connections.opening import access_policy, open_store, read_source
from connections.stores import store_for
from connections.stores.capabilities import Target
from connections.stores.loading import Loading
from connections.stores.reading import TableScan
from connections.stores.sql.mysql.session import MysqlSession
from governance.errors import Refusal
from tests.support.dumps import dump_of, restore_mariadb
from tests.support.servers import PASSWORD, free_port, wait_for
from tests.support.world import kept

SHOP = """
CREATE TABLE person (id int unsigned AUTO_INCREMENT PRIMARY KEY, email varchar(60) UNIQUE, boss int unsigned,
    loud varchar(60) AS (upper(email)) VIRTUAL, CONSTRAINT own_boss FOREIGN KEY (boss) REFERENCES person (id),
    CONSTRAINT has_at CHECK (email LIKE '%@%')) COMMENT 'one,\\n two';
CREATE TABLE visit (n int PRIMARY KEY, person int unsigned, `a:b %s` text, KEY by_text (`a:b %s`(5)),
    FULLTEXT words (`a:b %s`), FOREIGN KEY (person) REFERENCES person (id) ON DELETE CASCADE);
INSERT INTO person (id, email) VALUES (1001, 'ida.quill@northmail.org'), (1002, 'tom.reed@northmail.org');
UPDATE person SET boss = 2003 - id;
INSERT INTO visit VALUES (1, 1001, 'x'), (2, 1002, 'y');
CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n;
CREATE VIEW visits AS SELECT email, twice(n) n FROM person JOIN visit ON person = id;
CREATE VIEW busy AS SELECT * FROM visits;
CREATE TRIGGER welcome AFTER INSERT ON person FOR EACH ROW BEGIN INSERT INTO visit VALUES (new.id, new.id, 'hi'); END;
"""
RULES = {"person": {"id": "key", "email": "email"}, "visit": kept("n", "a:b %s")}
ODD = {
    "big bigint unsigned": "18446744073709551615",
    "filled int(6) zerofill": "42",
    "exact decimal(40,20)": "12345678901234567890.00000000000000000001",
    "single float": "1.2345678",
    "wide double": "0.30000000000000004",
    "bits bit(12)": "b'101000000001'",
    "flag bit(1)": "1",
    "never date": "'0000-00-00'",
    "moment timestamp(6) NULL": "'2024-03-31 02:30:00.000010'",
    "span time": "'-838:59:59'",
    "yr year": "0",
    "one enum('2', '1', 'it''s', 'blob')": "'1'",
    "several set('a', 'b')": "'a,b'",
    "latin varchar(9) CHARSET latin1": "'Zoë'",
    "word varchar(20)": r"'NULL'",
    "signs text": r"'\0\Z\\0\'\n\t\r\n;\n 🙂'",
    "ip inet6": "'::1'",
    "token uuid": "'123e4567-e89b-12d3-a456-426614174000'",
}
LARGE = {"photo blob": "x'00ff27'", "nothing varbinary(3)": "''", "place point": "POINT(1, 2)", "doc json": "'[1]'"}


def schema_of(database):
    return re.sub(
        r" AUTO_INCREMENT=\d+|DEFINER=\S+",
        "",
        database.dump("--no-data", f"--ignore-table={database.name}.maskgov_journal"),
    )


def test_the_copy_has_the_whole_schema(world, mariadb):
    source, target = mariadb.database(SHOP), mariadb.target()
    job = world.job(source, target, RULES, load="replace")

    for _ in range(2):
        world.succeed(job)
        assert schema_of(target) == schema_of(source)

    assert "northmail" not in target.dump()
    assert "root" not in target.dump()
    assert sorted(target.column("SELECT n FROM busy")) == [2, 4]
    highest = target.value("SELECT max(id) FROM person")
    target.run("INSERT INTO person (email) VALUES ('new@example.org')")
    assert target.value("SELECT n FROM visit WHERE n > 2") > highest


def test_a_dump_gives_what_a_direct_copy_gives(world, mariadb):
    source, direct = mariadb.database(SHOP), mariadb.target()
    source.run("""CREATE TABLE absent (n int PRIMARY KEY);
        ALTER TABLE visit ADD other int, ADD FOREIGN KEY (other) REFERENCES absent (n);
        SET sql_mode = ANSI_QUOTES; CREATE PROCEDURE odd() SELECT ';;', "n" FROM visit""")
    rules = RULES | {"visit": kept("n", "a:b %s", other="nullify")}
    world.mask(source, direct, rules, tables=list(rules))

    _, path = dump_of(world, source.seen_by("root"), rules, "sql.gz", tables=list(rules))

    restored = restore_mariadb(path, mariadb.database())
    assert schema_of(restored) == schema_of(direct)
    for table in ("person", "visit", "busy"):
        assert sorted(restored.rows(f"SELECT * FROM {table}")) == sorted(direct.rows(f"SELECT * FROM {table}"))


def test_kept_values_of_every_type_are_unchanged(world, mariadb):
    source, target, rules = mariadb.database(), mariadb.target(), {}
    for name, columns in {"small": ODD, "large": ODD | LARGE}.items():
        source.run(f"""SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
            CREATE TABLE {name} (id int AUTO_INCREMENT PRIMARY KEY, {", ".join(columns)});
            INSERT INTO {name} VALUES (0, {", ".join(columns.values())}), (1{", NULL" * len(columns)})""")
        rules[name] = kept("id", *(column.split()[0] for column in columns))

    world.mask(source.seen_by("reader"), target, rules)
    restored = restore_mariadb(dump_of(world, source.seen_by("reader"), rules, "sql")[1], mariadb.database())

    for query in (f"SELECT *, single + 0e0 FROM {name}" for name in rules):
        assert target.rows(query) == restored.rows(query) == source.rows(query)


def test_rows_of_any_length_are_read_and_a_read_can_be_left_or_lost(world, mariadb):
    source = mariadb.database("""CREATE TABLE t (n int PRIMARY KEY, a text, b text);
        INSERT INTO t SELECT seq, repeat('é', seq * 40), repeat('x', seq * 40) FROM seq_0_to_800""")
    with read_source(world.job(source, mariadb.target(), {}).source, selection([])) as reader:
        [table] = reader.catalogue.tables
        next(reader.read(TableScan(table, table.columns)))

        rows = pl.concat(reader.read(TableScan(table, table.columns))).rows()

        assert rows == [(str(n), "é" * 40 * n, "x" * 40 * n) for n in range(801)]
        next(batches := reader.read(TableScan(table, table.columns)))
        reader.interrupt()
        with pytest.raises(Refusal, match="connection was lost"):
            list(batches)


def test_nothing_in_the_copy_leads_back_to_the_source(world, mariadb):
    other, source, target = mariadb.database("CREATE TABLE log (n int)"), mariadb.database(SHOP), mariadb.target()
    source.run(f"""CREATE PROCEDURE wipe() DELETE FROM {source.name}.visit;
        CREATE TRIGGER afar AFTER DELETE ON visit FOR EACH ROW INSERT INTO `{other.name}`.log VALUES (1);
        CREATE VIEW abroad AS SELECT * FROM {other.name}.log;
        CREATE TABLE gone (n int); CREATE VIEW broken AS SELECT * FROM gone; DROP TABLE gone;
        CREATE TABLE loose (n int) ENGINE=MyISAM""")

    run = world.mask(source, target, RULES | {"loose": kept("n")})
    target.seen_by("root").run("CALL wipe()")

    assert (target.value("SELECT count(*) FROM visit"), source.value("SELECT count(*) FROM visit")) == (0, 2)
    assert "trigger afar, view abroad, view broken" in str(run.notes.warnings)
    assert "loose has no snapshots" in str(run.notes.warnings)


def test_the_source_is_one_snapshot_with_its_place_in_the_binary_log(world, mariadb):
    source = mariadb.database(SHOP)
    with read_source(world.job(source, mariadb.target(), RULES).source, selection([])) as reader:
        assert reader.session.binlog_position == source.rows("SHOW MASTER STATUS")[0][:2]
        source.run("DELETE FROM visit")
        visit = reader.catalogue.tables[1]
        assert sum(map(len, reader.read(TableScan(visit, visit.stored_columns)))) == 2

        reader.interrupt()
        with pytest.raises(Refusal) as lost:
            list(reader.read(TableScan(visit, visit.stored_columns)))
        assert lost.value.is_transient


@pytest.mark.parametrize(
    ("change", "after_load", "said"),
    [
        ("SET foreign_key_checks = 0; INSERT INTO visit VALUES (3, 5, '')", "", "no parent in person: 1"),
        ("CREATE VIEW v AS SELECT 'ida.quill@northmail.org' e", "", "view v"),
        (
            "",
            "UPDATE person SET email = 'Ann@b.c' WHERE id < boss; UPDATE person SET email = 'ann@b.c' WHERE id > boss",
            "letter case",
        ),
        ("", "DELETE FROM visits", "cannot use the copy's views"),
    ],
)
def test_a_failed_replace_leaves_the_target_as_it_was(world, mariadb, change, after_load, said):
    target = mariadb.target(SHOP)
    before = target.dump()

    assert said in world.failure(
        mariadb.database(SHOP + (change or "DO 0")), target, RULES, load="replace", after_load=after_load
    )
    assert target.dump() == before


def test_a_swap_that_cannot_be_finished_is_undone(world, mariadb, monkeypatch):
    source, target = mariadb.database(f"{SHOP} CREATE VIEW zed AS SELECT 1"), mariadb.target(SHOP)
    before, create = target.dump(), MysqlSession.create

    def create_badly(session, one):
        create(session, one.model_copy(update={"sql": "CREATE VIEW"}) if one.name == "zed" else one)

    monkeypatch.setattr(MysqlSession, "create", create_badly)

    assert "Creating view zed" in world.failure(source, target, RULES, load="replace")
    assert target.dump() == before


def test_after_load_sees_the_new_tables_under_their_names(world, mariadb):
    source, target = mariadb.database(SHOP), mariadb.target(SHOP + "CREATE TABLE tally (n int)")
    script = """UPDATE `visit` JOIN person p ON p.id = visit.person SET visit.`a:b %s` = 'visit; 🙂' WHERE n = 1;
        DELETE FROM visit WHERE n = 2; INSERT INTO tally SELECT count(*) FROM visit"""

    world.mask(source, target, RULES, load="replace", after_load=script)

    assert target.rows("SELECT `a:b %s`, tally.n FROM visit, tally") == [("visit; 🙂", 1)]
    for script, said in {
        "TRUNCATE visit": "must be an INSERT",
        f"DELETE FROM {source.name}.visit": "a database",
    }.items():
        assert said in world.refusal(source, target, RULES, load="replace", after_load=script)


def test_rows_that_refer_to_each_other_go_into_existing_tables(world, mariadb):
    source, target = mariadb.database(SHOP), mariadb.target(SHOP)
    target.run("DROP TRIGGER welcome; CREATE TRIGGER noted AFTER UPDATE ON visit FOR EACH ROW SET @n = 1")

    assert world.mask(source, target, RULES, load="truncate").plan.content.target_triggers == ()
    assert world.mask(source, target, RULES, load="update").plan.content.target_triggers == ("noted on visit",)
    assert target.value("SELECT count(*) FROM person JOIN busy USING (email) WHERE email LIKE '%example%'") == 2


def test_a_value_that_the_server_would_trim_with_a_note_fails_the_run(world, mariadb):
    source = mariadb.database("CREATE TABLE t (a text); INSERT INTO t VALUES (concat('Quill', space(300)))")

    said = world.failure(source, mariadb.target("CREATE TABLE t (a tinytext)"), {"t": kept("a")}, load="append")

    assert "error 1265, column a" in said
    assert "Quill" not in said


@pytest.mark.parametrize(
    ("script", "load", "said"),
    [
        (SHOP + "CREATE TABLE note (p int unsigned REFERENCES person (id))", "replace", "table note"),
        (SHOP + "CREATE VIEW mine AS SELECT * FROM busy", "replace", "view mine"),
        ("CREATE TABLE visit (n int, person int, `a:b %s` text) ENGINE=MyISAM", "append", "cannot undo"),
    ],
    ids=["foreign key", "view", "engine"],
)
def test_what_would_be_harmed_is_refused(world, mariadb, script, load, said):
    assert said in world.refusal(mariadb.database(SHOP), mariadb.target(script), RULES, load=load)


def test_a_target_without_privileges_is_refused_before_approval(world, mariadb):
    said = world.refusal(mariadb.database(SHOP), mariadb.database().seen_by("reader"), RULES)

    assert "lacks these privileges: INSERT, UPDATE, DELETE, CREATE, DROP" in said


def test_a_probe_names_the_cause(world, mariadb):
    url = mariadb.target().url
    trusting = f"{url}?sslrootcert={mariadb.certificate}"
    assert "on MariaDB" in store_for(url)(trusting, "", access_policy()).probe(as_target=True).summary
    causes = {
        trusting.replace("127.0.0.1", "localhost"): "TLS with",
        url.replace(PASSWORD, "wrong"): "refused the log-in of loader",
        url.replace(f"loader:{PASSWORD}@", ""): "names no user",
        url.replace(f":{mariadb.port}/", f":{free_port()}/"): "Could not connect",
        f"{url}?sslmode=verify-full": "TLS with",
        f"{url}?local_infile=1": "only these options",
        mariadb.database().seen_by("loader").url: "has no privilege on",
        f"{mariadb.main.url}x": "has no database",
    }
    for wrong, said in causes.items():
        with pytest.raises(Refusal, match=said):
            store_for(wrong)(wrong, "", access_policy()).probe(as_target=True)


def test_its_own_types_go_to_postgresql(world, mariadb, postgres):
    columns = {name: value for name, value in (ODD | LARGE).items() if not name.startswith(("never", "span", "signs"))}
    source = mariadb.database(
        f"CREATE TABLE t ({', '.join(columns)}); INSERT INTO t VALUES ({', '.join(columns.values())})"
    )
    target = postgres.target()

    world.mask(source, target, {"t": kept(*(column.split()[0] for column in columns))})

    query = "SELECT big, filled, single, bits, flag, one, latin, photo, length(place), doc FROM t"
    assert target.rows(query) == [(2**64 - 1, 42, 1.2345678, 2561, True, "1", "Zoë", b"\0\xff'", 25, [1])]


def test_an_interrupted_writer_leaves_nothing_behind(world, mariadb):
    target = mariadb.target(SHOP)
    job, before = world.job(mariadb.database(SHOP), target, RULES), target.dump()

    with (
        read_source(job.source, selection([])) as reader,
        open_store(job.target, Target) as store,
        store.write(reader, Loading(load="replace")) as writer,
    ):
        writer.interrupt()
        person = reader.catalogue.tables[0]
        with pytest.raises(Refusal, match="connection was lost"):
            writer.load(person, reader.read(TableScan(person, person.stored_columns)))

    assert target.dump() == before


def test_readers_do_not_queue_behind_a_swap_that_waits_for_a_long_reader(world, mariadb):
    target = mariadb.target("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    job = world.job(mariadb.database("CREATE TABLE t AS SELECT 2 n"), target, {"t": kept("n")}, load="replace")
    run = world.approve(world.request(job))
    is_waiting = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'RENAME TABLE%'"

    with ThreadPoolExecutor() as threads, target.connect() as long_reader:
        long_reader.begin()
        long_reader.query("SELECT * FROM t")
        ending = threads.submit(world.perform, run)
        wait_for(lambda: mariadb.main.value(is_waiting))
        assert target.value("SET STATEMENT lock_wait_timeout = 20 FOR SELECT n FROM t") == 1

    assert ending.result().state == "succeeded"
    assert target.value("SELECT n FROM t") == 2


def test_a_target_that_demands_primary_keys(world, mariadb, request):
    source = mariadb.database("CREATE TABLE t (n int PRIMARY KEY) SELECT 1 n; CREATE TABLE log (n int)")
    target, rules = mariadb.target(), {"t": kept("n"), "log": kept("n")}
    mariadb.main.run("SET GLOBAL innodb_force_primary_key = ON")
    request.addfinalizer(lambda: mariadb.main.run("SET GLOBAL innodb_force_primary_key = OFF"))

    assert "without a primary key, and log would have none" in world.refusal(source, target, rules)
    target.run("CREATE TABLE log (id serial PRIMARY KEY, n int)")
    world.mask(source, target, rules, load="truncate")

    assert target.column("SELECT n FROM t") == [1]
