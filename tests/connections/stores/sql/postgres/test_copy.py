"""Schemas that a copy must survive. The source's role can only read; the target's is no superuser."""

import pytest

from connections.services import check_connection
from runs.models import State
from tests.support.dumps import dump_of, restore_postgres
from tests.support.world import kept

PERSON = """CREATE TABLE person (id serial PRIMARY KEY, email text UNIQUE);
    INSERT INTO person (email) SELECT 'ida.quill' || n || '@northmail.org' FROM generate_series(1, 50) n;"""
RULES = {"public.person": {"id": "key", "email": "email"}}


@pytest.fixture(params=["directly", "sql.gz", "pg_dump"])
def copy_of(request, world, postgres):
    """A dump, once restored, must give what a direct copy gives."""

    def make(source, rules, **options):
        target = postgres.target()
        if request.param == "directly":
            world.mask(source, target, rules, **options)
            return target
        return restore_postgres(dump_of(world, source, rules, request.param, **options)[1], target)

    return make


@pytest.fixture
def copy(copy_of, postgres):
    def make(script, rules, **options):
        source = postgres.database(script)
        return source, copy_of(source.seen_by("reader"), rules, **options)

    return make


def test_the_whole_schema_arrives_and_can_be_replaced(world, postgres):
    source = postgres.database(
        PERSON
        + r"""
        CREATE SCHEMA "Odd. Name"; CREATE EXTENSION citext; CREATE EXTENSION pg_trgm;
        CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE TYPE pair AS (a int, b mood);
        CREATE TYPE span AS RANGE (subtype = float8); CREATE DOMAIN code AS varchar(5) CHECK (VALUE <> '');
        CREATE COLLATION plain (locale = 'C'); CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
        CREATE FUNCTION everyone() RETURNS SETOF person LANGUAGE sql BEGIN ATOMIC SELECT * FROM person; END;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '100%% fired'; END $$;
        CREATE PROCEDURE idle() LANGUAGE sql AS 'SELECT 1'; CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
        CREATE OPERATOR ## (rightarg = int, function = twice); CREATE CAST (mood AS int) WITH INOUT;
        CREATE TABLE "Odd. Name"."a""b %s :x \c" ("^c$" pair, "*" code COLLATE plain, n int CHECK (twice(n) > 0),
        who citext);
        INSERT INTO "Odd. Name"."a""b %s :x \c" VALUES ((1, 'calm'), 'abc', 3, 'Ida');
        CREATE INDEX ON person USING gin (email gin_trgm_ops); CREATE STATISTICS figures ON id, email FROM person;
        ALTER TABLE person ADD CHECK (id < 0) NOT VALID; COMMENT ON COLUMN person.email IS 'it''s private';
        CREATE TRIGGER touched BEFORE INSERT ON person FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE VIEW grouped AS SELECT id, email FROM person GROUP BY id;
        CREATE MATERIALIZED VIEW listed AS SELECT * FROM grouped; CREATE VIEW on_top AS SELECT * FROM listed;
        CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS n WITH NO DATA;
        CREATE RULE quiet AS ON DELETE TO person DO INSTEAD NOTHING;
        CREATE TABLE no_columns (); INSERT INTO no_columns DEFAULT VALUES"""
    )
    target = postgres.target()
    rules = RULES | {'Odd. Name.a"b %s :x \\c': kept("^c$", "n", **{"*": "scramble", "who": "first_name"})}
    before = source.dump()
    job = world.job(source.seen_by("reader"), target, RULES, load="replace")
    check_connection(actor=world.engineer, connection=job.source)  # which shows that * is a column's name
    world.apply(rulesets=[{"name": job.name, "tables": rules}])
    for _ in range(2):
        assert world.attempt(job).problems == []
        assert target.dump("-s") == postgres.database(source.dump("-s")).dump("-s")
        assert target.value("SELECT count(*) FROM on_top JOIN person USING (id, email)") == 50
        assert target.value("SELECT count(*) FROM no_columns") == 1
    assert target.column("SELECT matviewname FROM pg_matviews WHERE NOT ispopulated") == ["unfilled"]
    assert source.dump() == before

    for kind in ("sql", "pg_dump"):
        folder = world.folder()
        world.apply(connections=[{"name": job.target.name, "role": "target", "url": f"{folder.url}?format={kind}"}])
        restored = restore_postgres(folder.path / world.succeed(job).dump.file, postgres.target())
        assert restored.dump() == target.dump()


def test_kept_values_arrive_unchanged_whatever_the_databases_settings(copy_of, postgres):
    source = postgres.database(r"""CREATE TABLE t (a text, b float8, c interval, d timestamptz, e bytea, f money,
        g json, h date);
        INSERT INTO t VALUES (E'\ufeffx\t\\N\n\\.\n"', 0.1::float8 + 0.2, '-1 day 2 hours', '2020-02-03 04:05+07',
        '\x00ff', 1.5,
            '{"a":1,  "a":2}', '2020-02-03'), ('', NULL, NULL, NULL, '', NULL, 'null', 'infinity'), ('x^', 'NaN',
        NULL, NULL, NULL, NULL, NULL, NULL)""")
    before = source.dump("-a")
    settings = [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "extra_float_digits = -5",
        "TimeZone = 'Asia/Tokyo'",
        "bytea_output = escape",
    ]
    source.run(";".join(f"ALTER DATABASE {source.name} SET {setting}" for setting in settings))
    assert copy_of(source, {"public.t": kept(*"abcdefgh")}).dump("-a") == before


def test_a_table_of_one_column_keeps_its_odd_rows(copy):
    firsts = dict(zip("abcde", ["''", "NULL", "'x^ like zlib'", r"E'\\.'", r"E'\ufeff'"], strict=True))
    table = "CREATE TABLE {0} (a text); INSERT INTO {0} VALUES ({1}), (''), (NULL), ({1});"
    source, target = copy(
        "".join(table.format(*one) for one in firsts.items()), {f"public.{name}": kept("a") for name in firsts}
    )
    for name in firsts:
        assert target.rows(f"TABLE {name}") == source.rows(f"TABLE {name}")


def test_values_that_a_type_holds_equal_are_masked_alike(copy):
    _, target = copy(
        """CREATE TABLE t (a char(12), b varchar(12), c numeric(9, 2), d smallint, e text);
        INSERT INTO t VALUES ('AB 12', 'AB 12', 4200, 4200, '4200')""",
        {"public.t": dict.fromkeys("abcde", "key")},
    )
    assert target.value("SELECT a = b AND b <> 'AB 12' AND c = d AND d::text = e AND d <> 4200 FROM t")


def test_escapes_are_masked_as_what_they_stand_for(copy):
    _, target = copy(r"CREATE TABLE t AS SELECT E'ab\ncd\\n\te' AS a", {"public.t": {"a": "scramble"}})
    assert target.value(r"SELECT a ~ E'^[a-z]{2}\n[a-z]{2}\\\\[a-z]\t[a-z]$' AND a !~ 'ab.cd' FROM t")


def test_a_source_in_another_encoding_is_read_as_text(world, postgres):
    script = "CREATE TABLE t AS SELECT 'Zoë' AS a, 'Zoë' AS é"
    source, target = (
        postgres.database(script, options="ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"),
        postgres.target(),
    )
    world.mask(source, target, {"public.t": kept("é", a="scramble")})
    assert target.value("SELECT é = 'Zoë' AND a ~ '^[A-Z][a-z]{2}$' FROM t")


def test_foreign_keys_follow_through_cycles_and_composites(copy):
    source, target = copy(
        """CREATE TABLE team (id uuid PRIMARY KEY, captain int NOT NULL);
        CREATE TABLE player (id int PRIMARY KEY, shirt int, team uuid NOT NULL REFERENCES team,
        mentor int REFERENCES player);
        CREATE TABLE deal (player bigint REFERENCES player, day date, PRIMARY KEY (player, day));
        CREATE TABLE bonus (day date, who bigint, FOREIGN KEY (who, day) REFERENCES deal);
        INSERT INTO team VALUES (md5('a')::uuid, 7001); INSERT INTO player VALUES (7001, 9, md5('a')::uuid, 7001);
        INSERT INTO deal VALUES (7001, '2020-01-01'); INSERT INTO bonus VALUES ('2020-01-01', 7001);
        ALTER TABLE team ADD FOREIGN KEY (captain) REFERENCES player""",
        {"public.team": {"id": "key"}, "public.player": kept("shirt", id="key"), "public.deal": {"day": "date_shift"}},
    )
    assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated") == 5
    assert not set(target.rows("TABLE bonus")[0]) & set(source.rows("TABLE bonus")[0])


def test_partitions_are_ruled_and_loaded_through_their_parent(copy):
    _, target = copy(
        PERSON
        + """CREATE TABLE visit (person int, n int) PARTITION BY HASH (person);
        CREATE TABLE visit_0 PARTITION OF visit FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE visit_1 (n int, person int REFERENCES person);
        ALTER TABLE visit ATTACH PARTITION visit_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE INDEX ON visit (n); INSERT INTO visit SELECT id, id FROM person""",
        RULES | {"public.visit": kept("n")},
    )
    assert target.rows("SELECT count(*), count(*) FILTER (WHERE n = id) FROM visit JOIN person ON id = person") == [
        (50, 0)
    ]


def test_a_parents_rule_covers_inherited_columns_and_rows_are_copied_once(copy):
    _, target = copy(
        PERSON
        + "CREATE TABLE staff (desk int) INHERITS (person); INSERT INTO staff VALUES (900, 'boss@northmail.org', 1)",
        RULES | {"public.staff": kept("desk", "email")},
    )
    assert target.rows("SELECT count(*), count(*) FILTER (WHERE email LIKE '%northmail%') FROM person") == [(51, 0)]


def test_generated_columns_are_computed_again(copy):
    _, target = copy(
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, loud text GENERATED ALWAYS AS (upper(name)) STORED,
        name text);
        INSERT INTO t (name) VALUES ('Ysolmira')""",
        {"public.t": kept("id", name="first_name")},
    )
    assert target.value("SELECT id = 1 AND loud = upper(name) AND name <> 'Ysolmira' FROM t")


def test_sequences_give_unused_numbers(copy):
    _, target = copy(
        PERSON
        + """CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE free; CREATE SEQUENCE unused START 5;
        SELECT setval('free', 70);
        CREATE TABLE t (n int DEFAULT nextval('down')); INSERT INTO t SELECT nextval('down') FROM
        generate_series(1, 12)""",
        RULES | {"public.t": {"n": "key"}},
    )
    assert target.value("SELECT nextval('person_id_seq') = (SELECT max(id) + 1 FROM person)")
    assert target.value("SELECT nextval('down') = (SELECT min(n) - 1 FROM t)")
    assert target.rows("SELECT nextval('free'), nextval('unused')") == [(71, 5)]


def test_position_does_not_give_a_key_away(copy):
    _, target = copy(
        "CREATE TABLE t AS SELECT n AS id, n AS was FROM generate_series(1000, 9999) n",
        {"public.t": kept("was", id="key")},
    )
    assert abs(target.value("SELECT corr(place, was) FROM (SELECT row_number() OVER () AS place, was FROM t) q")) < 0.1


def test_rows_cross_many_batches(copy, monkeypatch):
    monkeypatch.setattr("connections.stores.sql.postgres.reader.BATCH_BYTES", 5000)
    source, target = copy(
        r"CREATE TABLE t AS SELECT n, repeat(E'\\.\n', n % 7 * 400) AS a FROM generate_series(1, 700) n",
        {"public.t": kept("n", "a")},
    )
    assert target.rows("TABLE t") == source.rows("TABLE t")


def test_an_empty_table_keeps_its_definition(copy):
    _, target = copy(
        PERSON + "CREATE TABLE note (person int REFERENCES person); INSERT INTO note VALUES (1)",
        {"public.person": "empty", "public.note": {"person": "nullify"}},
    )
    assert (target.rows("TABLE person"), target.rows("TABLE note")) == ([], [(None,)])


def test_tables_that_the_job_leaves_out_need_no_rule_or_privilege(world, postgres):
    source = postgres.database(
        PERSON
        + """CREATE TABLE "Secret" (id serial PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE rest PARTITION OF "Secret" DEFAULT;
        CREATE VIEW peek AS TABLE "Secret"; COMMENT ON VIEW peek IS 'x'; CREATE INDEX ON rest (id);
        ALTER TABLE person ADD secret int REFERENCES "Secret"; GRANT SELECT ON person, person_id_seq TO loader"""
    )
    target = postgres.target()
    run = world.mask(
        source.seen_by("loader"), target, {"public.person": kept("id", "secret", email="email")}, tables=["public.p*"]
    )
    assert target.column(
        "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'S') AND oid > 16384 ORDER BY 1"
    ) == ["person", "person_id_seq"]
    assert "view public.peek" in " ".join(run.notes.warnings)


def test_nothing_that_leads_back_to_production_is_copied(copy):
    _, target = copy(
        PERSON
        + """CREATE EXTENSION postgres_fdw; CREATE EXTENSION pg_buffercache;
        CREATE SERVER prod FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '1');
        CREATE USER MAPPING FOR reader SERVER prod OPTIONS (user 'x', password 'Hunter2');
        CREATE FOREIGN TABLE far (n int) SERVER prod; CREATE VIEW near AS TABLE far;
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE FUNCTION noted() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
        CREATE EVENT TRIGGER noting ON ddl_command_end EXECUTE FUNCTION noted();
        COMMENT ON EVENT TRIGGER noting IS 'x'""",
        RULES,
    )
    assert not [
        word for word in ("Hunter2", "SERVER", "FOREIGN", "PUBLICATION", "EVENT TRIGGER") if word in target.dump()
    ]


def test_only_large_objects_that_a_kept_column_refers_to_travel(world, postgres):
    source = postgres.database(
        "CREATE TABLE t AS SELECT lo_from_bytea(0, 'logo') AS a, lo_from_bytea(0, 'passport') AS b"
    )
    target = postgres.target()
    job = world.job(source, target, {"public.t": kept("a", b="nullify")}, load="replace")
    for _ in range(2):
        assert world.attempt(job).state == State.SUCCEEDED
        assert target.column("SELECT lo_get(oid) FROM pg_largeobject_metadata") == [b"logo"]


def test_row_security_arrives_after_the_views_are_filled(world, postgres, copy_of):
    source, target = postgres.database(PERSON), postgres.target()
    source.run("""CREATE MATERIALIZED VIEW everyone AS TABLE person;
        CREATE POLICY few ON person TO reader USING (id < 5);
        ALTER TABLE person ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    assert "Row-level security hides rows of public.person" in world.refusal(source.seen_by("reader"), target, RULES)
    target = copy_of(source, RULES)
    assert target.rows("SELECT (SELECT count(*) FROM everyone), (SELECT count(*) FROM person)") == [(50, 0)]


def test_a_sequence_that_only_the_application_knows_stays_ahead_of_its_keys(copy):
    _, target = copy(
        """CREATE SEQUENCE shared; CREATE SEQUENCE other; SELECT setval('other', 3);
        CREATE TABLE t (id bigint PRIMARY KEY);
        INSERT INTO t SELECT nextval('shared') FROM generate_series(1, 1200)""",
        {"public.t": {"id": "key"}},
    )
    assert target.rows("SELECT nextval('shared') > (SELECT max(id) FROM t), nextval('other')") == [(True, 4)]


def test_functions_find_what_they_found_in_the_source(copy, postgres):
    # From version 17, an index or a materialized view is built without the search path, in the source too.
    is_older = postgres.main.value("SELECT current_setting('server_version_num')::int < 170000")
    path = "" if is_older else "SET search_path = public"
    _, target = copy(
        f"""CREATE EXTENSION unaccent;
        CREATE FUNCTION plain(text) RETURNS text IMMUTABLE LANGUAGE sql {path} AS 'SELECT unaccent($1)';
        CREATE FUNCTION is_filled(text) RETURNS bool LANGUAGE sql AS 'SELECT length(unaccent($1)) > 0';
        CREATE TABLE t (a text CHECK (is_filled(a))); INSERT INTO t VALUES ('é'); CREATE INDEX ON t (plain(a));
        CREATE MATERIALIZED VIEW z AS TABLE t;
        CREATE FUNCTION one() RETURNS text LANGUAGE sql {path} AS 'SELECT plain(a) FROM z';
        CREATE MATERIALIZED VIEW a AS SELECT one()""",
        {"public.t": kept("a")},
    )
    assert target.rows("TABLE a") == [("e",)]


def test_a_job_that_leaves_tables_out_takes_only_what_its_own_tables_need(world, postgres):
    source = postgres.database(
        """CREATE SCHEMA secret; CREATE SEQUENCE secret.s; CREATE FUNCTION secret.f() RETURNS text RETURN 'Hunter2';
        CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE a (m mood); CREATE TABLE b (n int); CREATE VIEW of_b AS TABLE b;
        CREATE FUNCTION helper() RETURNS int RETURN 1; CREATE FUNCTION unused() RETURNS int RETURN 2;
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = helper(); RETURN NEW; END';
        CREATE TRIGGER filling BEFORE INSERT ON b FOR EACH ROW EXECUTE FUNCTION fill();
        GRANT SELECT ON a, b TO loader"""
    )
    target = postgres.target()
    for table, column in (("public.a", "m"), ("public.b", "n")):
        world.mask(source.seen_by("loader"), target, {table: kept(column)}, tables=[table])
    target.run("INSERT INTO b VALUES (0)")
    assert target.rows("TABLE of_b") == [(1,)]
    assert not [word for word in ("secret", "unused") if word in target.dump()]
