"""Evidence gives the rows that were published, where those are not the ones that were read."""

import pytest

from runs.evidence.document import blocks_of
from runs.evidence.pack import pack_of
from tests.support.sqlite import SqliteFile
from tests.support.world import kept

TABLES = """CREATE TABLE sale AS SELECT generate_series(1, 9000) n; ALTER TABLE sale ADD PRIMARY KEY (n);
CREATE TABLE account AS SELECT 1 n; CREATE TABLE tag AS SELECT 1 n"""
RULES = {f"public.{name}": kept("n") for name in ("sale", "account", "tag")}


def details(run):
    return {check["name"]: check["detail"] for check in run.checks}


@pytest.mark.parametrize("kind", ["postgres", "mariadb", "sqlite"])
def test_rows_that_after_load_deletes_and_adds_are_counted(world, postgres, request, kind):
    target = SqliteFile(world) if kind == "sqlite" else request.getfixturevalue(kind).target()
    script = "DELETE FROM sale WHERE n > 1800; INSERT INTO account VALUES (2), (3)"
    run = world.mask(postgres.database(TABLES), target, RULES, after_load=script)

    said = details(run)["after_load"]
    assert "published with 1,804 rows" in said
    assert "sale holds 1,800, where 9,000 were read" in said
    assert "account holds 3, where 1 were read" in said
    assert "tag" not in said
    document = str(list(blocks_of(pack_of(run))))
    assert "holds all" not in document
    assert "9,002 rows was published" not in document


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_a_table_that_after_load_drops_is_named(world, postgres, kind):
    target = SqliteFile(world) if kind == "sqlite" else postgres.target()
    said = details(world.mask(postgres.database(TABLES), target, RULES, after_load="DROP TABLE sale"))["after_load"]
    assert "published with 2 rows" in said
    assert "sale is gone" in said


def test_an_update_does_not_claim_the_rows_that_it_left_out(world, postgres):
    target = postgres.database("CREATE TABLE sale (n int PRIMARY KEY); INSERT INTO sale VALUES (1)")
    rules = {"public.sale": kept("n")}
    run = world.mask(postgres.database(TABLES), target, rules, tables=["public.sale"], load="update")
    assert details(run)["Row counts"] == "All 9,000 rows that were read were staged, table by table."
