"""Throwaway servers on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.certificates import write_certificate

PASSWORD = "pw-Ostrich-4471"
POSTGRES_18 = Path(os.environ.get("MASKGOV_TEST_PG18") or Path(__file__).parents[2] / ".tools/postgresql/bin")
_SERVER_USER = "postgres" if os.geteuid() == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.05)
    return found


def system_programs():
    """Return the folder of the PostgreSQL that this machine has installed."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = installed[-1] if installed else shutil.which("initdb")
    assert found, "The tests need PostgreSQL's initdb. Install the PostgreSQL server."
    return Path(found).resolve().parent


def chosen_programs():
    return Path(os.environ.get("MASKGOV_PG_BIN") or system_programs())


def pg_program(name):
    return str(chosen_programs() / name)


def _within_reach(programs, folder):
    """A server does not run as root, and so may be unable to enter the checkout. It then gets a copy."""
    assert (programs / "initdb").exists(), f"{programs} has no PostgreSQL. `make test` installs it."
    programs = programs.resolve()
    if not subprocess.run(["test", "-x", programs / "initdb"], user=_SERVER_USER, check=False).returncode:
        return programs
    installation = next(parent for parent in programs.parents if parent.parent.name == ".tools")
    shutil.copytree(installation, folder / "programs", symlinks=True)
    return folder / "programs" / programs.relative_to(installation)


class Database:
    def __init__(self, port, name, user="postgres"):
        self.port, self.name, self.user = port, name, user
        self.url = f"postgresql://{user}:{PASSWORD}@127.0.0.1:{port}/{name}"

    def seen_by(self, user):
        return Database(self.port, self.name, user)

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, client_encoding="UTF8")

    def run(self, script):
        with self.connect() as session:
            session.execute(script)

    def rows(self, query):
        with self.connect() as session:
            return session.execute(query).fetchall()

    def column(self, query):
        return [row[0] for row in self.rows(query)]

    def value(self, query):
        return self.rows(query)[0][0]

    def dump(self, *options):
        text = subprocess.check_output([pg_program("pg_dump"), "-Ox", "-EUTF8", *options, self.url], text=True)
        return "\n".join(line for line in text.splitlines() if not line.startswith(("\\restrict", "\\unrestrict")))

    def is_empty(self):
        return not self.value("SELECT count(*) FROM pg_class WHERE oid >= 16384")


class Postgres:
    """Has a role `reader` that can only read, and a role `loader` that is no superuser."""

    def __init__(self, *settings, programs=None, standby_of=None):
        self.folder, self.port, self._numbers = Path(tempfile.mkdtemp()), free_port(), itertools.count()
        self.main = Database(self.port, "postgres")
        self._programs = _within_reach(programs or chosen_programs(), self.folder)
        self._settings = ["fsync=off", "wal_level=logical", "max_replication_slots=30", "unix_socket_directories="]
        self._settings += settings
        (self.folder / "password").write_text(PASSWORD)
        if _SERVER_USER:
            shutil.chown(self.folder, _SERVER_USER)
        if standby_of:
            self._control("pg_basebackup", "-R", "--checkpoint=fast", "--no-sync", f"--dbname={standby_of.main.url}")
            self.start()
            return
        self._control("initdb", "-Upostgres", "-Amd5", "--pwfile=password", "-EUTF8", "--locale=C.UTF-8", "--no-sync")
        self.start()
        self.main.run(f"""CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data;
            CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'""")

    def _control(self, program, *arguments):
        command = [self._programs / program, "-Ddata", *arguments]
        subprocess.run(command, cwd=self.folder, user=_SERVER_USER, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = " ".join(f"-c {setting}" for setting in self._settings)
        self._control("pg_ctl", "-w", "-llog", "-o", f"-p {self.port} -h 127.0.0.1 {options}", "start")

    def stop(self):
        self._control("pg_ctl", "-w", "-mimmediate", "stop")

    def offer_tls(self):
        """Returns the certificate, which is its own authority."""
        certificate, key = self.folder / "data/server.crt", self.folder / "data/server.key"
        write_certificate(certificate, key)
        shutil.chown(key, self.folder.owner())
        key.chmod(0o600)
        self.main.run("ALTER SYSTEM SET ssl = on")
        self.restart()
        return certificate

    def promote(self):
        self._control("pg_ctl", "-w", "promote")

    def database(self, script="", *, options=""):
        database = Database(self.port, f"db{next(self._numbers)}")
        self.main.run(f"CREATE DATABASE {database.name} {options}")
        database.run(script)
        return database

    def target(self, script=""):
        """An empty database, as the role that owns it sees it."""
        database = self.database(options="OWNER loader").seen_by("loader")
        database.run(script)
        return database

    def drop(self, database):
        self.main.run(f"DROP DATABASE {database.name} WITH (FORCE)")
        self.main.run("CHECKPOINT")

    def restart(self):
        self._control("pg_ctl", "-w", "-llog", "-mimmediate", "restart")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


@contextmanager
def pgbouncer(server, mode):
    """Yield the port of a pool that has one connection to each database."""
    port = free_port()
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "The tests need PgBouncer. Install it."
    (server.folder / "users").write_text(f'"postgres" "{PASSWORD}"\n')
    settings = [
        "[databases]",
        f"* = host=127.0.0.1 port={server.port}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = md5",
        "auth_file = users",
        f"pool_mode = {mode}",
        "default_pool_size = 1",
        "server_reset_query =",
    ]
    (server.folder / "pool.ini").write_text("\n".join(settings))
    command = [program, "pool.ini"]
    with subprocess.Popen(command, cwd=server.folder, user=_SERVER_USER, stderr=subprocess.PIPE, text=True) as pooler:
        try:
            assert any("process up" in line for line in pooler.stderr)
            yield port
        finally:
            pooler.kill()


@contextmanager
def redis_server(port=None):
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()
