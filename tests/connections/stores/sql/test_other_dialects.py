"""No SQL Server or Oracle is run here. Their SQL is compiled and parsed,
and the path that they share runs on PostgreSQL."""

import sys
from types import SimpleNamespace

import polars as pl
import psycopg
import pytest
import sqlalchemy as sa
import sqlglot

from connections.catalogue import Column, Table
from connections.opening import access_policy
from connections.stores import STORES, store_for
from connections.stores.mapping import Mapped
from connections.stores.portable import Misfit, Portable
from connections.stores.sql.alchemy import adopt
from connections.stores.sql.merging import Merge
from connections.stores.sql.mssql import MssqlSession, MssqlStore, spell
from connections.stores.sql.oracle import OracleSession
from connections.stores.sql.protection import Protection
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.types import TypeMap
from governance.errors import Refusal
from tests.support.servers import free_port
from tests.support.world import kept


class Recorder:
    """In the place of a connection: compiles what it is given, and gives every query one answer, or that of a word."""

    def __init__(self, driver, answer, **by_word):
        self.dialect, self.said, self._answer = sa.create_engine(f"{driver}://").dialect, [], answer
        self.connection, self._by_word = SimpleNamespace(dbapi_connection=None), by_word

    def exec_driver_sql(self, statement, **_):
        self.said.append(statement)
        answer = next((answer for word, answer in self._by_word.items() if word in statement), self._answer)
        return SimpleNamespace(all=lambda: answer if isinstance(answer, list) else [(answer,)])

    def execute(self, statement, parameters=None):
        self.parameters = parameters
        return self.exec_driver_sql(str(statement.compile(dialect=self.dialect)))


def recording(name):
    if name == "oracle":
        return OracleSession(Recorder("oracle+oracledb", 0))
    return MssqlSession(Recorder("mssql+pymssql", 6 if name == "synapse" else 3))


def column_of(session, spelling, name="a"):
    return Column(name=name, type=spelling, **session.column_type(spelling).model_dump())


def merge_of(session, columns):
    mapped = Mapped(None, session.own_table("t"), False, {c.name: c for c in columns}, (columns[0].name,))
    return Merge(mapped, session.table(session.own_table("s")), session.table(mapped.name), session.quote)


@pytest.mark.parametrize("name", ["mssql", "synapse", "oracle"])
def test_the_statements_for_every_type_are_the_dialects_own(name):
    session = recording(name)
    spellings = [*session.types.integers.values(), *session.types.others.values(), session.types.keyed_text]
    columns = [column_of(session, spelling, f'odd]"{n}') for n, spelling in enumerate(spellings)]
    table, merge, said = session.own_table("t"), merge_of(session, columns), session.connection.said
    said.clear()

    session.create_table(table, columns, session.enforced([f"PRIMARY KEY ({session.quote(columns[0].name)})"]))
    session.create_stage(merge)
    merge.count_matches(lambda query: session.value(query) * 0)
    session.insert_staged(merge)
    said += [session.update_statement(merge, [session.quote(columns[1].name)])]
    said += [session.query(table, [*map(session.selected, columns)], session.sampling_clause(5))]

    trees = [sqlglot.parse_one(statement.replace("%(name)s", "@name"), session.grammar) for statement in said]
    assert {tree.key for tree in trees} == {"create", "select", "insert", "merge"}
    assert ("PRIMARY KEY" in "".join(said)) is (name != "synapse")


@pytest.mark.parametrize(
    ("name", "spelling", "cell", "canonical"),
    [
        ("mssql", "uniqueidentifier", "123E4567-E89B-12D3-A456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
        ("mssql", "bit", "1", "t"),
        ("mssql", "money", "12.5000", "12.5"),
        ("mssql", "nchar(6) COLLATE Latin1_General_CI_AS", "ab    ", "ab"),
        ("mssql", "datetime2(7)", "2024-03-17 10:00:00.0000000", "2024-03-17 10:00:00"),
        ("mssql", "datetimeoffset(7)", "2024-03-17 10:00:00.5000000 +02:00", "2024-03-17 08:00:00.5+00"),
        ("oracle", "NUMBER", "-.5", "-0.5"),
        ("oracle", "NUMBER(10, 0)", "100", "100"),
        ("oracle", "DATE /* with time */", "2024-03-17 10:00:00", "2024-03-17 10:00:00"),
    ],
)
def test_cells_are_decoded_as_postgresql_would_give_them(name, spelling, cell, canonical):
    session = recording(name)

    assert session.decode(pl.Series([cell, None]), column_of(session, spelling)).to_list() == [canonical, None]


@pytest.mark.parametrize(
    ("name", "spelling", "fits", "does_not"),
    [
        ("mssql", "tinyint", "255", "-1"),
        ("mssql", "datetime", "2024-03-17 10:00:00.003", "2024-03-17 10:00:00.001"),
        ("mssql", "smalldatetime", "2024-03-17 10:01:00", "2024-03-17 10:00:30"),
        ("oracle", "NUMBER(19)", str(2**63), str(10**19)),
        ("oracle", "NUMBER(5, 2)", "999.99", "0.001"),
        ("oracle", "NUMBER", "0." + "1" * 38, "0." + "1" * 39),
        ("oracle", "VARCHAR2(3 CHAR)", "abc", ""),
    ],
)
def test_what_the_server_would_change_does_not_fit(name, spelling, fits, does_not):
    session = recording(name)
    column = column_of(session, spelling).model_copy(update={"nullable": False})

    def fit(value):
        return session.fit(Portable.of(column).fit(pl.Series([value])), column).item()

    assert fit(fits) == fits
    with pytest.raises(Misfit):
        fit(does_not)


def test_identity_columns_take_the_masked_numbers():
    mssql, oracle = recording("mssql"), recording("oracle")
    counted = column_of(mssql, spell("int", 4, 10, 0, None, is_identity=True), "id")

    mssql.insert("dbo.t", [counted, column_of(mssql, "nvarchar(9)")], pl.DataFrame({"c0": ["7"], "c1": ["a\\\nb"]}))

    assert mssql.connection.said[-3:] == [
        "SET IDENTITY_INSERT [dbo].[t] ON",
        "INSERT INTO dbo.t (id, a) VALUES (%(maskgov_c0)s, %(maskgov_c1)s)",
        "SET IDENTITY_INSERT [dbo].[t] OFF",
    ]
    assert mssql.connection.parameters == [{"maskgov_c0": "7", "maskgov_c1": "a\\\\\n\nb"}]
    spelling = oracle.spelling({"type": sa.dialects.oracle.NUMBER(10, 0), "identity": {"always": True}})
    assert oracle.finishing("t", [column_of(oracle, spelling, "id")]) == [
        'ALTER TABLE "T" MODIFY "ID" GENERATED BY DEFAULT AS IDENTITY (START WITH LIMIT VALUE)'
    ]


@pytest.mark.parametrize(("scheme", "driver"), [("mssql", "pymssql"), ("oracle", "oracledb")])
def test_a_closed_port_and_a_missing_extra_are_named(world, monkeypatch, scheme, driver):
    url = f"{scheme}://user@127.0.0.1:{free_port()}/db"
    store = store_for(url)(url, "secret", access_policy())

    with pytest.raises(Refusal, match=r"Could not connect to 127\.0\.0\.1") as refused:
        store.probe(as_target=False)
    assert refused.value.is_transient
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(Refusal, match=rf"maskgov\[{scheme}\]"):
        store.probe(as_target=False)


@pytest.mark.parametrize(("scheme", "port"), [("mysql", 3306), ("mssql", 1433), ("oracle", 1521)])
def test_an_address_has_one_spelling_and_no_password(world, scheme, port):
    store = store_for(f"{scheme}:")

    address = store.parse(f"{scheme}://ann:p%40ss@LOCALHOST/shop", access_policy())

    assert (address.url, address.password) == (f"{scheme}://ann@localhost:{port}/shop", "p@ss")
    assert store.parse(f"{scheme}://localhost/shop", access_policy()).server == address.server == f"localhost:{port}"
    assert store.describe(f"{scheme}://localhost/shop").endswith("database shop on localhost")


class PlainSession(ServerSession):
    """Nothing but what every dialect has to say."""

    label, grammar, default_schema, causes = "plain SQL", "postgres", "public", {}
    dialect_name = "plain"
    nulls_collide = True
    types = TypeMap({2**63: "bigint"}, "numeric({},{})", 38, "real", "varchar({})", 999, "text", {"text": "text"})

    def interrupt(self):
        self.driver.cancel()

    def code_of(self, error):
        return error.sqlstate

    def identity(self):
        return f"plain:{self.value('SELECT current_database()')}/"

    def version(self):
        return self.label

    def is_read_only(self):
        return False

    def lock(self, purpose, seconds=0):
        return self.value("SELECT pg_advisory_lock(1) IS NOT NULL")

    def row_estimates(self, names):
        return {}

    def definitions(self):
        return []

    def take_snapshot(self):
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ")

    def rename(self, pairs):
        for old, new in pairs:
            self.run(f"ALTER TABLE {self.table(old)} RENAME TO {self.quote(self.split(new)[1])}")


class PlainStore(MssqlStore):
    schemes, example = ("plain",), "plain://user@host/database"

    def protection(self, server, session):
        return Protection.NONE

    def log_in(self, server):
        url = server.url.replace("plain", "postgresql", 1)
        return PlainSession(
            adopt(psycopg.connect(url, password=server.password, autocommit=True), "postgresql+psycopg")
        )


def test_the_shared_path_loads_a_database_with_schemas_and_its_own_checks(world, postgres, request):
    STORES.append(PlainStore)
    request.addfinalizer(STORES.pop)
    source = postgres.database("""CREATE TABLE person (id int PRIMARY KEY, email varchar(50) UNIQUE);
        CREATE TABLE visit (n int PRIMARY KEY, person int REFERENCES person, paid numeric(6,2), photo bytea);
        INSERT INTO person VALUES (1001, 'ida.quill@northmail.org'); INSERT INTO visit VALUES (1, 1001, 2.50, 'ab')""")
    target, rules = postgres.target(), {"public.person": {"id": "key", "email": "email"}}
    plain = [database.url.replace("postgresql", "plain") for database in (source, target)]
    job = world.job(*plain, rules | {"public.visit": kept("n", "paid", "photo")}, load="replace")

    world.succeed(job)
    world.succeed(world.change(job, after_load="UPDATE public.visit SET paid = 9"))
    assert target.value("SELECT paid FROM visit") == 9
    for load in ("upsert", "truncate"):
        target.run("UPDATE visit SET paid = 9")
        world.succeed(world.change(job, load=load, after_load=""))
        query = "SELECT paid, photo FROM visit JOIN person ON id = person WHERE email LIKE '%example%'"
        assert target.rows(query) == [(2.5, b"ab")]

    tables = target.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")
    assert tables == ["maskgov_journal", "person", "visit"]
    assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 1


def test_a_unique_key_with_nulls_becomes_an_index_that_leaves_them_out(world, postgres, request):
    STORES.append(PlainStore)
    request.addfinalizer(STORES.pop)
    source = postgres.database("""CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, n int NOT NULL UNIQUE);
        CREATE TABLE child (code int REFERENCES t (code)); INSERT INTO t VALUES (1, NULL, 1), (2, NULL, 2)""")
    target = postgres.target()

    run = world.mask(source, target.url.replace("postgresql", "plain"), {"public.t": kept("id", "code", "n")})

    indexes = target.column("SELECT split_part(indexdef, 'btree ', 2) FROM pg_indexes WHERE tablename = 't'")
    assert sorted(indexes) == ["(code) WHERE (code IS NOT NULL)", "(id)", "(n)"]
    assert "public.child get no such foreign key" in str(run.notes.warnings)
    assert "Experimental: maskgov has never been run against" in str(run.notes.warnings)
    assert recording("mssql").nulls_collide


def sql_server(name, **answers):
    usual = {"EngineEdition": 3, "ServerName": name, "LOWER": "shop", "Updateability": "READ_WRITE"}
    return MssqlSession(Recorder("mssql+pymssql", None, **usual | answers))


def test_the_replicas_of_an_availability_group_are_one_place():
    grouped = {sql_server(name, group_database_id="7A").identity() for name in ("one", "two")}
    others = {sql_server(name, group_database_id=none).identity() for name, none in (("one", None), ("two", "0-0"))}
    assert (len(grouped), len(grouped | others)) == (1, 3)


@pytest.mark.parametrize(
    ("state", "ours", "theirs", "is_replica"),
    [
        ("READ_ONLY", "7A", "7A", True),
        ("READ_ONLY", None, None, True),
        ("READ_ONLY", "7A", "8B", False),
        ("READ_WRITE", "7A", "7A", False),
    ],
)
def test_a_read_only_copy_knows_its_primary(state, ours, theirs, is_replica):
    source = sql_server("one", Updateability=state, service_broker_guid=ours)
    assert source.is_replica_of(sql_server("two", service_broker_guid=theirs)) is is_replica


def test_synapse_is_sent_nothing_that_it_refuses(world, monkeypatch):
    sent = {}

    def connect(**options):
        sent.update(options)
        raise Refusal("That is far enough.")

    monkeypatch.setattr("pymssql.connect", connect)
    with pytest.raises(Refusal, match="far enough"):
        MssqlStore("mssql://user@127.0.0.1/db", "", access_policy()).probe(as_target=True)
    assert "TEXTSIZE" in sent["conn_properties"]
    assert "CURSOR_CLOSE_ON_COMMIT" not in sent["conn_properties"]
    assert [recording(name).connection.dialect.use_insertmanyvalues for name in ("synapse", "mssql")] == [False, True]


@pytest.mark.parametrize("spelling", ["json", "xml", "sql_variant", "ntext"])
def test_sql_server_is_asked_for_the_whole_of_a_long_value(spelling):
    session = recording("mssql")
    assert session.selected(column_of(session, spelling)) == "CAST([a] AS nvarchar(max))"


def test_oracles_own_types_are_spelt_as_oracle_does_or_refused():
    types, unknown = sa.dialects.oracle, sa.types.NULLTYPE
    reflected = {
        "TIMESTAMP(6)": types.TIMESTAMP(),
        "TIMESTAMP(9) WITH TIME ZONE": types.TIMESTAMP(timezone=True),
        "INTERVAL DAY(5) TO SECOND(9)": types.INTERVAL(),
        **dict.fromkeys(["INTERVAL YEAR(2) TO MONTH", "XMLTYPE", "LONG RAW", "UROWID", "SDO_GEOMETRY"], unknown),
        "BFILE": types.BFILE(),
    }
    stated = [(f"C{number}", spelt) for number, spelt in enumerate(reflected)]
    found = [{"name": n.lower(), "type": reflected[spelt], "nullable": True, "default": None} for n, spelt in stated]
    session = OracleSession(Recorder("oracle+oracledb", stated))

    declared = session.columns(SimpleNamespace(get_columns=lambda *_: found), "t")

    columns = tuple(column_of(session, one.type, one.name) for one in declared)
    assert [column.type for column in columns[:7]] == ["TIMESTAMP", *list(reflected)[1:7]]
    assert Portable.of(columns[1]).fit(pl.Series(["2024-03-17 10:00:00.123456789+00"]))[0].endswith("789+00")
    assert (session.selected(columns[4]), columns[5].is_binary) == ('XMLSERIALIZE(CONTENT "C4")', True)
    assert "as in t.c7, t.c8." in session.schema([Table(name="t", columns=columns)], []).problems[0]
