import sqlite3
from contextlib import closing

import pytest

from connections.stores import store_for
from connections.stores.access import AccessPolicy
from connections.stores.sql.queries import checked_query
from governance.errors import Refusal

TABLES = "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME LIKE 'peop%'; -- as pasted"


def test_each_kind_of_database_answers(postgres, mariadb, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        file.execute("CREATE TABLE people (id int)")
    for url, query in {
        postgres.database("CREATE TABLE people (id int)").url: TABLES,
        mariadb.database("CREATE TABLE people (id int)").url: TABLES.replace(";", " AND TABLE_SCHEMA = DATABASE();"),
        f"sqlite:///{tmp_path}/shop.db": "SELECT name FROM sqlite_master",
    }.items():
        address = store_for(url).parse(url, AccessPolicy([tmp_path]))
        rows = store_for(url)(address.url, address.password, AccessPolicy([tmp_path])).ask(query)
        assert [list(row.values()) for row in rows] == [["people"]]


def test_sql_servers_own_lists_may_be_read():
    query = "SELECT SCHEMA_NAME(schema_id) AS TABLE_SCHEMA, name AS TABLE_NAME FROM [sys].[tables]"
    assert checked_query(query, "tsql") == query


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("DELETE FROM people", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("SELECT * INTO copy FROM pg_tables", "one SELECT"),
        ("WITH gone AS (DELETE FROM pg_class RETURNING 1) SELECT 1", "one SELECT"),
        ("SELECT 'people' FROM pg_tables WHERE EXISTS (SELECT FROM people)", "and not people"),
        ("SELECT nextval('numbers')", "may not call nextval"),
        ("SELECT 'open", "cannot be read"),
    ],
)
def test_anything_but_one_select_on_the_structure_is_refused(query, cause):
    with pytest.raises(Refusal, match=cause):
        checked_query(query, "postgres")
