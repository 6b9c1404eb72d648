"""SQLite databases and saved files, and with them what is the same for every destination."""

import gzip
import shutil
from dataclasses import replace

import pytest

from governance.audit import signatures
from governance.errors import TransientRefusal
from maskgov.client.api import ApiClient
from maskgov.client.pull import download
from maskgov.client.pull.destinations import sqlite
from runs.api import my_copies
from runs.recipients.offers import Offer
from tests.support.sqlite import SqliteFile
from tests.support.world import kept

SHOP = """
CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, "it's" TEXT); -- who's who
WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
INSERT INTO person SELECT i, 'ida' || i || '@northmail.org', 'one;
COMMIT;
-- it''s /* two' FROM n;
CREATE TRIGGER tidy AFTER INSERT ON person BEGIN SELECT 1;
SELECT 2; END;
PRAGMA user_version = 12;
"""
RULES = {"person": kept("id", "it's", email="email")}
ROWS = """SELECT id, "it's", user_version FROM person, pragma_user_version"""


@pytest.fixture
def shop(laptop, world):
    source = SqliteFile(world, SHOP)
    laptop.offer(source, RULES, "sql")
    return source


@pytest.fixture
def own(world):
    return SqliteFile(world)


def serve(monkeypatch, alter):
    """Alters the bytes of each download, and returns where each one starts."""
    starts, download_pull = [], my_copies.download_pull

    def altered(**arguments):
        starts.append(arguments["start"])
        export = download_pull(**arguments)
        return replace(export, chunks=alter(b"".join(export.chunks), arguments["start"]))

    monkeypatch.setattr(my_copies, "download_pull", altered)
    return starts


def breaking_off(content):
    yield content
    raise ConnectionResetError


@pytest.mark.parametrize("kind", ["sql.gz", "database"])
def test_a_sqlite_copy_is_pulled_replaced_and_destroyed(laptop, world, own, kind, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0)
    source = SqliteFile(world, SHOP)
    laptop.offer(source, RULES, kind, target=SqliteFile(world) if kind == "database" else None)
    assert "the server itself presented" in laptop.pull(own)
    own.run("DELETE FROM person; PRAGMA page_size = 1024; VACUUM; PRAGMA journal_mode = WAL")
    with own.connect() as application:
        application.execute("BEGIN IMMEDIATE")
        assert "in use" in laptop.refusal(own)
    assert "the key that you gave" in laptop.pull(own.path, "--public-key", signatures.public_key())
    assert own.rows(ROWS) == source.rows(ROWS)
    assert own.column("SELECT name FROM sqlite_master WHERE type IN ('table', 'trigger')") == ["person", "tidy"]
    elsewhere = shutil.copy(own.path, laptop.folder)
    for other in (elsewhere, source):
        assert "pull did not fill" in laptop.refusal(other)
    assert "Deleted" in laptop.pull(own, "--destroy")
    assert "nothing was destroyed" in laptop.pull(own, "--destroy")
    assert own.folder.contents() == {}
    assert (laptop.register(), laptop.downloads()) == (["replaced", "destroyed"], [])


def test_a_saved_file_replaces_only_its_own(laptop, world):
    laptop.offer(SqliteFile(world, SHOP), RULES)
    saved, other = laptop.folder / "shop.sql.gz", laptop.folder / "thesis"
    other.write_text("precious")
    assert "did not save" in laptop.refusal("--out", other)
    assert "nothing was destroyed" in laptop.refusal("--out", other, "--destroy")
    laptop.pull("--out", saved)
    laptop.pull("--out", saved)
    assert b"CREATE TABLE person" in gzip.decompress(saved.read_bytes())
    laptop.pull("--out", saved, "--destroy")
    assert {path.name for path in laptop.folder.iterdir()} == {"cache", "thesis"}
    assert other.read_text() == "precious"
    assert laptop.register() == ["replaced", "destroyed"]


def test_a_broken_download_is_resumed_within_a_call_and_by_the_next(laptop, shop, own, monkeypatch):
    monkeypatch.setattr(download, "_MOST_FRUITLESS_TRIES", 1)
    monkeypatch.setattr("requests.sessions.default_headers", lambda: {"Connection": "close"})
    step = download._CHUNK_BYTES
    limits = iter([step, step, 10])
    starts = serve(monkeypatch, lambda rest, _: breaking_off(rest[:n]) if (n := next(limits, 0)) else [rest])
    assert "Run the same command to go on" in laptop.refusal(own)
    assert not own.path.exists()
    laptop.pull(own)
    assert starts[:3] == [0, step, 2 * step]
    assert starts[3] >= 2 * step
    assert own.rows(ROWS) == shop.rows(ROWS)
    assert laptop.register() == ["held"]


def test_a_file_that_differs_from_its_evidence_is_not_restored(laptop, shop, own, monkeypatch):
    serve(monkeypatch, lambda content, _: [content.replace(b"two", b"six")])
    assert "not the one that the evidence describes" in laptop.refusal(own)
    assert not own.path.exists()
    assert (laptop.register(), laptop.downloads()) == (["destroyed"], [])


def test_evidence_must_be_signed_and_about_this_job_before_a_pull_is_registered(
    laptop, shop, own, monkeypatch, postgres
):
    assert "not signed by the public key that you gave" in laptop.refusal(own, "--public-key", "ab" * 32)
    assert "a copy of SQLite" in laptop.refusal(postgres.main)
    genuine = Offer.signed_extract
    monkeypatch.setattr(Offer, "signed_extract", lambda offer: genuine(offer) | {"rows": 1})
    assert "not signed by the server's key" in laptop.refusal(own)
    for change in ({"job": "other"}, {"state": "failed"}):
        unsigned = lambda offer, change=change: {k: v for k, v in genuine(offer).items() if k != "signature"} | change  # noqa: E731
        monkeypatch.setattr(
            Offer, "signed_extract", lambda offer, unsigned=unsigned: signatures.signed(unsigned(offer))
        )
        assert "not that of a successful run" in laptop.refusal(own)
    assert laptop.register() == []


def test_what_the_server_could_not_be_told_is_told_by_the_next_command(laptop, shop, own, monkeypatch):
    call = ApiClient.call

    def unreachable(client, method, path, body=None):
        if path.startswith("pulls/"):
            raise TransientRefusal("It cannot be reached.")
        return call(client, method, path, body)

    laptop.pull(own)
    with monkeypatch.context() as outage:
        outage.setattr(ApiClient, "call", unreachable)
        assert "The next pull will tell it" in laptop.pull(own)
    assert laptop.register() == ["held", "held"]
    laptop.pull(own)
    with monkeypatch.context() as outage:
        outage.setattr(ApiClient, "call", unreachable)
        assert "the register does not say so yet" in laptop.refusal(own, "--destroy")
    assert not own.path.exists()
    assert laptop.register() == ["replaced", "replaced", "held"]
    laptop.pull(own, "--destroy")
    assert laptop.register() == ["replaced", "replaced", "destroyed"]
