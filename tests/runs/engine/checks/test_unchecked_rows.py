"""What has not passed the leak scan is never in the target, and what is not copied is not scanned."""

import threading

import pytest
from django.db import connection

from connections.stores.files.formats.csv.format import CsvSink
from connections.stores.sql.postgres import reader as postgres_reader
from runs.engine.checks.leak_scan import LeakScan
from runs.models import Run
from runs.workers import spreading
from tests.support.sqlite import SqliteFile
from tests.support.streams import Live
from tests.support.trails import address
from tests.support.world import kept

NOTES = """CREATE TABLE person (id int PRIMARY KEY, email text); CREATE TABLE note (id int PRIMARY KEY, body text);
INSERT INTO person VALUES (1, 'ida.quill@northmail.org');
INSERT INTO note SELECT n, 'Harmless note ' || n || repeat(' word', 180) FROM generate_series(1, 20000) n;
UPDATE note SET body = 'Write to ida.quill@northmail.org' WHERE id = 20000; ANALYZE"""
RULES = {"public.person": kept("id", email="email"), "public.note": kept("id", "body")}


def just_before_the_verdict(monkeypatch, look):
    """Return a list that gets what `look` sees once everything has been written, and nothing cleared up."""
    seen, conclude = [], LeakScan.conclude
    monkeypatch.setattr(LeakScan, "conclude", lambda *given: seen.extend(look()) or conclude(*given))
    return seen


def test_mariadbs_new_tables_never_hold_a_leak(world, postgres, mariadb, monkeypatch):
    target = mariadb.target()
    monkeypatch.setattr(postgres_reader, "BATCH_BYTES", 2**20)  # so that rows are written before the leak is read

    def look():
        with target.connect() as session, session.cursor() as cursor:
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
            for table in target.column("SHOW TABLES LIKE 'maskgov_new%'"):
                cursor.execute(f"SELECT * FROM {table}")
                yield from (row[1] for row in cursor.fetchall())

    seen = just_before_the_verdict(monkeypatch, look)
    assert "note.body holds" in world.failure(postgres.database(NOTES), target, RULES)
    assert any(text.startswith("Harmless") for text in seen)
    assert not any("northmail" in text for text in seen)


def test_staged_files_never_get_a_leak(world, postgres, monkeypatch):
    """Folders and buckets share this writer."""
    seen, write = [], CsvSink.write
    monkeypatch.setattr(postgres_reader, "BATCH_BYTES", 2**20)

    def watched(batches):
        for batch in batches:
            seen.extend(batch.to_series(1))
            yield batch

    monkeypatch.setattr(CsvSink, "write", lambda sink, stream, batches: write(sink, stream, watched(batches)))
    assert "note.body holds" in world.failure(postgres.database(NOTES), world.folder(), RULES)
    assert any("Harmless" in text for text in seen)
    assert not any("northmail" in text for text in seen)


@pytest.mark.parametrize("finder", ["its own worker", "a helping worker"])
def test_the_shadow_schema_never_holds_a_leak(world, postgres, settings, monkeypatch, finder):
    source, target, helpers = postgres.database(NOTES), postgres.database(), []
    target.run("CREATE TABLE note (id int)")
    monkeypatch.setattr(postgres_reader, "PIECE_BYTES", 6 * 2**20)

    def help_run(run_id):
        spreading._Helper(Run.objects.get(pk=run_id)).help()
        connection.close()

    def invite(run_id, *_, **__):
        if not helpers:
            helpers.append(threading.Thread(target=help_run, args=[run_id]))
            helpers[0].start()

    def look():
        for table in target.column("""SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
                WHERE schemaname LIKE 'maskgov_shadow%' AND tablename <> 'chunks'"""):
            yield from (row[1] for row in target.rows(f"TABLE {table}"))

    run = world.approve(world.request(world.job(source, target, RULES, load="replace")))
    if finder == "a helping worker":
        settings.CELERY_BROKER_URL = "memory://"
        monkeypatch.setattr(spreading, "enqueue", invite)
        monkeypatch.setattr(spreading.SharedChunkQueue, "claim", lambda chunk_queue: None)
    seen = just_before_the_verdict(monkeypatch, look)
    world.perform(run)
    for helper in helpers:
        helper.join()

    assert "note.body holds" in run.problems[0]
    assert seen
    assert not any("northmail" in text for text in seen)


COMMENTED = """CREATE TABLE person (id int PRIMARY KEY, email text);
INSERT INTO person VALUES (1, 'ida.quill@northmail.org');
COMMENT ON TABLE person IS 'Ask ida.quill@northmail.org';"""
PERSON = {"public.person": kept("id", email="email")}


def test_a_comment_fails_the_scan_only_where_it_is_copied(world, postgres, mariadb):
    source = postgres.database(COMMENTED)
    assert "The definition of comment" in world.failure(source, postgres.target(), PERSON)

    folder, renamed, other = world.folder(), postgres.target(), mariadb.target()
    world.mask(source, folder, PERSON)
    world.mask(source, renamed, PERSON, target_schema="masked")
    world.mask(source, other, PERSON)
    assert "northmail" not in f"{folder.contents()} {renamed.dump()} {other.dump()}"


def test_mariadbs_definitions_fail_the_scan_only_where_they_are_copied(world, mariadb):
    source = mariadb.database("""CREATE TABLE person (id int PRIMARY KEY, email text,
        owner enum('nobody', 'ida.quill@northmail.org'));
        INSERT INTO person VALUES (1, 'ida.quill@northmail.org', 1)""")
    rules = {"person": kept("id", "owner", email="email")}
    for options in ({}, {"target_tables": {"person": "client"}}):  # a renamed table keeps its types
        assert "The definition of table person" in world.failure(source, mariadb.target(), rules, **options)

    folder, file = world.folder(), SqliteFile(world)
    world.mask(source, folder, rules)
    world.mask(source, file, rules)
    assert "northmail" not in f"{folder.contents()} {file.rows('SELECT * FROM sqlite_master')}"


def test_a_name_is_copied_everywhere_and_so_is_scanned_everywhere(world, postgres):
    source = postgres.database(COMMENTED + 'ALTER TABLE person ADD "for ida.quill@northmail.org" bool')
    rules = {"public.person": kept("id", "for ida.quill@northmail.org", email="email")}
    assert "The definition of table public.person" in world.failure(source, world.folder(), rules)


def test_a_comment_does_not_stop_a_trail(world, postgres):
    source, trail = postgres.database(COMMENTED + "CREATE PUBLICATION maskgov FOR ALL TABLES"), world.folder()
    Live(world, source, address(trail), PERSON, fresh=None, content=None)
    assert "northmail" not in str(trail.contents())
