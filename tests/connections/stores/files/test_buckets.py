"""Which buckets can be reached, with whose credentials, and all-or-nothing publishing in them."""

import http.server
import itertools
import json
import random
import sys
import threading
import time
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from connections.stores import store_for
from connections.stores.access import AccessPolicy
from connections.stores.files.places import folder as places
from connections.stores.files.places import lease
from connections.stores.files.places.base import Busy
from connections.stores.files.places.objects import Objects
from governance.errors import Refusal
from tests.support.emulators import ACCOUNT, KEY
from tests.support.places.buckets import Prefix
from tests.support.servers import free_port
from tests.support.world import Folder, kept

SCHEMES = ["s3", "gs", "az"]
ROOTS = ["s3://exports/masked", "s3://local?endpoint=http://127.0.0.1:9", "az://ours@exports", "gs://exports/"]


def store_at(url, *roots, password="", identity_roots=()):
    access = AccessPolicy(bucket_roots=roots or [url], identity_roots=identity_roots)
    address = (kind := store_for(url)).parse(url, access)
    return kind(address.url, password or address.password, access)


@pytest.mark.parametrize(
    "url",
    [
        "s3://exports",
        "s3://exports/masked-not",
        "s3://exports2/masked",
        "s3://exports/masked/../other",
        "s3://exports/masked/%2E%2E/other",
        "s3://exports/masked?endpoint=http://127.0.0.1:9",
        "s3://exports/masked?region=x.example/",
        "s3://local",
        "s3://local?endpoint=http://127.0.0.1:90",
        "az://theirs@exports",
        "az://exports",
        "gs://exports/?token=cloud",
    ],
)
def test_only_what_the_operator_lists_can_be_reached(url):
    with pytest.raises(Refusal):
        store_for(url).parse(url, AccessPolicy(bucket_roots=ROOTS))


@pytest.mark.parametrize(
    ("url", "parsed"),
    [
        ("S3://ID:a/b%2B@exports/masked//x/", ("s3://ID@exports/masked/x", "a/b+", "s3.amazonaws.com:443")),
        ("gcs://exports/a b?format=parquet", ("gs://exports/a%20b?format=parquet", "", "storage.googleapis.com:443")),
        ("az://ours@exports?sv=1&sig=a%2B", ("az://ours@exports", "sv=1&sig=a%2B", "ours.blob.core.windows.net:443")),
    ],
)
def test_a_secret_is_taken_out_of_the_address(url, parsed):
    address = store_for(url).parse(url, AccessPolicy(bucket_roots=ROOTS))
    assert (address.url, address.password, address.server) == parsed


@pytest.fixture
def service(monkeypatch):
    """A stand-in for any cloud, on a machine whose environment holds the server's own credentials."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            server.requests.append(f"{self.path} {self.headers}")
            self.send_response(server.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.url = [], 403, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "SERVERSOWN")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
        monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", "sig=SERVERSOWN")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def url_at(scheme, endpoint):
    return f"{scheme}://{f'{ACCOUNT}@' * (scheme == 'az')}exports/in?endpoint={endpoint}"


def refusal_of(store):
    with pytest.raises(Refusal) as refused:
        store.probe(as_target=False)
    return str(refused.value)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_connection_without_a_secret_is_anonymous(service, scheme):
    url = url_at(scheme, service.url)
    store = store_at(url, identity_roots=[url.replace("/in", "/other")])

    assert "needs a log-in" in refusal_of(store)
    with pytest.raises(Refusal), store.place.create("a.csv"):
        pass
    assert len(service.requests) > 2
    assert not [sent for sent in service.requests if "authorization" in sent.lower() or "SERVERSOWN" in sent]


def test_the_servers_identity_is_used_where_the_operator_allows_it(service):
    url = url_at("s3", service.url)
    assert "lacks the privilege" in refusal_of(store_at(url, identity_roots=[url]))
    assert "SERVERSOWN" in service.requests[-1]


def test_a_sas_token_is_the_only_credential_sent(service):
    service.status = 401
    assert "log-in was refused" in refusal_of(store_at(url_at("az", service.url), password="?sv=1&sig=ours"))
    assert "sig=ours" in service.requests[-1]
    assert "authorization" not in service.requests[-1].lower()


def test_a_service_accounts_key_cannot_name_a_host_to_ask(service):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {"client_email": "a@b.test", "private_key": pem.decode(), "private_key_id": "1"}
    url, elsewhere = url_at("gs", service.url), {"token_uri": f"{service.url}/token", "type": "external_account"}

    assert "lacks the privilege" in refusal_of(store_at(url, password=json.dumps(key | elsewhere)))
    assert "Bearer ey" in service.requests[-1]
    assert not [sent for sent in service.requests if sent.startswith("/token")]
    assert "not a service account's key" in refusal_of(store_at(url, password=json.dumps(elsewhere)))


def test_the_test_names_the_cause(service, monkeypatch):
    assert "does not answer" in refusal_of(store_at(url_at("s3", f"http://127.0.0.1:{free_port()}")))
    assert "TLS" in refusal_of(store_at(url_at("s3", service.url.replace("http", "https"))))
    service.status = 404
    assert "does not exist" in refusal_of(store_at(url_at("s3", service.url)))
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "maskgov[s3]" in refusal_of(store_at(url_at("s3", service.url)))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_job_creates_its_bucket_and_the_copy_can_be_downloaded(world, settings, scheme):
    source, target = world.folder({"in/a #1+é.csv": "n\n1\n"}), Prefix(scheme, settings, exists=False)
    run = world.mask(source, target, {"*.csv": kept("n")})
    store = store_at(target.url)

    assert b"".join(store.published_file(run.receipt, "in/a #1+é.csv")) == b"n\n1\n"
    assert list(store.place.files()) == ["in/a #1+é.csv"]
    with store.place.create("in/a #1+é.csv") as file:
        file.write(b"n\n2\n")
    with pytest.raises(Refusal, match="no longer the file"):
        store.published_file(run.receipt, "in/a #1+é.csv")


@pytest.mark.parametrize("scheme", ["file", *SCHEMES])
def test_a_place_writes_a_file_whole_or_not_at_all(settings, tmp_path, scheme):
    outside = Folder(tmp_path / "in", {}) if scheme == "file" else Prefix(scheme, settings)
    place = places.Folder(outside.path) if scheme == "file" else store_at(outside.url).place
    content = random.Random(1).randbytes(2**24 + 2**20)  # more than one part of an upload

    with place.create("sub/a.bin") as file:
        file.write(content)
    entries = place.files("sub")
    with pytest.raises(ZeroDivisionError), place.create("sub/a.bin") as file:  # noqa: PT012
        file.write(b"part")
        raise ZeroDivisionError

    assert place.files() == entries == {"sub/a.bin": place.find("sub/a.bin")}
    with place.open("sub/a.bin") as file:
        assert file.read() == content
    with pytest.raises(Refusal):
        place.delete("../a.bin")
    place.delete("sub/a.bin")
    place.delete("sub/a.bin")
    assert not any(outside.contents().values())


class _Killed(BaseException):
    pass


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_kill_at_any_step_of_publishing_leaves_all_old_or_all_new(settings, monkeypatch, scheme):
    prefix, steps = Prefix(scheme, settings), []
    place, old = store_at(prefix.url).place, {"b.csv": b"old"}
    prefix.write("b.csv", b"old")

    def dying(real):
        def step(*arguments):
            if steps and not steps.pop():
                raise _Killed
            return real(*arguments)

        return step

    for name in ("put", "copy", "delete"):
        monkeypatch.setattr(Objects, name, dying(getattr(Objects, name)))
    for last_step in itertools.count():
        staging = place.staging()
        for name in ("a.csv", "b.csv"):
            with staging.create(name) as file:
                file.write(b"new")
        receipt, steps[:] = staging.receipt(), range(last_step + 1)
        with suppress(_Killed):
            staging.publish()
        steps.clear()
        if store_at(prefix.url).settle(receipt):
            break
        assert prefix.contents() == old
    assert last_step == 5
    assert prefix.contents() == {"a.csv": b"new", "b.csv": b"new"}


def test_a_dead_writers_lease_runs_out_and_it_can_publish_no_more(settings, monkeypatch):
    prefix = Prefix("az", settings)
    monkeypatch.setattr(lease.Lease, "_renew", lambda self: None)
    with (first := store_at(prefix.url).place).held():
        with pytest.raises(Busy), store_at(prefix.url).place.held():
            pass
        monkeypatch.setattr(lease, "SECONDS", 1.0)
        time.sleep(2)
        with store_at(prefix.url).place.held(), pytest.raises(Refusal, match="another run may have it"):
            first.staging().publish()


def test_a_live_writer_keeps_its_lease(settings, monkeypatch):
    prefix = Prefix("az", settings)
    monkeypatch.setattr(lease, "SECONDS", 4.0)
    with store_at(prefix.url).place.held():
        time.sleep(5)
        assert store_at(prefix.url).settle(None) is None


def test_a_wrong_account_key_is_named(settings):
    assert "connection's key" in refusal_of(store_at(Prefix("az", settings).url, password="d3Jvbmc="))
