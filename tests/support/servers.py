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

PASSWORD = "pw-Ostrich-4471"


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


def pg_program(name):
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = str(installed[-1]) if installed else shutil.which(name)
    assert found, f"The tests need PostgreSQL's {name}. Install the PostgreSQL server."
    return found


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

    def __init__(self, *settings):
        self.folder, self.port, self._numbers = Path(tempfile.mkdtemp()), free_port(), itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._control("initdb", "-Upostgres", "-Amd5", "--pwfile=password", "-EUTF8", "--locale=C.UTF-8", "--no-sync")
        options = " ".join(
            f"-c {s}"
            for s in (
                "fsync=off",
                "wal_level=logical",
                "max_replication_slots=30",
                "unix_socket_directories=",
                *settings,
            )
        )
        self._control("pg_ctl", "-w", "-llog", "-o", f"-p {self.port} -h 127.0.0.1 {options}", "start")
        self.main = Database(self.port, "postgres")
        self.main.run(f"""CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data;
            CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'""")

    def _control(self, program, *arguments):
        command = [pg_program(program), "-Ddata", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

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
        self._control("pg_ctl", "-mimmediate", "stop")
        shutil.rmtree(self.folder)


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
