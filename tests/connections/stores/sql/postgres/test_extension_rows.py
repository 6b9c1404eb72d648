"""The rows that users add to an extension's own tables."""

import pytest

from tests.support.world import kept

GRID = """INSERT INTO spatial_ref_sys SELECT 990001, 'own', 990001, NULL, proj4text
    FROM spatial_ref_sys WHERE srid = 3857;
    CREATE TABLE site (at geometry(Point, 4326)); CREATE INDEX ON site USING gist (ST_Transform(at, 990001));
    INSERT INTO site VALUES ('SRID=4326;POINT(1 2)');"""
SITES = {"public.site": kept("at")}


@pytest.fixture(scope="module")
def surveyed(postgres):
    return postgres.database(f"CREATE EXTENSION postgis; {GRID}")


def test_a_coordinate_system_of_ones_own_goes_with_the_copy(world, postgres, surveyed):
    target = postgres.target("CREATE TABLE site ()")
    owner = target.seen_by("postgres")
    owner.run("CREATE EXTENSION postgis")
    job = world.job(surveyed.seen_by("reader"), target, SITES, load="replace")
    advice = "GRANT SELECT, INSERT ON public.spatial_ref_sys TO loader;"

    assert advice in world.refused(job)
    owner.run(advice)
    world.succeed(job)
    owner.run("REVOKE INSERT ON spatial_ref_sys FROM loader")
    run = world.succeed(job)

    assert "postgis.spatial_ref_sys are added" in " ".join(run.notes.warnings)
    assert target.value("SELECT ST_SRID(ST_Transform(at, 990001)) FROM site") == 990001


def test_the_plan_says_when_the_rows_stay_behind(world, postgres, surveyed):
    run = world.request(world.job(surveyed, postgres.target(), SITES, target_schema="copy"))
    assert "spatial_ref_sys are copied only with create or replace" in " ".join(run.notes.warnings)


PARTMAN = """CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
    CREATE TABLE a (n int NOT NULL, email text) PARTITION BY RANGE (n); CREATE TABLE b (LIKE a) PARTITION BY RANGE (n);
    INSERT INTO partman.part_config (parent_table, control, partition_type, partition_interval)
    SELECT name, 'n', CASE WHEN extversion < '5' THEN 'native' ELSE 'range' END, '10'
    FROM unnest('{public.a, public.b}'::text[]) name, pg_extension WHERE extname = 'pg_partman';
    CREATE TABLE rest PARTITION OF a DEFAULT; INSERT INTO a VALUES (1, 'ida.quill@northmail.org');"""
PARTITIONED = {"public.a": kept("n", email="email")}


@pytest.mark.parametrize("present", ["", "CREATE TABLE a ()"], ids=["directly", "through shadows"])
def test_pg_partman_goes_on_managing_the_copied_tables(world, postgres, present):
    target = postgres.database(present)
    world.mask(postgres.database(PARTMAN), target, PARTITIONED, tables=["public.a"], load="replace")
    assert target.column("SELECT parent_table FROM partman.part_config") == ["public.a"]


def test_the_rows_are_scanned_for_leaks(world, postgres):
    source = postgres.database(PARTMAN + "UPDATE partman.part_config SET retention_schema = 'ida.quill@northmail.org'")
    assert "pg_partman.part_config" in world.failure(source, postgres.database(), PARTITIONED, tables=["public.a"])


def test_rows_that_may_be_data_are_named_and_not_copied(world, postgres):
    source = postgres.database("""CREATE EXTENSION citext; CREATE TABLE t (n int); CREATE TABLE secrets (value text);
        INSERT INTO secrets VALUES ('Hunter2'); ALTER EXTENSION citext ADD TABLE secrets;
        UPDATE pg_extension SET extconfig = ARRAY['secrets'::regclass], extcondition = '{""}'
        WHERE extname = 'citext'""")
    target = postgres.target()
    run = world.mask(source, target, {"public.t": kept("n")})
    assert "these rows are not copied: public.secrets" in " ".join(run.notes.warnings)
    assert "Hunter2" not in target.dump()
