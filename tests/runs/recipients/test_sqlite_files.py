import pytest

from connections.stores.sql.sqlite import whole_file
from governance.errors import Refusal
from runs.recipients.downloads import download_file, downloadable
from tests.support.sqlite import SqliteFile


def download(world, run, start=0):
    return download_file(actor=world.engineer, run=run, name="data.db", start=start).chunks


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_file_that_is_used_again_holds_nothing_of_its_past(journal, laptop, world):
    laptop.target.run(f"""
        PRAGMA journal_mode = {journal}; PRAGMA secure_delete = OFF;
        CREATE TABLE old AS SELECT replace(hex(zeroblob(50000)), '00', 'canary') AS canary; DROP TABLE old""")
    assert b"canary" in laptop.target.path.read_bytes()
    with laptop.target.connect() as application:
        application.execute("SELECT * FROM person").fetchall()
        content = b"".join(download(world, world.perform(world.request(laptop.job))))
    assert b"canary" not in content
    assert laptop.target.column("SELECT email FROM person")[0].encode() in content


def test_a_file_with_more_than_the_copy_is_not_handed_out(laptop, world):
    approved = world.request(laptop.job)
    laptop.target.run("CREATE TABLE theirs (secret); CREATE VIEW a_view AS SELECT 1")
    with pytest.raises(Refusal, match="has changed since"):
        download(world, laptop.run)
    said = laptop.call("GET", f"pulls/{laptop.pull().json()['id']}/file/").json()["detail"]
    assert "cannot be read now" in said
    assert (world.perform(approved).state, downloadable(approved)) == ("succeeded", [])
    assert "left no file" in laptop.call("GET", "my-copies/JOB/").text
    assert "has a_view, theirs, which" in world.refused(laptop.job)


def test_a_write_during_a_download_ends_it(laptop, world, monkeypatch):
    monkeypatch.setattr(whole_file, "_BLOCK", 1000)
    assert b"".join(download(world, laptop.run, start=2500)) == laptop.target.path.read_bytes()[2500:]
    chunks = download(world, laptop.run)
    laptop.target.run("UPDATE person SET email = 'canary'")
    received = []
    with pytest.raises(Refusal, match="has changed since"):
        received.extend(chunks)
    assert b"canary" not in b"".join(received)


def test_a_write_just_after_publishing_is_not_sealed_as_the_runs(laptop, world, monkeypatch):
    seal = whole_file.close_as_dump

    def after_a_write(*given, **named):
        laptop.target.run("UPDATE person SET email = 'canary'")
        return seal(*given, **named)

    monkeypatch.setattr(whole_file, "close_as_dump", after_a_write)
    run = world.perform(world.request(laptop.job))
    assert (run.state, run.dump) == ("succeeded", None)


def test_a_search_index_is_not_broken_in_order_to_hand_the_file_out(world):
    source = SqliteFile(
        world,
        """CREATE TABLE word (text); INSERT INTO word VALUES ('ash'), ('elm'), ('oak');
        CREATE VIRTUAL TABLE search USING fts5(text, content=word)""",
    )
    target = SqliteFile(world)
    after_load = "DELETE FROM word WHERE rowid = 1; INSERT INTO search (search) VALUES ('rebuild')"
    job = world.job(source, target, {"word": {"text": "keep"}}, load="replace", after_load=after_load)
    assert [bool(world.succeed(job).dump) for _ in range(2)] == [True, False]
    assert target.column("SELECT text FROM search('elm')") == ["elm"]
