import pytest

from tests.support.sqlite import SqliteFile
from tests.support.world import kept

TYPED = {
    "small smallint": "-32768",
    "big bigint": "9223372036854775807",
    "price numeric(12,3)": "120.500",
    "free numeric": "0.001",
    "single real": "1.1",
    "wide float8": "0.30000000000000004",
    "flag boolean": "true",
    "token uuid": "'123e4567-e89b-12d3-a456-426614174000'",
    "day date": "'1970-03-10'",
    "clock time": "'10:20:00.5'",
    "moment timestamp": "'2024-03-31 02:30:00'",
    "instant timestamptz": "'2024-03-31 02:30:10.25+02'",
    "doc jsonb": """'{"a": 1.10}'""",
    "photo bytea": r"'\x00ff27'",
    "padded char(6)": "'007'",
    "tags text[]": "'{a,b}'",
}
NAMES = [column.split()[0] for column in TYPED]


@pytest.fixture(params=["mariadb", "sqlite"])
def new(request, world):
    if request.param == "sqlite":
        return lambda script="": SqliteFile(world, script)
    return request.getfixturevalue("mariadb").target


def test_values_come_back_to_postgresql_as_they_left(world, postgres, new):
    table = f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(TYPED)});"
    source = postgres.database(
        f"{table} INSERT INTO t VALUES (1, {', '.join(TYPED.values())}); INSERT INTO t VALUES (2)"
    )
    between, back, created = new(), postgres.target(table), postgres.target()

    world.mask(source, between, {"public.t": kept("id", *NAMES)})
    world.mask(between, back, {"t": kept("id", *NAMES)}, load="append")
    world.mask(between, created, {"t": kept("id", *NAMES)})

    assert back.rows("TABLE t ORDER BY 1") == source.rows("TABLE t ORDER BY 1")
    query = "SELECT big, price, wide, day, clock, moment, photo FROM t ORDER BY id"
    assert created.rows(query) == source.rows(query)


def test_one_value_masks_one_way_whatever_its_type(world, postgres, new):
    script = """CREATE TABLE t (n int, price decimal(9,2), code char(8), seen timestamp(3) NULL, day date);
        INSERT INTO t VALUES (1, 4700.00, 'AB12', '2021-05-06 07:08:10.5', '2021-05-06')"""
    shift = {"technique": "date_shift", "subject": "price"}
    rules = kept("n", price="key", code="key", seen=shift, day=shift)
    ours, theirs = postgres.target(), postgres.target()

    world.mask(postgres.database(script), ours, {"public.t": rules})
    world.mask(new(script), theirs, {"t": rules})

    query = "SELECT price, code::text, seen, day FROM t"
    assert theirs.rows(query) == ours.rows(query)


def test_new_tables_get_keys_that_hold(world, postgres, new):
    source = postgres.database("""CREATE TABLE parent (id bigint PRIMARY KEY, code text UNIQUE);
        CREATE TABLE child (parent int REFERENCES parent); INSERT INTO parent VALUES (1, 'a'), (2, 'A');
        INSERT INTO child VALUES (2)""")
    target = new()
    job = world.job(source, target, {"public.parent": kept("id", "code"), "public.child": {}}, load="replace")

    world.succeed(job)
    world.succeed(job)

    assert target.column("SELECT code FROM child JOIN parent ON id = parent") == ["A"]
    assert "no parent" in str(world.attempt(world.change(job, after_load="UPDATE child SET parent = 9")).problems)


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("varchar(3)", "four", "more than 3 characters"),
        ("decimal(5,1)", "1.25", "would be rounded"),
        ("bigint", "9223372036854775808", "a number outside"),
        ("date", "2024-03-17 10:00", "cut off"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(world, new, column, value, said):
    source, target = world.folder({"t.csv": f"n,a\n1,{value}\n"}), new(f"CREATE TABLE t (n int, a {column})")

    problem = world.failure(source, target, {"t.csv": kept("n", "a")}, load="append")

    assert said in problem
    assert target.rows("SELECT * FROM t") == []


def test_what_one_database_would_change_without_a_word_is_an_error(world, mariadb):
    for make, column, value in [
        (mariadb.target, "enum('a', 'b')", "2"),
        (mariadb.target, "set('a', 'b')", "3"),
        (mariadb.target, "year", "24"),
        (mariadb.target, "double(5,1)", "1.25"),
        (lambda script: SqliteFile(world, script), "STRING", "007"),
    ]:
        source, target = world.folder({"t.csv": f"n,a\n1,{value}\n"}), make(f"CREATE TABLE t (n int, a {column})")

        assert "does not fit t.a" in world.failure(source, target, {"t.csv": kept("n", "a")}, load="append")


def test_sqlite_refuses_a_decimal_that_it_would_round(world, postgres):
    source = postgres.database("CREATE TABLE t AS SELECT 1234567890.123456789 AS a")

    assert "would be rounded" in world.failure(source, SqliteFile(world), {"public.t": kept("a")})
