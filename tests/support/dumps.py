"""Makes dumps, and restores them with each database's own programs."""

import gzip
import subprocess

from tests.support.servers import pg_program


def dump_of(world, source, rules, kind, **options):
    """Returns the run and its file."""
    folder = world.folder()
    run = world.mask(source, f"{folder.url}?format={kind}", rules, **options)
    assert list(folder.contents()) == [run.dump.file]
    return run, folder.path / run.dump.file


def script_in(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _run(command, script=None):
    done = subprocess.run(command, input=script, capture_output=True)
    assert not done.returncode, done.stderr.decode()


def restore_postgres(path, database, *options):
    if path.suffix == ".dump":
        _run([pg_program("pg_restore"), "--exit-on-error", "--jobs=3", *options, f"--dbname={database.url}", path])
    else:
        _run([pg_program("psql"), "--no-psqlrc", database.url], script_in(path))
    return database


def restore_mariadb(path, database):
    _run(database.command("mariadb", "--default-character-set=latin1"), script_in(path))
    return database


def restore_sqlite(path, file):
    _run(["sqlite3", "-bail", file.path], script_in(path))
    return file
