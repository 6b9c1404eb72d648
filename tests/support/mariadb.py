"""A throwaway MariaDB on loopback."""

import getpass
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pymysql
from pymysql.constants import CLIENT

from tests.support.servers import PASSWORD, free_port, wait_for

QUICK = ("--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0", "--debug-no-sync")


def maria_program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"The tests need {name}. Install the MariaDB server."
    return found


class MariaDatabase:
    def __init__(self, port, name, user="root"):
        self.port, self.name, self.user = port, name, user
        self.url = f"mysql://{user}:{PASSWORD}@127.0.0.1:{port}/{name}"

    def seen_by(self, user):
        return MariaDatabase(self.port, self.name, user)

    def connect(self, password=PASSWORD):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=self.user,
            password=password,
            database=self.name,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
        )

    def run(self, script):
        with self.connect() as session, session.cursor() as cursor:
            cursor.execute(script or "DO 0")
            while cursor.nextset():
                pass

    def rows(self, query):
        with self.connect() as session, session.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())

    def column(self, query):
        return [row[0] for row in self.rows(query)]

    def value(self, query):
        return self.rows(query)[0][0]

    def command(self, program, *options):
        where = ["-h127.0.0.1", f"-P{self.port}", "-uroot", f"-p{PASSWORD}", "--default-character-set=utf8mb4"]
        return [maria_program(program), "--no-defaults", "--skip-ssl", *where, *options, self.name]

    def dump(self, *options):
        command = self.command("mariadb-dump", "--skip-comments", "--routines", "--hex-blob", *options)
        return subprocess.check_output(command, text=True)


class MariaDB:
    """Keeps a binary log of rows. Has a user `reader` who can only read, and a `loader` with no global privilege."""

    def __init__(self, settings=QUICK, *, has_tls=True):
        self.folder, self.port, self._numbers = Path(tempfile.mkdtemp()), free_port(), itertools.count()
        common = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={self.folder}/data"]
        common += [f"--tmpdir={self.folder}", "--innodb-log-file-size=16M", *settings]
        install = [maria_program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, stdout=subprocess.DEVNULL)
        listening = [f"--socket={self.folder}/socket", "--bind-address=127.0.0.1", f"--port={self.port}"]
        logging = ["--log-bin=binlog", "--server-id=1", "--binlog-format=ROW", "--binlog-row-metadata=FULL"]
        others = ["--log-bin-trust-function-creators", "--character-set-server=utf8mb4", "--skip-name-resolve"]
        self.certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        if has_tls:
            from tests.support.certificates import write_certificate

            write_certificate(self.certificate, key)
            others += [f"--ssl-cert={self.certificate}", f"--ssl-key={key}"]
        command = [maria_program("mariadbd"), *common, *listening, *logging, *others, f"--log-error={self.folder}/log"]
        self._command = command + [one for one in settings if one.startswith("--server-id")]
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        self.main = MariaDatabase(self.port, "mysql")
        with wait_for(self._first_session) as session:
            session.query(f"SET PASSWORD = PASSWORD('{PASSWORD}')")
        self.main.run(f"""CREATE USER reader IDENTIFIED BY '{PASSWORD}', loader IDENTIFIED BY '{PASSWORD}';
            GRANT SELECT, SHOW VIEW, TRIGGER ON *.* TO reader""")

    def restart(self):
        """After a crash."""
        self._process.kill()
        self._process.wait()
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(lambda: self._first_session(PASSWORD)).close()

    def _first_session(self, password=""):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(pymysql.OperationalError):
            return self.main.connect(password)

    def database(self, script=""):
        database = MariaDatabase(self.port, f"db{next(self._numbers)}")
        self.main.run(f"CREATE DATABASE {database.name}")
        database.run(script)
        return database

    def target(self, script=""):
        """As the user who may do anything in it sees it."""
        database = self.database().seen_by("loader")
        self.main.run(f"GRANT ALL ON {database.name}.* TO loader")
        database.run(script)
        return database

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)
