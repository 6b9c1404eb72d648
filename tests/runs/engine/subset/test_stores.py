"""Subsets of files, partitions, heirs and replicas, and into a target of another kind."""

import io
import json
from contextlib import closing

import polars as pl
import pytest

from connections.stores.sql.postgres import reader
from runs.engine.subset import finder
from tests.support.servers import Database, Postgres
from tests.support.sqlite import SqliteFile
from tests.support.subset_sources import reference, subset_job, tags

PEOPLE = pl.DataFrame({"id": [1, 2, 3], "tag": ["p1", "p2", "p3"], "friend": [2, 3, None]})
SALES = pl.DataFrame({"person": [1, 3, None, 2], "tag": ["s1", "s3", "nobody", "s2"]})
FORMATS = {
    "csv": (pl.DataFrame.write_csv, pl.read_csv),
    "jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
    "parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
}
SHOP = """
    CREATE TABLE person (id int PRIMARY KEY, tag text, friend int, FOREIGN KEY (friend) REFERENCES person (id));
    CREATE TABLE sale (person int, tag text, FOREIGN KEY (person) REFERENCES person (id));
    INSERT INTO person VALUES (3, 'p3', NULL), (2, 'p2', 3), (1, 'p1', 2);
    INSERT INTO sale VALUES (1, 's1'), (3, 's3'), (NULL, 'nobody'), (2, 's2');"""
TWO_PEOPLE = {"start": {"person": "id < 3"}, "cut": ["person.friend"]}


def as_file(frame, ending):
    stream = io.BytesIO()
    FORMATS[ending][0](frame, stream)
    return stream.getvalue()


def copy_files(world, people, sales, target):
    source = world.folder({people: as_file(PEOPLE, people.split(".")[1]), sales: as_file(SALES, sales.split(".")[1])})
    references = [reference(f"{people}.friend", f"{people}.id"), reference(f"{sales}.person", f"{people}.id")]
    subset = {"start": {people: "id < 3"}, "cut": [f"{people}.friend"]}
    world.succeed(subset_job(world, source, target, subset, references=references))
    return target


@pytest.mark.parametrize(("ending", "other"), [("csv", "parquet"), ("jsonl", "csv"), ("parquet", "jsonl")])
def test_files_are_joined_by_their_references_and_cut(world, ending, other):
    target = copy_files(world, f"people.{ending}", f"sales.{other}", world.folder())

    assert FORMATS[ending][1](target.read(f"people.{ending}")).rows() == [(1, "p1", 2), (2, "p2", None)]
    assert FORMATS[other][1](target.read(f"sales.{other}")).rows() == [(1, "s1"), (2, "s2")]
    if ending == "jsonl":
        assert json.loads(target.read("people.jsonl").splitlines()[1]) == {"id": 2, "tag": "p2", "friend": None}


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_cut_cell_of_a_file_is_null_in_a_database(world, ending):
    target = copy_files(world, f"people.{ending}", "sales.csv", SqliteFile(world))
    assert target.column("SELECT friend IS NULL FROM people ORDER BY id") == [0, 1]


@pytest.mark.parametrize(
    ("condition", "left"),
    [("consent IS NULL", "1"), ("consent IS NOT NULL", "2 3"), ("consent = ''", "1"), ("consent <> 'yes'", "1")],
)
def test_an_empty_cell_of_a_csv_file_is_both_null_and_an_empty_text(world, condition, left):
    source = world.folder({"people.csv": 'id,consent\n1,yes\n2,\n3,""\n'})
    target = world.folder()
    world.succeed(subset_job(world, source, target, {"exclude": {"people.csv": condition}}))
    assert [row["id"] for row in target.rows("people.csv")] == left.split()


def test_a_references_condition_reads_an_empty_cell_as_the_masking_does(world):
    source = world.folder({"people.csv": "id\n1\n2\n", "notes.csv": "kind,about\n,1\nshop,1\n,2\n"})
    target = world.folder()
    references = [reference("notes.csv.about", "people.csv.id", "kind <> 'shop'")]
    world.succeed(subset_job(world, source, target, {"exclude": {"people.csv": "id = 1"}}, references=references))
    assert target.rows("notes.csv") == [{"kind": "shop", "about": "1"}, {"kind": "", "about": "2"}]


def test_a_subset_goes_to_a_database_of_another_kind_with_masked_keys(maria, postgres):
    target = postgres.target()
    maria.world.succeed(maria.job(maria.source(SHOP), TWO_PEOPLE, {"person": {"id": "key"}}, target=target))

    joined = (
        "SELECT s.tag, p.tag, f.tag FROM sale s JOIN person p ON p.id = s.person LEFT JOIN person f ON f.id = p.friend"
    )
    assert sorted(target.rows(joined)) == [("s1", "p1", "p2"), ("s2", "p2", None)]
    assert tags(target, "person", "sale") == "p1 p2 s1 s2"


def test_a_replica_is_read_by_a_user_who_may_only_select(pg):
    with closing(Postgres()) as primary:
        name = primary.database(f"{SHOP} REVOKE ALL ON SCHEMA public FROM PUBLIC").name
        with closing(Postgres(standby_of=primary)) as standby:
            target = pg.copy(Database(standby.port, name, "reader"), TWO_PEOPLE)
    assert tags(target, "person", "sale") == "p1 p2 s1 s2"


@pytest.mark.parametrize("is_scanned", [False, True])
def test_partitions_are_one_table_whether_looked_up_or_scanned_in_pieces(pg, monkeypatch, is_scanned):
    source = pg.source("""
        CREATE TABLE person (id int PRIMARY KEY);
        CREATE TABLE sale (id int, day date, person int REFERENCES person, PRIMARY KEY (id, day))
            PARTITION BY RANGE (day);
        CREATE TABLE sale_old PARTITION OF sale FOR VALUES FROM (MINVALUE) TO ('2024-02-01');
        CREATE TABLE sale_new PARTITION OF sale DEFAULT;
        CREATE TABLE line (sale int, day date, FOREIGN KEY (sale, day) REFERENCES sale);
        INSERT INTO person SELECT generate_series(0, 9);
        INSERT INTO sale SELECT n / 2, date '2024-01-01' + n % 60, n % 10 FROM generate_series(1, 900) n;
        INSERT INTO line SELECT id, day FROM sale;
        ANALYZE""")
    if is_scanned:
        monkeypatch.setattr(finder, "_FEW_KEYS", 0)
        monkeypatch.setattr(reader, "PIECE_BYTES", 8192)

    target = pg.copy(source, {"start": {"person": "id < 3"}})

    for table in ("sale_old", "sale_new", "line JOIN sale ON (id, sale.day) = (sale, line.day)"):
        query = f"SELECT id, person FROM {table} {{}} ORDER BY 1, 2"
        assert target.rows(query.format("")) == source.rows(query.format("WHERE person < 3"))


HEIRS = """
    CREATE TABLE person (id int PRIMARY KEY, tag text);
    CREATE TABLE employee () INHERITS (person);
    CREATE TABLE visit (person int REFERENCES person, tag text);
    CREATE TABLE visit_old () INHERITS (visit);
    CREATE TABLE note (person int, tag text);
    CREATE TABLE note_old () INHERITS (note);
    INSERT INTO person VALUES (1, 'stays'), (2, 'erased');
    INSERT INTO employee VALUES (3, 'stays'), (4, 'erased');
    INSERT INTO visit SELECT * FROM ONLY person; INSERT INTO visit_old SELECT * FROM ONLY person;
    INSERT INTO note SELECT * FROM person; INSERT INTO note_old SELECT * FROM person"""
ERASED = {"exclude": {"person": "tag = 'erased'"}}


def test_conditions_and_references_hold_for_the_tables_that_inherit(pg):
    target = pg.copy(pg.source(HEIRS), ERASED, references=[reference("note.person", "person.id")])
    assert tags(target, "person", "visit", "note").split() == ["stays"] * 8


def test_a_cut_holds_for_heirs_and_keeps_a_parent_that_is_in_any_of_them(pg):
    subset = ERASED | {"cut": ["note.person"]}
    target = pg.copy(pg.source(HEIRS), subset, references=[reference("note.person", "person.id")])
    assert target.column("SELECT person FROM note ORDER BY 1") == [1, 1, 3, 3, None, None, None, None]
