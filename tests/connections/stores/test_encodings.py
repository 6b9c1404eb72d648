"""Sources that do not hold their text as Unicode."""

import pytest

from connections.catalogue import selection
from connections.opening import read_source
from connections.stores.reading import RowSample, TableScan
from governance.errors import Refusal
from rules.discovery.scanning import Scanner
from tests.support.sqlite import SqliteFile

LOGINS = [f"{name}{number}" for name in ("jürgen", "STRAßE", "ÉÉÈ", "1ª") for number in range(40)]
WESTERN = [*LOGINS, *(f"šžœ-Šárka{number}" for number in range(40))]
BAD_BYTES = r"""CREATE TABLE people (id int, name text, town text, tags text[]);
    INSERT INTO people VALUES (1, E'J\374rgen M\374ller', 'Köln', '{a}'), (2, NULL, NULL, NULL);
    CREATE TABLE users (email text); INSERT INTO users VALUES ('ida.quill@northmail.org')"""


def table_of(logins):
    rows = ", ".join(f"('{login}')" for login in logins)
    return f"CREATE TABLE people (login varchar(40)); INSERT INTO people VALUES {rows}"


def encoded(postgres, encoding, script=""):
    options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
    return postgres.database(f"SET client_encoding = 'UTF8'; {script}".encode(), options=options)


def scanned(world, source):
    with read_source(world.job(source, world.folder(), {}).source, selection([])) as reader:
        scanner = Scanner(reader, [], lambda done: None)
        scanner.scan()
    return scanner


@pytest.mark.parametrize(("encoding", "logins"), [("LATIN1", LOGINS), ("WIN1252", WESTERN)])
def test_key_stays_in_a_databases_encoding(world, postgres, encoding, logins):
    target = encoded(postgres, encoding)
    world.mask(encoded(postgres, encoding, table_of(logins)), target, {"public.people": {"login": "key"}})
    assert target.value("SELECT count(DISTINCT login) FROM people") == len(logins)


def test_key_stays_in_a_columns_character_set(world, mariadb):
    source = mariadb.database(table_of(WESTERN).replace("(40)", "(40) CHARSET latin1"))
    target = mariadb.target()
    world.mask(source, target, {"people": {"login": "key"}})
    assert len(set(target.column("SELECT login FROM people"))) == len(WESTERN)


def test_key_stays_in_a_files_encoding(world):
    source = world.folder({"people.csv": "\n".join(["login,n", *(f"{one},1" for one in WESTERN)]).encode("cp1252")})
    target = world.folder()
    world.mask(source, target, {"people.csv": {"login": "key", "n": "keep"}})
    lines = (target.path / "people.csv").read_text("cp1252").splitlines()[1:]
    assert len({line.partition(",")[0] for line in lines}) == len(WESTERN)


def test_bad_bytes_fail_only_a_column_that_is_read(world, postgres):
    source = encoded(postgres, "SQL_ASCII", BAD_BYTES)
    target = encoded(postgres, "SQL_ASCII")
    rules = {"id": "keep", "name": "nullify", "town": "keep", "tags": "nullify"}
    world.mask(source, target, {"public.people": rules, "public.users": {"email": "email"}})
    assert target.rows("SELECT count(*), count(name), max(octet_length(town)) FROM people") == [(2, 0, 5)]
    with read_source(world.job(source, world.folder(), {}).source, selection([])) as reader:
        people, users = reader.catalogue.tables
        with pytest.raises(Refusal, match=r"in public\.people\.name cannot .* nullify"):
            list(reader.read(TableScan(people, people.columns, exact=[column.name for column in people.columns])))
        assert next(reader.read(TableScan(people, people.columns, RowSample()))).row(0) == (
            "1",
            "Jürgen Müller",
            "Köln",
            "{a}",
        )
        assert next(reader.read(TableScan(people, people.columns[1:2]))).row(0) == ("Jürgen Müller",)
        assert sum(map(len, reader.read(TableScan(users, users.columns)))) == 1


def test_discovery_goes_on_after_an_unreadable_table(world):
    script = """CREATE TABLE a (name text); INSERT INTO a VALUES (CAST(x'4afc72' AS TEXT));
        CREATE TABLE users (email text); INSERT INTO users VALUES ('ida.quill@northmail.org')"""
    scanner = scanned(world, SqliteFile(world, script))
    assert [str(place) for place in scanner.findings] == ["users.email"]
    assert "Reading a failed" in scanner.problems[0]
