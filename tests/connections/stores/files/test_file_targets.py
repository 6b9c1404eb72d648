"""Where a copy's tables go in a folder, declared dialects, and rules for a pattern."""

import gzip

import pytest

from governance.errors import Refusal
from tests.support.world import kept

AWKWARD = [None, "", " ", "\\N", 'say "hi"', "a,b", "c:\\new\\", "two\r\nlines", ",\n", "Total: 3 rows", "'"]


@pytest.mark.parametrize(
    "address",
    ["?trailer=0", "?escape=backslash", "?separator=%7C&quote='&trailer=2&header=3", "?columns=n,a,b&format=csv.gz"],
)
def test_null_and_empty_text_survive_an_extract_that_is_masked_and_loaded(world, postgres, address):
    table = "CREATE TABLE t (n int, a text, b text)"
    source, loaded, extract, masked = postgres.database(table), postgres.target(table), world.folder(), world.folder()
    with source.connect() as session:
        session.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", [(n, a, a) for n, a in enumerate(AWKWARD)])
    name = "public.t.csv" + ".gz" * ("gz" in address)

    run = world.mask(source, extract.url + address, {"public.t": kept("n", "a", "b")})
    extracted = world.folder({name: extract.read(name)})
    world.mask(extracted.url + address, masked.url + address, {name: kept("n", "a", "b")})
    copied = world.folder({name: masked.read(name)})
    world.mask(copied.url + address, loaded, {name: kept("n", "a", "b")}, load="truncate", target_tables={name: "t"})

    assert run.notes.targets == {"public.t": name}
    assert masked.read(name) == extract.read(name)
    assert loaded.rows("TABLE t ORDER BY n") == source.rows("TABLE t ORDER BY n")


def test_backslashes_keep_a_row_of_nulls_and_a_nullified_cell(world):
    source, target = world.folder({"t.csv": 'a,b\n\\N,\nx\\,y,"q\\"r"\nline\\\nbreak,""\n'}), world.folder()
    world.mask(source.url + "?escape=backslash", target, {"t.csv": kept("a", b="nullify")})
    assert target.read("t.csv") == b"a,b\n\\N,\nx\\,y,\nline\\\nbreak,\n"


def test_a_database_is_spelt_as_other_programs_expect(world, postgres):
    source, target = postgres.database("CREATE TABLE t AS SELECT 4.5::numeric(5,2) a, true b, 1 c"), world.folder()
    options = {"target_schema": "out", "column_map": {"public.t": {"a": "paid", "c": None}}}
    world.mask(source, target, {"public.t": kept("a", "b", "c")}, target_tables={"public.t": "t.tsv"}, **options)
    assert target.contents() == {"out": False, "out/t.tsv": b"paid\tb\n4.50\ttrue\n"}


@pytest.mark.parametrize(
    ("address", "content", "copy"),
    [
        ("?columns=a,b", "1;x\n2;y\n", "1;x\n2;y\n"),
        ("?columns=a,b&header=1&trailer=1", "HDR,Canary,7\n1,x\nTRL,Canary\n", "a,b\n1,x\n"),
        ("?trailer=0", "a,b\n1,x\nTotal: 1,\n", "a,b\n1,x\nTotal: 1,\n"),
        ("?quote=none", 'a,b\n"1,x\n', 'a,b\n"1,x\n'),
        ("?columns=a,b", "", ""),
    ],
)
def test_a_declared_dialect_is_read(world, address, content, copy):
    target = world.folder()
    world.mask(world.folder({"t.csv": content}).url + address, target, {"t.csv": kept("a", "b")})
    assert target.read("t.csv").decode() == copy


@pytest.mark.parametrize(("address", "said"), [("&header=1", "in another order"), ("", "starts with a header")])
def test_declared_columns_do_not_meet_a_header_that_disagrees(world, address, said):
    source = world.folder({"t.csv": "name,id\nCanary,1\n"}).url + "?columns=id,name" + address
    assert said in world.refusal(source, world.folder(), {"t.csv": kept("id", name="first_name")})


@pytest.mark.parametrize("option", ["quote=ab", "trailer=x", "format=doc", "format=fixed", "columns=a:1,b", "escape=x"])
def test_an_option_that_makes_no_sense_is_refused(world, option):
    with pytest.raises(Refusal, match=f"(?i){option.partition('=')[0]}"):
        world.apply(connections=[{"name": "c", "role": "source", "url": f"{world.folder().url}?{option}"}])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"target_tables": {"a.csv": "../a.csv"}}, "outside the target"),
        ({"target_tables": {"a.csv": "/etc/a.csv"}}, "outside the target"),
        ({"target_tables": {"a.csv": ".maskgov-staging/0.csv"}}, "hidden"),
        ({"target_tables": {"a.csv": "b.csv"}}, "would both go to b.csv"),
        ({"target_tables": {"a.csv": "a.xlsx#x/y"}}, "a sheet's name"),
        ({"target_tables": {"a.csv": "a.fwf"}}, "Declare its columns"),
        ({"column_map": {"a.csv": {"n": None}}}, "Correct column_map"),
        ({"load": "update"}, "cannot be loaded with update"),
        ({"after_load": "SELECT 1"}, "after_load"),
    ],
)
def test_what_files_cannot_take_is_refused_in_the_plan(world, options, said):
    source = world.folder({"a.csv": "n\n1\n", "b.csv": "n\n2\n"})
    assert said in world.refusal(source, world.folder(), {"*.csv": kept("n")}, **options)


def test_append_follows_the_file_that_is_there(world):
    source = world.folder({"t.csv": "a,b\nx;y,2\n"})
    target = world.folder({"t.csv": "B;extra;A\r\n1;é;w\r\nTotal: 1;;\r\n".encode("cp1252")})
    world.mask(source, target, {"t.csv": kept("a", "b")}, load="append")
    assert target.read("t.csv").decode("cp1252") == 'B;extra;A\r\n1;é;w\r\nTotal: 1;;\r\n2;;"x;y"\r\n'
    source.write("t.csv", "a,c\n1,2\n")
    assert "no column for t.csv.c" in world.refusal(source, target, {"t.csv": kept("a", "c")}, load="append")


def test_a_compressed_file_that_is_cut_short_fails_the_run(world):
    packed = gzip.compress(b"n\n" + b"".join(b"%d\n" % n for n in range(1000)))
    assert "cut short" in world.refusal(world.folder({"t.csv.gz": packed[:-9]}), world.folder(), {})


def test_a_pattern_rules_every_file_that_has_no_rules_of_its_own(world):
    files = dict.fromkeys(("orders_1.csv", "ORDERS_2.CSV", "orders_old.csv"), "id\n4711\n")
    source, target = world.folder(files), world.folder()
    run = world.mask(source, target, {"orders_*.csv": {"id": "key"}, "orders_old.csv": "empty"})
    assert {table.name for table in run.plan.content.tables} == set(files)
    assert target.read("orders_1.csv") == target.read("ORDERS_2.CSV") != source.read("orders_1.csv")
    assert target.read("orders_old.csv") == b"id\n"


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"o*.csv": kept("id"), "*_1.csv": {"id": "key"}}, "match orders_1.csv"),
        ({"o*.csv": kept("id"), "x*.csv": {"id": "key"}}, "no such table"),
        ({"o*.csv": kept("id", mail="email")}, "orders_1.csv.mail"),
    ],
)
def test_a_pattern_that_is_in_doubt_is_a_problem(world, rules, said):
    assert said in world.refusal(world.folder({"orders_1.csv": "id\n1\n"}), world.folder(), rules)
