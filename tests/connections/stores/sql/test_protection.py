"""Whose certificates are checked, and what Test and the plan say of it. Every server here is on loopback."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import kombu
import pytest

from connections.opening import access_policy
from connections.services import check_connection
from connections.stores import store_for
from connections.stores.sql import address
from connections.stores.sql.postgres.server import PostgresServer
from connections.stores.sql.protection import Protection
from governance.errors import Refusal
from governance.hosts import is_loopback
from maskgov.broker_tls import broker_tls
from tests.support.certificates import write_certificate
from tests.support.mariadb import MariaDB
from tests.support.servers import PASSWORD, Postgres, chosen_programs, free_port
from tests.support.tds import tds_server
from tests.support.world import kept


@pytest.fixture
def far_away(monkeypatch):
    """The stores take this machine for another."""
    monkeypatch.setattr(address, "is_loopback", lambda host: False)


def probe(url):
    return store_for(url)(url, "", access_policy()).probe(as_target=False)


def test_only_this_machine_is_loopback():
    hosts = ["localhost", "127.0.0.2", "::1", "127.0.0.1.example", "localhost.example", "10.0.0.1", ""]
    assert [host for host in hosts if is_loopback(host)] == hosts[:3]


def test_mariadb_on_another_machine_must_prove_who_it_is(world, mariadb, far_away):
    url = mariadb.target().url
    with pytest.raises(Refusal, match="Give the connection the server's certificate authority"):
        probe(url)
    said = {
        f"sslrootcert={mariadb.certificate}": Protection.VERIFIED,
        f"sslrootcert={mariadb.certificate}&sslmode=verify-ca": Protection.AUTHORITY,
        "sslmode=prefer": Protection.ENCRYPTED,
        "sslmode=disable": Protection.NONE,
    }
    for options, protection in said.items():
        assert probe(f"{url}?{options}").notes == (protection.value,)


def test_mariadb_never_falls_back_to_plain_text_unsaid(world, far_away):
    with closing(MariaDB(has_tls=False)) as plain:
        with pytest.raises(Refusal, match="it offers none"):
            probe(plain.main.url)
        assert probe(plain.main.url + "?sslmode=prefer").notes == (Protection.NONE.value,)


def test_postgres_on_another_machine_must_prove_who_it_is_to_every_program(world, far_away, monkeypatch):
    with closing(Postgres()) as server:
        source, target = server.database("CREATE TABLE t AS SELECT 1 AS n"), server.target()
        with pytest.raises(Refusal, match=r"it offers none.* in sslrootcert, or choose an sslmode"):
            probe(source.url)
        assert probe(f"{source.url}?sslmode=prefer").notes == (Protection.NONE.value,)

        certificate = server.offer_tls()
        for url in (source.url, f"{source.url.replace('127.0.0.1', 'localhost')}?sslrootcert={certificate}"):
            with pytest.raises(Refusal, match="its certificate is not trusted"):
                probe(url)
        assert probe(f"{source.url}?sslmode=require").notes == (Protection.ENCRYPTED.value,)
        assert probe(f"{source.url}?sslrootcert={certificate}").notes == (Protection.VERIFIED.value,)

        conninfo = PostgresServer.from_url(source.url, PASSWORD)
        for program in ("psql", "pg_dump"):
            command = [chosen_programs() / program, f"--dbname={conninfo.conninfo}"]
            ended = subprocess.run(
                command, env=conninfo.environment, input="", capture_output=True, text=True, check=False
            )
            assert "certificate verify failed" in ended.stderr

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        run = world.mask(source, target, {"public.t": kept("n")})
        assert target.column("SELECT n FROM t") == [1]
        assert "ssl" not in run.plan.content.model_dump_json()


def first_bytes(listener, context):
    """What a client sends, inside TLS if there is a context."""
    with suppress(OSError):
        plain, _ = listener.accept()
        with context.wrap_socket(plain, server_side=True) if context else plain as client:
            return client.recv(4096)
    return b""


@pytest.mark.parametrize(
    ("has_tls", "host", "options", "is_trusted"),
    [
        (False, "127.0.0.1", "", False),
        (False, "127.0.0.1", "?protocol=tcp", True),
        (True, "localhost", "", False),
        (True, "localhost", "?sslrootcert={}", True),
        (True, "127.0.0.1", "?sslrootcert={}", False),
    ],
)
def test_only_a_trusted_oracle_is_asked_for_its_service(world, tmp_path, far_away, has_tls, host, options, is_trusted):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    write_certificate(certificate, key, "localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        heard = pool.submit(first_bytes, listener, context if has_tls else None)
        with pytest.raises(Refusal) as refused:
            probe(f"oracle://ida:secret@{host}:{listener.getsockname()[1]}/shop{options.format(certificate)}")
    is_connect_packet = heard.result()[4:5] == b"\x01"
    assert is_connect_packet == is_trusted
    assert is_trusted or "set protocol to tcp" in str(refused.value)


def test_the_plan_and_test_say_how_each_connection_is_protected(world, postgres, mariadb):
    job = world.job(postgres.database("CREATE TABLE t (n int)"), mariadb.target(), {"public.t": kept("n")})
    run = world.request(job)
    assert f"Source {job.source}: {Protection.NONE.value}" in run.notes.warnings
    assert f"Target {job.target}: {Protection.ENCRYPTED.value}" in run.notes.warnings
    assert "encrypted" not in run.plan.content.model_dump_json()
    assert Protection.NONE.value in check_connection(actor=None, connection=job.source)


@pytest.mark.parametrize(
    ("host", "options", "is_trusted"),
    [
        ("127.0.0.1", "", False),
        ("127.0.0.1", "?sslrootcert={}", True),
        ("localhost", "?sslrootcert={}", False),
        ("127.0.0.1", "?encryption=require", True),
    ],
)
def test_only_a_trusted_sql_server_is_sent_the_log_in(world, tmp_path, far_away, host, options, is_trusted):
    with tds_server(tmp_path) as server, pytest.raises(Refusal) as refused:
        probe(f"mssql://ida:secret@{host}:{server.port}/db{options.format(server.certificate)}")
    assert any("ida".encode("utf-16-le") in log_in for log_in in server.log_ins) == is_trusted
    assert is_trusted or "certificate" in str(refused.value)


def test_a_redis_on_another_machine_must_prove_who_it_is(tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    write_certificate(certificate, key)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--save", "", "--tls-port", str(port)]
    command += ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]

    def connect(options):
        with kombu.Connection(
            f"rediss://127.0.0.1:{port}/0{options}", ssl=broker_tls("rediss://far.example")
        ) as broker:
            return broker.ensure_connection(max_retries=0).connected

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            with pytest.raises(kombu.exceptions.OperationalError, match="certificate verify failed"):
                connect("")
            assert connect(f"?ssl_ca_certs={certificate}")
        finally:
            server.kill()
    assert broker_tls("redis://far.example") is broker_tls("rediss://localhost") is None


@pytest.mark.parametrize(("scheme", "is_marked"), [("mssql", True), ("oracle", True), ("postgresql", False)])
def test_a_store_that_never_met_a_server_is_marked_in_its_form(web_as, scheme, is_marked):
    page = web_as("engineer").get(f"/admin/connections/connection/add/?store={scheme}")
    assert ("Experimental" in page.text) == is_marked
