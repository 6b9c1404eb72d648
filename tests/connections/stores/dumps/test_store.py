"""A dump's file: its name, its evidence, what it may replace, and its deletion."""

import hashlib
import subprocess

import pytest

from connections.opening import open_store
from connections.stores.capabilities import DownloadableTarget
from connections.stores.dumps.store import Deletion
from runs.evidence.pack import pack_of
from tests.support.dumps import dump_of, restore_postgres, restore_sqlite
from tests.support.places.buckets import Prefix
from tests.support.servers import pg_program
from tests.support.sqlite import SqliteFile
from tests.support.world import kept

PEOPLE = """CREATE TABLE person (id int PRIMARY KEY, email text, note text);
    CREATE TABLE visit (person int REFERENCES person);
    INSERT INTO person VALUES (1001, 'ida.quill@northmail.org', 'a'), (1002, 'tom.reed@northmail.org', 'b');
    INSERT INTO visit VALUES (1001), (1002), (1002);"""
RULES = {"person": kept("note", id="key", email="email")}
POSTGRES_RULES = {"public.person": RULES["person"]}


@pytest.fixture
def source(world):
    return SqliteFile(world, PEOPLE)


def test_the_evidence_gives_the_files_digest(world, source):
    run, path = dump_of(world, source, RULES, "sql")

    assert pack_of(run)["dump"] == {
        "file": f"{run.name}.sql",
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "size": path.stat().st_size,
        "format": "sql",
        "dialect": "sqlite",
    }
    assert b"northmail" not in path.read_bytes()


def test_a_subset_can_be_dumped(world, source):
    _, path = dump_of(world, source, RULES, "sql", subset={"start": {"person": {"where": "note = 'b'"}}})

    restored = restore_sqlite(path, SqliteFile(world))
    assert restored.column("SELECT note FROM person JOIN visit ON person = id") == ["b", "b"]
    assert restored.column("SELECT count(*) FROM person") == [1]


@pytest.mark.parametrize("kind", ["sql", "sql.gz"])
def test_a_run_replaces_its_jobs_dump_and_no_other_file(world, source, kind):
    folder = world.folder()
    job = world.job(source, f"{folder.url}?format={kind}", RULES)
    first, second = world.succeed(job), world.succeed(job)
    first.copy.refresh_from_db()

    assert (list(folder.contents()), first.copy.replaced_by) == ([second.dump.file], second)
    folder.write(second.dump.file, "somebody's own")
    assert f"already has {second.dump.file}" in world.refused(job)


@pytest.mark.parametrize("scheme", ["file", "s3"])
def test_a_dump_is_deleted_only_while_it_is_the_runs(world, postgres, settings, scheme):
    place = world.folder() if scheme == "file" else Prefix(scheme, settings)
    url = place.url + ("?" if scheme == "file" else "&") + "format=pg_dump"
    job = world.job(postgres.database(PEOPLE), url, POSTGRES_RULES)
    first, second = world.succeed(job), world.succeed(job)
    content = place.read(second.dump.file)

    with open_store(job.target, DownloadableTarget) as store:
        assert b"".join(store.published_file(second.receipt, second.dump.file, 100)) == content[100:]
        assert (store.delete(first.dump), place.contents()) == (Deletion.CHANGED, {second.dump.file: content})
        assert (store.delete(second.dump), place.contents()) == (Deletion.DELETED, {})
        assert store.delete(second.dump) == Deletion.GONE


@pytest.mark.parametrize(
    ("kind", "options", "said"),
    [
        ("pg_dump", {}, "Only PostgreSQL"),
        ("sql", {"load": "append"}, "cannot be loaded with append"),
        ("sql", {"after_load": "DELETE FROM visit"}, "no database is there to run SQL"),
        ("sql", {"target_tables": {"visit": "call"}}, "keeps the source's names"),
    ],
)
def test_what_a_dump_cannot_do_is_refused(world, source, kind, options, said):
    assert said in world.refusal(source, f"{world.folder().url}?format={kind}", RULES, **options)


def test_files_cannot_be_dumped_and_a_dump_cannot_be_read(world):
    files, dumps = world.folder({"a.csv": "word\nx\n"}), f"{world.folder().url}?format=sql"

    assert "source's own dialect" in world.refusal(files, dumps, {"a.csv": kept("word")})
    assert "A dump cannot be read" in world.refusal(f"{files.url}?format=sql", world.folder(), {})


def test_a_leak_in_the_rows_or_the_schema_leaves_no_file(world, postgres):
    for script, named in (
        ("UPDATE person SET note = email", "public.person.note"),
        ("COMMENT ON TABLE visit IS 'Ask tom.reed@northmail.org'", "visit"),
    ):
        folder = world.folder()
        said = world.failure(postgres.database(PEOPLE + script), f"{folder.url}?format=pg_dump", POSTGRES_RULES)
        assert (named in said, "no parent" in said, folder.contents()) == (True, False, {})


@pytest.mark.parametrize("kind", ["sql", "pg_dump"])
def test_large_objects_and_extensions_travel(world, postgres, kind):
    source = postgres.database("""CREATE EXTENSION citext; CREATE EXTENSION pg_buffercache;
        CREATE TABLE t (kept oid, removed oid, word citext);
        INSERT INTO t SELECT lo_from_bytea(4000000000, decode(repeat('5c2e0a00', 2500000), 'hex')),
            lo_from_bytea(0, 'passport');
        INSERT INTO t VALUES (lo_create(0)), (77)""")
    content = "SELECT kept, md5(lo_get(kept)) FROM t JOIN pg_largeobject_metadata ON oid = kept ORDER BY 1"

    run, path = dump_of(world, source, {"public.t": kept("kept", "word", removed="nullify")}, kind)

    restored = restore_postgres(path, postgres.target())  # whose user may not install pg_buffercache
    assert restored.rows(content) == source.rows(content)
    assert restored.value("SELECT count(*) FROM pg_largeobject_metadata") == 2
    assert "each extension of these: citext." in " ".join(run.notes.warnings)


def test_pg_restores_other_options_work(world, postgres):
    source = postgres.database(PEOPLE + "CREATE VIEW v AS TABLE person; CREATE MATERIALIZED VIEW m AS TABLE v")
    _, path = dump_of(world, source, POSTGRES_RULES, "pg_dump")
    restored = restore_postgres(path, postgres.target())
    before = restored.dump()

    restore_postgres(path, restored, "--clean", "--if-exists")
    one_table = subprocess.check_output([pg_program("pg_restore"), "-f-", "-a", "-tvisit"], input=path.read_bytes())

    assert restored.dump() == before
    assert (b"COPY" in one_table, b"example" in one_table) == (True, False)


def test_a_script_that_is_cut_short_changes_nothing(world, postgres):
    _, path = dump_of(world, postgres.database(PEOPLE), POSTGRES_RULES, "sql")
    path.write_bytes(path.read_bytes().removesuffix(b"COMMIT;\n"))

    assert restore_postgres(path, postgres.target()).is_empty()
