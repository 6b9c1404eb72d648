"""A source says which of a table's checks some rows would break."""

import polars as pl
import pytest

from connections.catalogue import selection
from connections.opening import read_source
from tests.support.sqlite import SqliteFile

STAY = """CREATE TABLE stay (
    id int, email varchar(40) CHECK (email LIKE '%@%'), nights int, arrives date, leaves date, paid boolean,
    note varchar(20) DEFAULT 'CHECK (id)',
    CONSTRAINT in_order CHECK (arrives < leaves), CONSTRAINT short CHECK (nights < 30 OR paid),
    CONSTRAINT no_sign CHECK (note <> 'it''s :x) %s'));
INSERT INTO stay (id) VALUES (1)"""
GOOD = {
    "email": ["a@b", None],
    "nights": ["4", "100"],
    "paid": ["0", "1"],
    "arrives": ["2020-01-09", None],
    "leaves": ["2020-01-10", "2020-01-01"],
    "note": ["'); --", "\\"],
}


def reading(world, source):
    return read_source(world.job(source, world.folder(), {}).source, selection([]))


def broken(reader, **rows):
    [table] = reader.catalogue.tables
    given = {name: pl.Series(values, dtype=pl.String) for name, values in rows.items()}
    return reader.broken_checks(table, given)


@pytest.mark.parametrize("kind", ["postgres", "mariadb", "sqlite"])
def test_broken_checks_are_named(world, request, kind):
    source = SqliteFile(world, STAY) if kind == "sqlite" else request.getfixturevalue(kind).database(STAY)
    with reading(world, source) as reader:
        [checks] = reader.catalogue.checks.values()
        columns = {("email",), ("nights", "paid"), ("arrives", "leaves"), ("note",)}
        assert {check.columns for check in checks} == columns
        assert broken(reader, **GOOD) == []
        assert [check.name for check in broken(reader, **GOOD | {"paid": ["0", "0"]})] == ["short"]
        assert [check.name for check in broken(reader, **GOOD | {"leaves": ["2020-01-08", None]})] == ["in_order"]
        assert [check.name for check in broken(reader, note=["it's :x) %s"])] == ["no_sign"]
        many = [f"{number}@b" for number in range(700)]
        assert [check.columns for check in broken(reader, email=[*many, "none"])] == [("email",)]
        assert broken(reader, nights=["100"]) == []


def test_domains_partitions_and_errors_leave_the_snapshot_usable(world, postgres):
    source = postgres.database("""
        CREATE DOMAIN zip AS text CONSTRAINT five CHECK (VALUE ~ '^[0-9]{5}$'); CREATE DOMAIN home AS zip;
        CREATE TABLE t (day date, zip home, code text CONSTRAINT numeric_code CHECK (code::int > 0), n int)
            PARTITION BY RANGE (day);
        CREATE TABLE t20 PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
        CREATE TABLE t21 PARTITION OF t (CONSTRAINT small CHECK (n < 5)) FOR VALUES FROM ('2021-01-01') TO (MAXVALUE);
        ALTER TABLE t ADD CHECK (n < 0) NOT VALID""")
    with reading(world, source.seen_by("reader")) as reader:

        def names(**rows):
            return [check.name for check in broken(reader, **rows)]

        assert names(code=["x"]) == ["numeric_code"]
        assert names(zip=["12345", "1"]) == ["five"]
        assert names(day=["2019-12-31"]) == names(day=[None]) == ["partition bounds"]
        assert names(day=["2021-05-05"], n=["9"]) == ["small"]
        assert names(day=["2020-05-05"], n=["9"], zip=["12345"], code=["7"]) == []
        assert any("five" in text for text in reader.schema_texts().values())
