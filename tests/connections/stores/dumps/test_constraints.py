"""What a dump checks in the place of a target, and what its evidence leaves to a restore."""

import pytest

from connections.stores.dumps import key_check
from tests.support.dumps import dump_of, restore_postgres
from tests.support.sqlite import SqliteFile
from tests.support.world import kept

FAMILY = """CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (parent int REFERENCES parent);
    INSERT INTO parent VALUES (1), (2), (3); INSERT INTO child VALUES (1), (1), (NULL);"""


def coverage_of(run):
    return next(check["detail"] for check in run.checks if check["name"] == "Keys and constraints")


def failure_of(world, source, rules):
    folder = world.folder()
    said = world.failure(source, f"{folder.url}?format=sql", rules)
    assert folder.contents() == {}
    return said


def test_orphans_fail_the_run(world):
    source = SqliteFile(world, FAMILY + "INSERT INTO child VALUES (7), (7)")
    said = failure_of(world, source, {"parent": {"id": "key"}})
    assert "foreign key child (parent), having no parent in parent: 2." in said


def test_duplicates_fail_the_run(world):
    """The source's index is damaged, as after a change of collation."""
    source = SqliteFile(world, FAMILY + "CREATE INDEX once ON child (parent)")
    source.run("PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'INDEX', 'UNIQUE INDEX')")
    assert "unique key child (parent), being duplicates: 1." in failure_of(world, source, {"parent": {"id": "key"}})


@pytest.mark.parametrize(
    ("column", "expression", "said"),
    [("varchar(4)", "a || 'xyz'", "more than 4 characters"), ("text NOT NULL", "NULLIF(a, a)", "may not be NULL")],
)
def test_a_masked_value_that_its_column_would_refuse_fails_the_run(world, postgres, column, expression, said):
    source = postgres.database(f"CREATE TABLE t (a {column}); INSERT INTO t VALUES ('abcd')")
    assert said in failure_of(world, source, {"public.t": {"a": {"technique": "expression", "sql": expression}}})


def test_what_the_database_allows_passes_and_the_rest_is_named(world, postgres):
    source = postgres.database(
        FAMILY
        + """CREATE EXTENSION citext;
        CREATE TABLE word (id citext PRIMARY KEY, padded char(4) UNIQUE, n numeric(5, 2) UNIQUE, day date UNIQUE);
        CREATE TABLE usage (word citext REFERENCES word, padded varchar(9) REFERENCES word (padded),
            n int REFERENCES word (n), at timestamp CONSTRAINT by_day REFERENCES word (day), old int,
            email text CONSTRAINT has_at CHECK (email LIKE '%@%'), age int CONSTRAINT adult CHECK (age > 17));
        INSERT INTO word VALUES ('Oak', 'ab', 7, '2020-01-01'), ('Elm', NULL, NULL, NULL), ('Ash', NULL, NULL, NULL);
        INSERT INTO usage SELECT 'OAK', 'ab', 7, '2020-01-01', 99, n || 'ida@northmail.org', 30
            FROM generate_series(1, 2) n;
        ALTER TABLE usage ADD FOREIGN KEY (old) REFERENCES parent NOT VALID;
        CREATE UNIQUE INDEX only_some ON usage (age) WHERE age > 40;
        CREATE UNIQUE INDEX folded ON usage (lower(email))"""
    )
    rules = {
        "public.parent": kept("id"),
        "public.word": kept("id", "padded", "n", "day"),
        "public.usage": kept("age", email="email"),
    }

    run, path = dump_of(world, source, rules, "sql")

    checked, _, later = coverage_of(run).partition("Only a restore can check: ")
    assert "unique keys: 5; foreign keys: 4;" in checked
    assert [name for name in ("by_day", "only_some", "folded", "has_at", "adult") if name not in later] == ["adult"]
    assert restore_postgres(path, postgres.target()).value("SELECT count(*) FROM usage") == 2


def test_a_key_that_a_collation_joins_is_no_orphan(world, mariadb):
    source = mariadb.database("""CREATE TABLE city (name varchar(20) PRIMARY KEY);
        CREATE TABLE shop (city varchar(20), FOREIGN KEY (city) REFERENCES city (name));
        INSERT INTO city VALUES ('Zürich'); INSERT INTO shop VALUES ('ZURICH ')""")
    run, _ = dump_of(world, source, {"city": kept("name")}, "sql")
    assert "unique keys: 1; foreign keys: 1;" in coverage_of(run)


def test_keys_past_the_limit_are_named(world, monkeypatch):
    monkeypatch.setattr(key_check, "MOST_HASHES", 4)

    run, _ = dump_of(world, SqliteFile(world, FAMILY), {"parent": {"id": "key"}}, "sql")

    assert "unique keys: 0; foreign keys: 0;" in coverage_of(run)
    assert "Only a restore can check: the unique key parent (id)" in coverage_of(run)
    assert "Not checked, by a restore either: the foreign key child (parent)." in coverage_of(run)
