"""MySQL from 9.6 logs the rows that a cascade changes, and MariaDB does not. `.ci/check-mysql` lends the former."""

import pytest

from tests.support.places import kinds
from tests.support.streams import Live
from tests.support.world import kept

KINDS = kinds()
TABLES = [
    "CREATE TABLE person (id int PRIMARY KEY, code int UNIQUE)",
    """CREATE TABLE visit (person int, n int, PRIMARY KEY (person, n),
        FOREIGN KEY (person) REFERENCES person (id) ON UPDATE CASCADE ON DELETE CASCADE)""",
    """CREATE TABLE item (id int PRIMARY KEY, person int, n int,
        FOREIGN KEY (person, n) REFERENCES visit (person, n) ON UPDATE CASCADE ON DELETE SET NULL)""",
    "INSERT INTO person (id) VALUES (1001), (1002), (1003), (1004)",
    "INSERT INTO visit SELECT id, 1 FROM person",
    "INSERT INTO item SELECT id, id, 1 FROM person",
]
CHANGES = [
    "UPDATE person SET id = id + 10 WHERE id < 1003",
    "DELETE FROM person WHERE id IN (1011, 1003)",
    "UPDATE visit SET n = 2",
    "REPLACE INTO person VALUES (1004, 7)",  # MariaDB deletes its visit, and MySQL 9.6 keeps it
]
RULES = {"person": kept("code", id="key"), "visit": kept("n"), "item": kept("id")}


def commit(place, statements):
    with place.engine.begin() as session:
        for statement in statements:
            session.exec_driver_sql(statement)


def content(place):
    return {name: sorted(place.rows(name), key=repr) for name in RULES}


@pytest.mark.parametrize("kind", sorted(KINDS.keys() & {"mariadb", "own-mysql"}))
def test_the_target_gets_just_the_cascades_that_the_source_did(world, request, kind):
    def new():
        return KINDS[kind](request)

    source = new()
    if kind == "mariadb":
        source.url = source.database.seen_by("root").url  # who may read the log
    commit(source, TABLES)
    live = Live(world, source, new(), RULES, fresh=new, content=content)

    commit(source, CHANGES)

    live.catch_up()
    assert len(live.target.rows("visit")) == len(source.rows("visit"))
    live.cancel()
