import random
import re
from contextlib import closing, suppress
from queue import Queue

import pymysql
import pytest
from django.db.models import F

from connections.stores.sql.mysql import listener
from connections.stores.sql.mysql.feed import MysqlFeed
from connections.stores.sql.mysql.suspended_keys import SuspendedKeys
from connections.stores.sql.sink import SqlSink
from governance.errors import TransientRefusal
from runs.lifecycle.streams import services
from runs.models import Run, State
from runs.workers.streams import follower, watch
from tests.connections.stores.sql.mysql.test_mysql import LARGE, ODD
from tests.support.mariadb import QUICK, MariaDatabase, MariaDB
from tests.support.servers import PASSWORD, wait_for
from tests.support.sqlite import SqliteFile
from tests.support.streams import ALTERATIONS, TAGS, Live, just_before
from tests.support.world import kept

SHOP = """
CREATE TABLE person (id int PRIMARY KEY, email varchar(200) UNIQUE, story text, boss int,
    size int AS (id % 7) VIRTUAL, FOREIGN KEY (boss) REFERENCES person (id) ON DELETE SET NULL);
CREATE TABLE visit (person int, n int, price decimal(8, 2), PRIMARY KEY (person, n),
    FOREIGN KEY (person) REFERENCES person (id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE item (id int AUTO_INCREMENT PRIMARY KEY, person int, n int, part_of int,
    at datetime DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP,
    FOREIGN KEY (person, n) REFERENCES visit (person, n) ON UPDATE CASCADE ON DELETE SET NULL,
    FOREIGN KEY (part_of) REFERENCES item (id) ON DELETE CASCADE);
CREATE TABLE log (`50%` varchar(9), at float);
INSERT INTO person (id, email, story) SELECT seq, concat('ida.quill', seq, '@northmail.org'),
    'a\\\\\\té' FROM seq_1_to_30;
INSERT INTO visit SELECT id, 0, 1.5 FROM person;
INSERT INTO item (id, person, n, part_of) SELECT id, id, 0, NULLIF(id DIV 2, 0) FROM person ORDER BY id;
CREATE TRIGGER noted AFTER INSERT ON person FOR EACH ROW INSERT INTO log VALUES (elt(1 + new.id % 2, 'a', 'A'), 0.1);
"""
RULES = {
    "person": kept("story", id="key", email="email"),
    "visit": kept("n", "price"),
    "item": kept("at", id="key"),
    "log": kept("50%", "at"),
}
TABLES = {
    "MariaDatabase": "SHOW TABLES",
    "SqliteFile": "SELECT name FROM sqlite_master WHERE type = 'table'",
    "Database": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
}


def content(place):
    tables = [name for name in place.column(TABLES[type(place).__name__]) if not name.startswith("maskgov_")]
    return {table: sorted(map(repr, place.rows(f"SELECT * FROM {table}"))) for table in tables}


@pytest.fixture
def follow(world, mariadb, request):
    mariadb.main.run("GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO reader")

    def start(kind="mariadb", script=SHOP, rules=RULES, source=None, **options):
        fresh = (lambda: SqliteFile(world)) if kind == "sqlite" else request.getfixturevalue(kind).target
        if kind == "postgres":
            request.getfixturevalue(kind).main.run("GRANT SET ON PARAMETER session_replication_role TO loader")
        owner = source or mariadb.database(script)
        live = Live(world, owner.seen_by("reader"), fresh(), rules, fresh=fresh, content=content, **options)
        live.owner, live.change = owner, owner.run
        return live

    return start


def random_statement(rng):
    one, other = rng.randint(1, 40), rng.randint(1, 40)
    return rng.choice(
        [
            f"INSERT INTO person (id, email) VALUES ({one}, 'new{one}.{rng.random()}@northmail.org')",
            f"REPLACE INTO person (id, story) VALUES ({one}, 'again')",
            f"UPDATE person SET email = concat('m', email) WHERE id % 5 = {one % 5}",
            f"UPDATE person SET id = {other} WHERE id = {one}",
            f"UPDATE person SET boss = {other} WHERE id = {one}",
            f"DELETE FROM person WHERE id IN ({one}, {other})",
            f"INSERT IGNORE INTO visit SELECT id, {other % 4}, {one} FROM person WHERE id < {one}",
            f"UPDATE visit SET n = n + 4 WHERE person % 9 = {one % 9} ORDER BY n DESC",
            f"DELETE FROM visit WHERE person = {one}",
            f"INSERT INTO item (person, n) SELECT person, n FROM visit WHERE person % 9 = {one % 9}",
            f"UPDATE item SET part_of = {one} WHERE id % 20 = {other % 20} AND id > {one}",
            f"DELETE FROM item WHERE id = {one + 3}",
            f"DELETE FROM log WHERE `50%` = BINARY 'A' LIMIT {one % 3}",
            "TRUNCATE log" if one < 4 else "UPDATE log SET at = NULL LIMIT 1",
            "SAVEPOINT s" if one < 25 else "ROLLBACK TO s",
        ]
    )


def random_transaction(rng, database):
    with database.connect() as session:
        for statement in ["BEGIN", *(random_statement(rng) for _ in range(rng.randint(1, 6))), "COMMIT"]:
            with suppress(pymysql.IntegrityError, pymysql.OperationalError):
                session.query(statement)


@pytest.mark.parametrize(("kind", "seed"), [("mariadb", 1), ("sqlite", 2), ("postgres", 3)])
def test_random_transactions_and_kills_end_as_a_fresh_copy(follow, mariadb, monkeypatch, kind, seed):
    rng, commit, faults, refills = random.Random(seed), SqlSink.commit, random.Random(seed), []
    monkeypatch.setattr(listener, "_MOST_CHANGES", 20)  # so that transactions are cut into chunks
    monkeypatch.setattr(follower, "_WAITS", [0.01] * 100)
    monkeypatch.setattr(SqlSink, "reshape", lambda *arguments: refills.append(arguments))

    def unsure_commit(sink, bookmark):
        commit(sink, bookmark)
        if faults.random() < 0.1:
            raise TransientRefusal("The answer was lost.")

    monkeypatch.setattr(SqlSink, "commit", unsure_commit)
    live = follow(kind)
    for _ in range(60):
        random_transaction(rng, live.owner)
        if (luck := rng.random()) < 0.1:
            wait_for(lambda: live.look().problems or live.run.stage == "Following changes")
            mariadb.main.run(f"KILL USER {rng.choice(['reader', 'loader'])}")
        elif luck < 0.14:  # another worker takes over while the first is still at it
            Run.objects.filter(pk=live.run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
            follower.claim_stream(live.run.pk)

    live.catch_up()
    assert refills == []
    assert live.cancel() == State.CANCELLED


@pytest.mark.parametrize("kind", ["mariadb", "sqlite"])
def test_postgresql_is_followed_with_unsent_cells_and_the_targets_own_columns(postgres, follow, kind):
    postgres.main.run("ALTER ROLE reader REPLICATION")
    source = postgres.database("""CREATE TABLE note (id int PRIMARY KEY, email text, story text NOT NULL, ok bool);
        ALTER TABLE note ALTER story SET STORAGE EXTERNAL; CREATE PUBLICATION maskgov FOR TABLE note;
        INSERT INTO note SELECT n, n || 'ida@northmail.org', repeat('é', 3000 * n), true FROM generate_series(0,
        4) n""")
    live = follow(kind, source=source, rules={"public.note": kept("story", "ok", id="key", email="email")})
    live.change("UPDATE note SET id = id + 10, ok = false; DELETE FROM note WHERE id = 12")
    live.catch_up()

    live.target.run("ALTER TABLE note ADD seen varchar(9) DEFAULT 'new'; UPDATE note SET seen = 'ours'")
    live.change("UPDATE note SET id = id + 10; INSERT INTO note VALUES (5, NULL, 'x')")

    wanted = [("new", "x"), *(("ours", "é" * 3000 * n) for n in (0, 1, 3, 4))]
    wait_for(lambda: live.look().problems or sorted(live.target.rows("SELECT seen, story FROM note")) == wanted, 20)
    assert live.run.problems == []


@pytest.mark.parametrize("kind", ["mariadb", "sqlite"])
def test_schema_changes_wait_for_approval_and_survive_a_crash(follow, monkeypatch, kind):
    live, reshape, seen = follow(kind), SqlSink.reshape, []

    def crash_once(sink, *arguments):
        reshape(sink, *arguments)
        seen.append(live.target.rows("SELECT count(*) FROM visit"))
        if len(seen) == 1:
            raise TransientRefusal("The worker died.")

    monkeypatch.setattr(SqlSink, "reshape", crash_once)
    live.change("""ALTER TABLE visit ADD phone varchar(20), MODIFY price decimal(9, 3);
        UPDATE visit SET phone = '(617) 555-0142'; DROP TRIGGER noted;
        CREATE TABLE pet (id int PRIMARY KEY, kind text); INSERT INTO pet VALUES (1, 'cat');
        UPDATE person SET story = id; ALTER TABLE person MODIFY story int, ADD UNIQUE (story)""")

    assert "column visit.phone is new" in live.paused()
    request = live.next_request()
    live.change("DELETE FROM person WHERE id = 4; INSERT INTO pet VALUES (2, 'dog')")
    live.start(request)
    wait_for(lambda: live.look().problems or (seen[1:] and live.run.stage == "Following changes"), 20)
    live.change("UPDATE visit SET price = 1.125; INSERT INTO log VALUES ('later', 1)")

    live.catch_up()
    assert seen[0] == [(30,)]
    assert "555-0142" not in str(content(live.target))


@pytest.mark.parametrize("kind", ["mariadb", "sqlite"])
def test_keys_and_columns_may_change_under_other_names(follow, kind):
    live = follow(
        kind,
        """CREATE TABLE a (id int PRIMARY KEY, old int, code int UNIQUE, must int NOT NULL);
        CREATE TABLE b (id int PRIMARY KEY, a int, CONSTRAINT tie FOREIGN KEY (a) REFERENCES a (id));
        INSERT INTO a VALUES (1, 1, 1, 1), (2, 2, 2, 2); INSERT INTO b VALUES (1, 1)""",
        {"a": kept("id", "old", "code", "must"), "b": kept("id", "a")},
        target_tables={"a": "other"},
        column_map={"a": {"code": "sign"}},
    )
    live.change("""ALTER TABLE b DROP FOREIGN KEY tie;
        ALTER TABLE b DROP PRIMARY KEY, MODIFY a bigint, ADD PRIMARY KEY (id, a);
        ALTER TABLE a DROP old, DROP KEY code, MODIFY must int, MODIFY id bigint;
        INSERT INTO a VALUES (1e12, 1, NULL); INSERT INTO b VALUES (1, 1e12)""")
    assert "column a.old is gone" in live.paused()
    live.start(live.next_request())

    wait_for(lambda: live.look().problems or live.run.stage == "Following changes", 20)
    live.change("UPDATE a SET code = 7; DELETE FROM b WHERE a = 1")
    live.catch_up()


TIED = """CREATE TABLE a (id int AUTO_INCREMENT PRIMARY KEY, n int NOT NULL DEFAULT 7 COMMENT 'its DEFAULT, (',
    at datetime DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, word varchar(9) DEFAULT 'none');
CREATE TABLE b (id int PRIMARY KEY, a int, CONSTRAINT tie FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
INSERT INTO a (word) VALUES ('1'); INSERT INTO b VALUES (1, 1)"""
TIED_RULES = {"a": kept("id", "n", "at", "word"), "b": kept("id", "a")}
WIDENING = """ALTER TABLE b DROP FOREIGN KEY tie; ALTER TABLE b MODIFY a bigint;
ALTER TABLE a MODIFY id bigint AUTO_INCREMENT, MODIFY n bigint NOT NULL DEFAULT 7 COMMENT 'its DEFAULT, (',
    MODIFY at timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, MODIFY word int;
ALTER TABLE b ADD CONSTRAINT tie FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE"""


def widen(world, live):
    services.pause_run(actor=world.engineer, run=live.run)
    wait_for(lambda: live.look().stage == "Paused")
    live.change(WIDENING)
    live.start(world.request(live.job))


def test_retyped_columns_keep_their_attributes_and_foreign_keys_through_a_crash(world, follow, monkeypatch):
    live, restore, crashes = follow(script=TIED, rules=TIED_RULES), SuspendedKeys.restore, [True]

    def crash_once(keys):
        if crashes and crashes.pop():
            raise TransientRefusal("The worker died.")
        restore(keys)

    monkeypatch.setattr(SuspendedKeys, "restore", crash_once)
    live.target.run("CREATE TABLE ours (a int, CONSTRAINT own FOREIGN KEY (a) REFERENCES a (id))")
    widen(world, live)
    assert "resume: ALTER TABLE `ours` DROP FOREIGN KEY `own`;" in live.paused()
    live.target.run("DROP TABLE ours")
    services.resume_run(actor=world.engineer, run=live.run)

    wait_for(lambda: live.look().problems or live.run.stage == "Following changes", 20)
    assert (live.run.problems, crashes) == ([], [])
    for table in "ab":
        assert live.target.rows(f"SHOW CREATE TABLE {table}") == live.owner.rows(f"SHOW CREATE TABLE {table}")
    assert live.target.value("SELECT count(*) FROM maskgov_streams") == 1


def test_a_foreign_key_that_no_longer_fits_is_named(world, follow):
    live = follow(script=TIED, rules=TIED_RULES)
    live.target.run("ALTER TABLE b ADD CONSTRAINT own FOREIGN KEY (id) REFERENCES a (id)")
    widen(world, live)

    assert "were dropped: own of b." in live.paused()
    services.resume_run(actor=world.engineer, run=live.run)
    live.change("INSERT INTO b VALUES (2, 1)")
    live.catch_up()


def test_an_sqlite_table_that_is_made_anew_keeps_its_defaults_and_foreign_keys(world, follow):
    live = follow("sqlite", TIED, TIED_RULES)
    live.target.run("ALTER TABLE b ADD seen text DEFAULT 'new'; ALTER TABLE b ADD own int CHECK (own > 0)")
    live.change("ALTER TABLE b MODIFY id varchar(9)")
    live.start(live.next_request())
    assert "would lose its checks" in live.paused()
    live.target.run("ALTER TABLE b DROP own")
    services.resume_run(actor=world.engineer, run=live.run)

    wait_for(lambda: live.look().problems or live.target.rows("SELECT * FROM b") == [("1", 1, "new")], 20)
    assert live.run.problems == []
    assert live.target.rows("""SELECT "from", "table", "to" FROM pragma_foreign_key_list('b')""") == [("a", "a", "id")]


def test_a_cascade_goes_on_through_a_column_that_is_set_null(follow):
    live = follow(
        script="""CREATE TABLE a (id int PRIMARY KEY);
        CREATE TABLE b (id int PRIMARY KEY, a int UNIQUE REFERENCES a (id) ON DELETE SET NULL);
        CREATE TABLE c (id int PRIMARY KEY, a int REFERENCES b (a) ON UPDATE CASCADE ON DELETE CASCADE);
        INSERT INTO a VALUES (1), (2), (3); INSERT INTO b SELECT id, id FROM a; INSERT INTO c SELECT id, id FROM a""",
        rules={"a": {"id": "key"}, "b": kept("id"), "c": kept("id")},
    )
    live.change("BEGIN; DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id < 3; COMMIT")
    live.catch_up()


def test_rows_without_a_key_are_found_by_every_type(follow):
    columns = ODD | LARGE
    row = f"({', '.join(columns.values())})"
    rules = {"t": kept(*(column.split()[0] for column in columns))}
    live = follow(script=f"CREATE TABLE t ({', '.join(columns)}); INSERT INTO t VALUES {row}, {row}", rules=rules)
    live.change(
        f"INSERT INTO t VALUES {row}; UPDATE t SET latin = 'ZOË' LIMIT 1; DELETE FROM t WHERE latin = BINARY "
        "x'5a6feb' LIMIT 1"
    )
    live.catch_up()
    assert sorted(live.target.column("SELECT latin FROM t")) == ["ZOË", "Zoë"]


def test_what_cannot_be_traced_is_copied_again(follow):
    live = follow(
        script="""CREATE TABLE land (code varchar(9) PRIMARY KEY); INSERT INTO land VALUES ('aa'), ('bb'), ('cc');
        CREATE TABLE town (id int PRIMARY KEY, land varchar(9) REFERENCES land (code) ON DELETE CASCADE);
        INSERT INTO town VALUES (1, 'aa'), (2, 'bb'), (3, 'cc')""",
        rules={"land": {"code": "key"}, "town": kept("id")},
    )
    assert "those into town go by texts" in " ".join(live.run.notes.warnings)

    live.change("INSERT INTO town VALUES (4, 'AA'); DELETE FROM land WHERE code = 'aa'")
    live.catch_up()
    live.change("SET binlog_format = STATEMENT; UPDATE town SET id = id + 10")
    live.catch_up()


def test_triggers_are_left_out_and_one_that_appears_pauses_the_stream(world, follow):
    live = follow()
    assert "would apply changes twice: noted" in " ".join(live.run.notes.warnings)
    wait_for(lambda: live.look().stage == "Following changes")
    live.target.run("CREATE TRIGGER ours AFTER INSERT ON person FOR EACH ROW INSERT INTO log VALUES ('ours', 0)")
    live.change("INSERT INTO person (id) VALUES (99)")

    assert "Run there: DROP TRIGGER `ours`;" in live.paused()
    live.target.run("DROP TRIGGER ours")
    services.resume_run(actor=world.engineer, run=live.run)
    live.catch_up()

    live.change("FLUSH BINARY LOGS")  # an idle stream moves on, so that old logs may expire
    file = live.owner.value("SHOW MASTER STATUS")
    wait_for(lambda: file in live.target.value("SELECT bookmark FROM maskgov_streams"), 20)


def test_a_paused_stream_shows_how_far_it_is_behind(world, follow):
    live = follow()
    services.pause_run(actor=world.engineer, run=live.run)
    wait_for(lambda: live.look().stage == "Paused")
    live.change("UPDATE person SET story = repeat('x', 10000)")
    watch.watch(*watch.watched())

    assert 300_000 < live.look().stream.retained < 400_000


def test_the_plan_prints_the_sql_that_is_missing(world, mariadb):
    source, target = mariadb.database("CREATE TABLE a (n int) ENGINE=MyISAM"), mariadb.database()
    mariadb.main.run(f"""CREATE USER plain IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON {source.name}.* TO plain;
        GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER ON {target.name}.* TO plain""")
    job = world.job(source.seen_by("plain"), target.seen_by("plain"), {"a": kept("n")}, follow={})
    source.run(
        "SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = NOBLOB, GLOBAL binlog_row_metadata = MINIMAL"
    )
    try:
        statements = re.findall(r"(?:SET GLOBAL|GRANT|ALTER TABLE) [^;]*;", world.refused(job))
        source.run(" ".join(statements))
        assert (len(statements), world.request(job).state) == (7, State.PENDING_APPROVAL)
    finally:
        source.run("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL, GLOBAL binlog_row_metadata = FULL")

    odd = mariadb.database(f"""CREATE TABLE a (x text COMPRESSED, y text CHARSET sjis) WITH SYSTEM VERSIONING;
        ALTER TABLE {source.name}.a ADD KEY (n); CREATE TABLE b (n int REFERENCES {source.name}.a (n) ON DELETE
        CASCADE)""")
    said = world.refusal(odd, mariadb.target(), {"a": kept("x", "y"), "b": kept("n")}, follow={})
    for words in ("a.x (text", "a.y (sjis)", "System-versioned", "Cascades from another database"):
        assert words in said


@pytest.fixture(scope="module")
def second():
    durable = [one for one in QUICK if "flush-log" not in one]
    with closing(MariaDB([*durable, "--server-id=2"], has_tls=False)) as server:
        yield server


def test_a_crash_of_the_server_loses_and_repeats_nothing(world, second, monkeypatch):
    monkeypatch.setattr(follower, "_WAITS", [0.2] * 500)
    second.main.run("GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO reader")
    rng, source = random.Random(4), second.database(SHOP)
    live = Live(world, source.seen_by("reader"), second.target(), RULES, fresh=second.target, content=content)
    for number in range(30):
        random_transaction(rng, source)
        if number == 15:
            wait_for(lambda: live.look().stream.bookmark["commits"])
            source.run("INSERT INTO log SELECT seq, 1 FROM seq_1_to_3000")
            second.restart()

    live.catch_up()


def test_a_primary_whose_database_has_another_name_on_the_replica_is_refused(world, mariadb, second):
    primary, replica = mariadb.target(), MariaDatabase(second.port, "renamed", "reader")
    file, position, *_ = mariadb.main.rows("SHOW MASTER STATUS")[0]
    second.main.run(f"""CREATE DATABASE renamed; SET GLOBAL replicate_rewrite_db = '{primary.name}->renamed';
        CHANGE MASTER TO master_host = '127.0.0.1', master_port = {mariadb.port}, master_user = 'root',
        master_password = '{PASSWORD}', master_ssl = 0, master_log_file = '{file}', master_log_pos = {position};
        START SLAVE""")

    try:
        primary.run("CREATE TABLE a AS SELECT 1001 AS n")
        wait_for(lambda: replica.column("SHOW TABLES") == ["a"])
        said = world.refusal(replica, primary, {"a": {"n": "key"}}, load="replace")
        assert "the target's a, which maskgov did not put there" in said
    finally:
        second.main.run("STOP SLAVE; RESET SLAVE ALL; SET GLOBAL gtid_slave_pos = '', GLOBAL replicate_rewrite_db = ''")


def test_the_primary_of_a_replica_is_never_written(world, mariadb, second):
    file, position, *_ = mariadb.main.rows("SHOW MASTER STATUS")[0]
    name = "replicated"
    mariadb.main.run(f"CREATE DATABASE {name}; CREATE TABLE {name}.a AS SELECT 1001 AS n")
    second.main.run(f"""CHANGE MASTER TO master_host = '127.0.0.1', master_port = {mariadb.port}, master_user = 'root',
        master_password = '{PASSWORD}', master_ssl = 0, master_log_file = '{file}', master_log_pos = {position};
        START SLAVE""")
    wait_for(lambda: second.main.value("SELECT @@gtid_slave_pos") == mariadb.main.value("SELECT @@gtid_binlog_pos"))
    second.main.run("STOP SLAVE")
    primary, replica = MariaDatabase(mariadb.port, name), MariaDatabase(second.port, name, "reader")

    try:
        primary.run("CREATE TABLE maskgov_target (id int PRIMARY KEY)")  # which does not outweigh proof
        assert "the primary that the source" in world.failure(replica, primary, {"a": {"n": "key"}}, load="replace")
        assert (primary.column("SHOW TABLES"), primary.value("SELECT n FROM a")) == (["a", "maskgov_target"], 1001)
        world.mask(replica, mariadb.target(), {"a": {"n": "key"}})
    finally:
        second.main.run("RESET SLAVE ALL; SET GLOBAL gtid_slave_pos = ''")


@pytest.mark.parametrize("moment", ["assess", "listen"])
@pytest.mark.parametrize(("alteration", "named"), ALTERATIONS.items())
def test_a_table_that_is_altered_just_as_listening_begins_is_named(follow, monkeypatch, moment, alteration, named):
    started = Queue()
    just_before(monkeypatch, MysqlFeed, moment, lambda: started.get(timeout=30).change(alteration))
    started.put(live := follow(script=TAGS, rules={"tag": kept("id", "word", "last"), "other": kept("id")}))

    assert named in live.paused()
    assert "The source has changed" in live.paused()
    assert "555-0142" not in str(content(live.target))


def test_changes_reach_a_target_that_demands_primary_keys(follow, mariadb, request):
    mariadb.main.run("SET GLOBAL innodb_force_primary_key = ON")
    request.addfinalizer(lambda: mariadb.main.run("SET GLOBAL innodb_force_primary_key = OFF"))
    script = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"
    live = follow(script=script, rules={"t": kept("id", "n")})
    live.target.run("ALTER TABLE t ADD own int DEFAULT 7")

    live.change("UPDATE t SET n = 9 WHERE id > 1")

    wait_for(lambda: live.target.rows("SELECT n, own FROM t ORDER BY id") == [(1, 7), (9, 7), (9, 7)])
    assert not Run.objects.get().retries
